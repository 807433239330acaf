/* The memory of a live process, and moving pages between it and the store.
 *
 * The keeper has a page map of what the process holds. A scan marks in it the pages that were
 * written, as unknown. A capture reads just those. A rewind compares the map with the
 * checkpoint's, and writes or drops just the pages that differ. */
#pragma once

#include "proc/memory/held.h"
#include "proc/memory/tracker.h"
#include "proc/memory/transfer.h"

struct memory {
    struct store *store;
    pid_t pid;
    int maps, bytes;
    struct tracker tracker;
    struct layout *layout;
    struct pages *pages; /* what it holds, as of the last scan */
    struct pages *known; /* the last version with no unknown page */
    struct held *held;   /* what PAGE_HELD in those stands for, or NULL */
    bool was_advised;    /* by madvise or the like, since the layout was read */
    bool is_current;     /* the process has not run since `pages` was brought up to date */
};

void memory_init(struct memory *memory, struct store *store, pid_t pid);
/* Reads the layout. Gives -ESRCH if the process has replaced its memory by exec since last time. */
int memory_read_layout(struct memory *memory, int proc_dir);
void memory_close(struct memory *memory);
int memory_ensure_stub(struct memory *memory, int proc_dir, struct task *task);
/* Installs the stub and the tracker, unless they are there. */
int memory_attach(struct memory *memory, int proc_dir, int pidfd, struct task *task);

/* Finds the written pages, and returns about how many there are. */
int memory_scan(struct memory *memory);
/* Saves up to `most` of them from `*start` on, and moves that past them. They are read from the
 * /proc/PID/mem of the process, or with `may_share` perhaps of a fork of it. */
int memory_save(struct memory *memory, int bytes, bool may_share, remote_address *start,
                remote_address end, size_t most);
/* Once all are saved: returns the process's whole private memory. */
struct pages *memory_finish_save(struct memory *memory);
/* Instead: leaves the rest to be saved from `copy`, the memory of a fork, and returns the same with
 * PAGE_HELD for those. */
struct pages *memory_leave_to(struct memory *memory, struct memory *copy);

/* A rewind is planned, the plan is run, and then the pages are written. */
struct memory_rewind {
    page_list writes;
    bool remapped;
};
int memory_plan_rewind(struct memory *memory, const struct layout *layout,
                       const struct pages *pages, struct plan *plan, struct memory_rewind *rewind);
int memory_finish_rewind(struct memory *memory, struct layout *layout, struct pages *pages,
                         const struct memory_rewind *rewind);
/* Says that the process holds these pages, and no others, and starts tracking from there. */
int memory_assume(struct memory *memory, struct pages *pages);
