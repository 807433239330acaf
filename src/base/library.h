/* Libraries that few commands need are loaded on first use, so that the others start sooner. They
 * are the system's, but in a wheel, which brings its own. scripts/make-wheel bundles each library
 * whose name it finds in the program, so a name must be written whole, as "libssl.so.3". */
#pragma once

/* A handle for dlsym, or NULL. */
void *library_open(const char *name);
