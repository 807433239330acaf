/* Commands that outlast the client that waits for them. Freeing such a run leaves its command
 * running, and the keeper then discards its output until a client attaches. */
#pragma once

#include <deltabox.h>
#include <stdint.h>

struct run_facts {
    int pid;
    uint64_t job; /* unlike the pid, no rollback gives it out again; 0 after an attach */
    bool has_terminal;
};

/* With `keeps_input`, deltabox_process_write reaches it. It fails as deltabox_spawn does. */
int run_start_outlasting(deltabox *sandbox, const struct deltabox_command *command,
                         bool keeps_input, const struct deltabox_io *io, struct run_facts *facts,
                         deltabox_run **run);
/* Gives -EBUSY while another client has its output. */
int run_attach(deltabox *sandbox, int pid, const struct deltabox_io *io, struct run_facts *facts,
               deltabox_run **run);
