/* Finds the pages that a process wrote or dropped, by asynchronous userfaultfd write protection
 * and PAGEMAP_SCAN. Both work without privilege.
 *
 * The invariant is that a protected page is as the keeper last saw it. At the first write the
 * kernel lifts the protection by itself, and wakes nobody. One ioctl then lists the pages that
 * have lost it, and protects them again. */
#pragma once

#include "proc/memory/layout.h"

/* Scanning this much untouched memory costs about as much as one more call. */
#define TRACKER_GAP (256 * PAGE_BYTES)

struct tracker {
    int userfault, pagemap;
    bool has_protected;
    struct store *store; /* of the maps that it updates */
};

/* Fails, with the reason, on a kernel that cannot track. */
int tracker_probe(void);
/* Takes over a userfaultfd that the process made with TRACKER_FLAGS. */
int tracker_start(struct tracker *tracker, int userfault);
#define TRACKER_FLAGS (O_CLOEXEC | O_NONBLOCK | 1 /* UFFD_USER_MODE_ONLY */)

/* Registers the mappings that are new, moved or replaced. Their pages then count as written. */
int tracker_register(struct tracker *tracker, const struct layout *layout);
/* Sets written pages to PAGE_UNKNOWN and clears dropped ones. With `protect`, they count as
 * unwritten from now on. */
int tracker_scan(const struct tracker *tracker, const struct layout *layout, bool protect,
                 struct pages **pages);
/* Whether the process has a page of its own there, which is still protected. */
bool tracker_is_unwritten(const struct tracker *tracker, remote_address address);
int tracker_protect(const struct tracker *tracker, remote_address start, remote_address end);
