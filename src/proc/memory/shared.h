/* Saves and rewinds shared memory through one mapping of it.
 *
 * No process's page tables tell what was written, since a writer may have ended. So each page is
 * compared. Reading a page that was never used would allocate it, so mincore picks those that
 * exist. It cannot tell a swapped page from a missing one, so while anything is swapped all are
 * read. */
#pragma once

#include "proc/memory/layout.h"

struct shared_range {
    struct store *store;
    struct task *task; /* a held one that has the mapping and the stub; NULL if it is ours */
    remote_address start;
    uint64_t size, offset;
};

/* Whether it is a readable, shared mapping of anonymous memory, a memfd or a System V segment. */
bool area_is_shared_memory(const struct area *area);
/* Makes a map hold what the range has, at its offset. Equal pages stay shared. */
int shared_save(const struct shared_range *range, struct pages **content);
/* The reverse, for a writable one. */
int shared_rewind(const struct shared_range *range, const struct pages *content);
