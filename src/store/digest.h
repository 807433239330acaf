/* One checksum over all the names, types and contents below a directory. Fit for a worker. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

struct digest {
    uint64_t sum;
    uint64_t entries;
    uint64_t sync_first; /* this many entries are synced as they are read */
};

int digest_dir(int dir, struct digest *digest);
int digest_file(int fd, uint64_t *sum);
