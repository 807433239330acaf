/* The daemon of one store. It holds the namespaces that sandboxes are made from, and starts their
 * keepers, which outlive it. */
#pragma once

/* Forks the daemon into the background, and reports on `starter` whether it came up. -EBUSY there
 * means that another holds the store. */
int daemon_launch(const char *store, int starter, char *const argv[]);
