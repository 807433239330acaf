/* Copies pages between the store and a process. One thread cannot use all the bandwidth of memory,
 * so a second takes half of a long list. `bytes` is the process's /proc/PID/mem. */
#pragma once

#include "proc/arch/arch.h"
#include "store/pages.h"

struct page_at {
    remote_address address;
    page_id id;
};
typedef VEC(struct page_at) page_list;

/* A page_visitor that appends to a page_list. */
int page_list_add(void *list, uint64_t address, page_id id);

int pages_write(const struct store *store, pid_t pid, int bytes, const page_list *list);
int pages_read(const struct store *store, pid_t pid, int bytes, const page_list *list);
/* pages_read is quicker, but it pins each page, for which a process that shares one with a fork
 * gets a copy of its own. */
int pages_read_sharing(const struct store *store, int bytes, const page_list *list);
