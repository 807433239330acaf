/* Freezing a sandbox, and saving it while it is frozen.
 *
 * A pause stops every process, and surveys their descriptors and mappings. That survey also tells
 * the files which of them can change without an event. All that reads or writes the live files as a
 * whole does so within one, and ends it by scope. */
#pragma once

#include "engine/sandbox.h"

/* The time during which a sandbox is frozen. */
struct pause {
    struct sandbox *sandbox;
    struct fd_table fds;
    struct processes pinned; /* a view of those alone */
    struct fd_table pinned_fds;
    fd_list watchers; /* see inotify_discard_ours */
    bool has_leases_aside;
    bool has_replaced_files; /* some names lead to other inodes than when it began */
    bool is_overtaken;       /* the processes in `fds` have been restored since */
    struct error failure;    /* why the processes could not all be frozen and surveyed */
};

/* Never fails: without a survey, the files can still be saved or replaced. */
void pause_begin(struct pause *pause, struct sandbox *sandbox);
/* The same without finishing the drain. The pause must not end the instance or start a holder. */
void pause_begin_beside_drain(struct pause *pause, struct sandbox *sandbox);
int pause_survey_again(struct pause *pause);
int pause_survey_pinned_again(struct pause *pause);
void pause_end(struct pause *pause);

/* Paces the tries at saving what is in passing, such as a connection that is not yet accepted.
 * `wait` starts at 0. Returns false after about a second. */
bool pause_may_retry(unsigned wait);
void pause_wait(unsigned *wait);
/* With `holders`, much of the memory may be left for a drain. After a failure, the checkpoint
 * has no process and can be tried again. */
int pause_save_processes(struct pause *pause, struct checkpoint *checkpoint, holder_list *holders);
/* Leaves out, and names in the checkpoint, each group that cannot be saved; if need be all. Gives
 * -EAGAIN only with `may_wait`. */
int pause_save_what_can_be(struct pause *pause, struct checkpoint *checkpoint, holder_list *holders,
                           bool may_wait);
/* Until the pause ends, our own opening of files breaks no lease. */
void pause_set_leases_aside(struct pause *pause);
/* With `may_seal` the caller promises that the instance will never run a process again, and a
 * large change is sealed. Call seal_undo after a failure. */
int pause_save_files(struct pause *pause, struct checkpoint *checkpoint, bool may_seal);
