#include "daemon/loop.h"

void loop_add(struct loop *loop, struct pollfd event, loop_callback *call, uint64_t key)
{
    if (event.fd < 0)
        return;
    vec_push(&loop->events, event);
    vec_push(&loop->handlers, (struct loop_handler){call, key});
}

bool loop_run(struct loop *loop, int64_t nanoseconds, void *context)
{
    nanoseconds = nanoseconds < 0 ? 0 : nanoseconds;
    int ready = ppoll(loop->events.at, loop->events.count,
                      &(struct timespec){nanoseconds / 1000000000, nanoseconds % 1000000000}, NULL);
    for (size_t i = 0; ready > 0 && i < loop->events.count; i++)
        if (loop->events.at[i].revents)
            loop->handlers.at[i].call(context, loop->handlers.at[i].key);
    loop_cancel(loop);
    return ready != 0;
}

void loop_cancel(struct loop *loop)
{
    loop->events.count = loop->handlers.count = 0;
}
