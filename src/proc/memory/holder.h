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
    int bytes; /* its /proc/PID/mem */
    struct process *process;
    struct process_image *image;
    remote_address done;
    uint64_t pages; /* about how many it has to give */
};

typedef VEC(struct holder) holder_list;

/* A helper shares a held task's memory, and that hears nothing of it. End it even on failure. */
int helper_start(struct task *parent, struct task *helper);
int helper_end(struct task *parent, struct task *helper);

/* For a frozen process whose written pages are known. Returns 0 if no holder can be had, or if
 * copying the pages is as quick. */
int holder_start(struct process *process, struct process_image *image, uint64_t pages,
                 holder_list *holders);
/* Saves about `most` more pages. The images are whole once the list is empty. */
int holders_drain(holder_list *holders, size_t most);
void holders_release(holder_list *holders);
