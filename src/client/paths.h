/* Paths as the caller means them. */
#pragma once

/* The path made absolute, with its symlinks as they are. The caller frees it. */
char *absolute_path(const char *path);
/* An absolute path without symlinks, as far as it exists. The caller frees it. */
char *real_path_so_far(const char *path);
