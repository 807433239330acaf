/* Waits for descriptors, and calls a function for each one that is ready, in the order in which
 * they were added. The set is listed anew for each round.
 *
 * One callback may end what a later one was added for. So a callback gets a key, such as an id or a
 * descriptor, by which it looks its object up, and never a pointer or a position. */
#pragma once

#include <poll.h>

#include "base/scope.h"

typedef void loop_callback(void *context, uint64_t key);

struct loop {
    VEC(struct pollfd) events;
    VEC(struct loop_handler {
        loop_callback *call;
        uint64_t key;
    }) handlers;
};

/* A negative descriptor is left out. */
void loop_add(struct loop *loop, struct pollfd event, loop_callback *call, uint64_t key);
static inline void loop_read(struct loop *loop, int fd, loop_callback *call, uint64_t key)
{
    loop_add(loop, (struct pollfd){.fd = fd, .events = POLLIN}, call, key);
}

/* Runs one round, and empties the set. Returns false if the time passed with nothing ready. */
bool loop_run(struct loop *loop, int64_t nanoseconds, void *context);
/* From a callback: no other is called in this round. */
void loop_cancel(struct loop *loop);
