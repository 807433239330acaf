/* Freezing a sandbox, and saving it while it is frozen. */
#pragma once

#include "engine/sandbox.h"

/* The time during which a sandbox is frozen. */
struct pause {
    struct sandbox *sandbox;
    struct fd_table fds;
    struct processes pinned; /* a view of those alone */
    struct fd_table pinned_fds;
    fd_list watchers; /* see inotify_discard_ours */
    bool has_leases_aside, has_evicted;
    bool is_overtaken; /* the processes in `fds` have been restored since */
    int failure;       /* why the processes could not all be frozen and surveyed, or 0 */
    char *failure_text;
};

/* Never fails: without a survey, the files can still be saved or replaced. */
void pause_begin(struct pause *pause, struct sandbox *sandbox);
int pause_survey_again(struct pause *pause);
int pause_survey_pinned_again(struct pause *pause);
void pause_end(struct pause *pause);

/* Paces the tries at saving what is in passing, such as a connection that is not yet accepted.
 * `wait` starts at 0. Returns false after about a second. */
bool pause_may_retry(unsigned wait);
void pause_wait(unsigned *wait);
/* With `holders`, much of the memory may be left for sandbox_drain. After a failure, the checkpoint
 * has no process and can be tried again. */
int pause_save_processes(struct pause *pause, struct checkpoint *checkpoint, holder_list *holders);
/* Leaves out, and names in the checkpoint, each group that cannot be saved; if need be all. Gives
 * -EAGAIN only with `may_wait`. */
int pause_save_what_can_be(struct pause *pause, struct checkpoint *checkpoint, holder_list *holders,
                           bool may_wait);
/* Until the pause ends, our own opening of files breaks no lease. */
void pause_set_leases_aside(struct pause *pause);
/* Gets memory ready for what holders keep, and for a few more checkpoints like the last. */
void sandbox_warm(const struct sandbox *sandbox, const struct checkpoint *last);
/* With `may_seal` the caller promises that the instance will never run a process again, and a
 * large change is sealed. Call seal_undo after a failure. */
int pause_save_files(struct pause *pause, struct checkpoint *checkpoint, bool may_seal);
