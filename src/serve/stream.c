#include "serve/stream.h"

#include <sys/socket.h>

#include "base/io.h"
#include "base/wait.h"
#include "base/worker.h"

/* Proxies on the way give up on a connection that stays quiet. */
enum { QUIET_MS = 30000 };

int stream_open(struct rpc *rpc, const char *type)
{
    int ends[2];
    TRY(socket_pair(SOCK_STREAM, ends));
    auto_fd int writer = ends[1];
    rpc->reply.stream = ends[0];
    rpc->reply.type = type;
    TRY(stream_write(ends[0], "", 1));
    return take_fd(&writer);
}

int stream_write(int stream, const void *data, size_t size)
{
    for (ssize_t put; size; data = (const char *)data + put, size -= (size_t)put)
        if ((put = TEMP_FAILURE_RETRY(send(stream, data, size, MSG_NOSIGNAL))) < 0)
            return fail(-ECANCELED, "the client has left");
    return 0;
}

void stream_close(int *stream, bool is_whole)
{
    if (is_whole)
        recv(*stream, &(char){0}, 1, MSG_DONTWAIT);
    close_fd(stream);
}

struct production {
    struct rpc *rpc;
    int (*produce)(struct rpc *rpc, int stream);
    int stream;
};

static void *run_production(void *context)
{
    auto_free struct production *production = context;
    wait_end_on((struct pollfd){.fd = production->stream});
    int result = production->produce(production->rpc, production->stream);
    error_keep(&production->rpc->failure, result);
    stream_close(&production->stream, result >= 0);
    return NULL;
}

/* Returns 0 if the time ran out. */
static int await_content(const struct rpc *rpc, int milliseconds)
{
    struct pollfd events[] = {{.fd = rpc->reply.stream, .events = POLLIN},
                              {.fd = rpc->peer, .events = POLLRDHUP}};
    int ready = (int)TEMP_FAILURE_RETRY(poll(events, COUNT(events), milliseconds));
    return ready && !events[0].revents ? fail(-ECANCELED, "the client has left") : ready;
}

int stream_produce(struct rpc *rpc, const char *type, int (*produce)(struct rpc *rpc, int stream))
{
    struct reply *reply = &rpc->reply;
    struct production production = {rpc, produce, stream_open(rpc, type)};
    TRY(production.stream);
    void *context = copy_bytes(&production, sizeof production);
    int result = thread_start(&reply->thread, run_production, context);
    if (result)
        return close_fd(&production.stream), free(context), fail(-EUSERS, "cannot start a thread");
    reply->has_thread = true;
    TRY(await_content(rpc, -1));
    if (recv(reply->stream, &(char){0}, 1, MSG_PEEK) > 0)
        return 0;
    stream_end(reply);
    return error_raise(&rpc->failure);
}

/* Writers write whole messages, so a quiet stream is between two. */
ssize_t stream_read(struct rpc *rpc, char *into, size_t size)
{
    const buffer *filler = &rpc->reply.filler;
    int ready = await_content(rpc, filler->count && filler->count <= size ? QUIET_MS : -1);
    if (ready == 0)
        memcpy(into, filler->at, filler->count);
    return ready == 0  ? (ssize_t)filler->count
           : ready < 0 ? ready
                       : read(rpc->reply.stream, into, size);
}

void stream_end(struct reply *reply)
{
    close_fd(&reply->stream);
    if (reply->has_thread)
        pthread_join(reply->thread, NULL);
    reply->has_thread = false;
}
