#include "net/splice.h"

#include <netinet/in.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <sys/socket.h>

#include "base/io.h"

enum { PIPE_BYTES = 256 << 10 };

struct direction {
    int from, to, pipe[2];
    size_t held;
    bool has_ended;
};

/* Returns false if the connection is broken. */
static bool advance(struct direction *way)
{
    for (int turns = 0; turns < 16 && !way->has_ended; turns++) {
        ssize_t moved =
            way->held ? splice(way->pipe[0], NULL, way->to, NULL, way->held, SPLICE_F_NONBLOCK)
                      : splice(way->from, NULL, way->pipe[1], NULL, PIPE_BYTES, SPLICE_F_NONBLOCK);
        if (moved < 0)
            return errno == EAGAIN;
        way->has_ended = !moved;
        way->held = way->held ? way->held - (size_t)moved : (size_t)moved;
        if (way->has_ended)
            shutdown(way->to, SHUT_WR);
    }
    return true;
}

static bool run(struct direction ways[2])
{
    while (!ways[0].has_ended || !ways[1].has_ended) {
        struct pollfd events[2];
        for (int i = 0; i < 2; i++)
            events[i] = ways[i].held
                            ? (struct pollfd){ways[i].to, POLLOUT, 0}
                            : (struct pollfd){ways[i].has_ended ? -1 : ways[i].from, POLLIN, 0};
        poll(events, 2, -1);
        for (int i = 0; i < 2; i++)
            if (events[i].revents && !advance(&ways[i]))
                return false;
    }
    return true;
}

void socket_tune(int fd)
{
    setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
    setsockopt(fd, SOL_SOCKET, SO_KEEPALIVE, &(int){1}, sizeof(int));
}

void socket_reset_on_close(int fd)
{
    setsockopt(fd, SOL_SOCKET, SO_LINGER, &(struct linger){true, 0}, sizeof(struct linger));
}

void splice_both_ways(int a, int b)
{
    struct direction ways[] = {{a, b, {-1, -1}, 0, false}, {b, a, {-1, -1}, 0, false}};
    bool is_ready = true;
    for (int i = 0; i < 2; i++) {
        is_ready &=
            pipe2(ways[i].pipe, O_NONBLOCK) == 0 && fcntl(ways[i].from, F_SETFL, O_NONBLOCK) == 0;
        fcntl(ways[i].pipe[0], F_SETPIPE_SZ, PIPE_BYTES);
        socket_tune(ways[i].from);
    }
    bool is_broken = !is_ready || !run(ways);
    for (int i = 0; i < 2; i++) {
        if (is_broken)
            socket_reset_on_close(ways[i].from);
        close_fd(&ways[i].pipe[0]);
        close_fd(&ways[i].pipe[1]);
    }
}
