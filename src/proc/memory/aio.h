/* Linux AIO. A context is a ring of events in the process's memory, named by its address. It is
 * saved while no request is under way, and made anew in a rebuilt process. */
#pragma once

#include "jail/calls.h"
#include "proc/memory/layout.h"

struct process;

/* The kernel does not tell how many requests are under way, so submissions are counted. */
typedef VEC(struct aio_count {
    pid_t host;
    remote_address ring;
    uint32_t submitted; /* where the ring's tail will be once all are done */
    bool polls;         /* some could wait for ever */
}) aio_counts;

struct aio_ring {
    remote_address address;
    uint64_t size;
    uint32_t head;
    buffer events; /* done, and not yet taken */
};
typedef VEC(struct aio_ring) aio_rings;

/* For io_submit and io_destroy. It lets the call go on. */
void aio_serve_report(aio_counts *counts, struct reported_call *call);
/* Waits for the requests that are under way. */
int aio_capture(aio_counts *counts, const struct process *process, aio_rings *rings);
/* For a rebuilt process, while it has no descriptor. */
int aio_restore(struct process *process, const aio_rings *rings);
void aio_rings_free(aio_rings *rings);
