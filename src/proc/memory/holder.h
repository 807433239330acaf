/* A holder is a fork of a process that keeps its memory as it was, so that many written pages can
 * be saved while the process runs on. It waits in its exit stop, where no signal reaches it.
 *
 * A fork takes time for each page that it maps. So long ranges with no written page are marked
 * MADV_DONTFORK while it is made, and the kernel joins the split mappings again afterwards. */
#pragma once

#include "proc/image.h"

#define HOLDER_NAME "deltabox-holder"

struct holder {
    struct task task;
    pid_t pid; /* inside, of the process that it is a fork of */
    struct memory memory;
    remote_address done;
    uint64_t pages; /* about how many it has yet to give */
};

typedef VEC(struct holder) holder_list;

/* A helper shares a held task's memory, and that hears nothing of it. End it even on failure. */
int helper_start(struct task *parent, struct task *helper);
int helper_end(struct task *parent, struct task *helper);

/* For a frozen process whose written pages are known. Returns 0 if no holder can be had, or if
 * copying the pages is as quick. The process must have no other. */
int holder_start(struct process *process, struct process_image *image, uint64_t pages,
                 holder_list *holders);
/* Saves about `most` more pages, and returns 1 once it has saved all. */
int holder_drain(struct holder *holder, size_t most);
/* Then gives them to an image that was captured with it or since. */
void holder_fill_in(const struct holder *holder, struct image *image);
void holders_release_last(holder_list *holders);
void holders_release(holder_list *holders);
