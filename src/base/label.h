/* The start of an archive: a frame that zstd skips, which a client can read without it. */
#pragma once

#include <stdint.h>

enum { ARCHIVE_VERSION = 2 };

struct label {
    uint32_t frame, size;
    char magic[8];
    uint32_t version;
    char since[16]; /* the checkpoint that it is a delta on, or empty */
};

struct label label_new(const char *since);
int label_read(int fd, struct label *label);
