/* Between page maps and files. */
#pragma once

#include "store/pages.h"

/* Makes a map hold `size` bytes of a file, from `from`, at `offset`. Equal pages stay shared, and
 * pages of zeros are left out, as are those that /proc/PID/mem cannot read. */
int pages_read_file(struct store *store, struct pages **map, uint64_t offset, int fd, uint64_t from,
                    uint64_t size);
/* The same for whole pages in memory. */
int pages_keep_all(struct store *store, struct pages **map, uint64_t offset, const char *bytes,
                   uint64_t size);
/* For one page, which may be of zeros. */
int pages_keep(struct store *store, struct pages **map, uint64_t offset, const char *bytes);
int pages_write_file(const struct pages *map, int fd);
bool page_is_zero(const char *bytes);
