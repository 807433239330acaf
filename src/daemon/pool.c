#include "daemon/pool.h"

#include <poll.h>
#include <sys/signalfd.h>
#include <sys/socket.h>

#include "base/host.h"
#include "base/io.h"

enum { MEMBERS_MAX = 128, PATIENCE = 2000, PATIENCE_MAX = 3600000 };

int pool_patience(void)
{
    const char *given = getenv("DELTABOX_RECYCLE_MS");
    unsigned long wanted = given ? strtoul(given, NULL, 10) : PATIENCE;
    return wanted < PATIENCE_MAX ? (int)wanted : PATIENCE_MAX;
}

bool pool_is_open(int socket)
{
    return socket >= 0 && poll(&(struct pollfd){.fd = socket}, 1, 0) == 0;
}

static bool send_byte(int socket)
{
    return send(socket, "", 1, MSG_NOSIGNAL) == 1;
}

static bool take_byte(int socket)
{
    return recv(socket, &(char){0}, 1, MSG_DONTWAIT) == 1;
}

static void drop(struct pool *pool, size_t index)
{
    close_fd(&pool->members.at[index]);
    vec_remove(&pool->members, index);
}

void pool_prune(struct pool *pool)
{
    struct pollfd events[MEMBERS_MAX];
    size_t count = pool->members.count;
    for (size_t i = 0; i < count; i++)
        events[i] = (struct pollfd){.fd = pool->members.at[i]};
    if (!count || poll(events, count, 0) <= 0)
        return;
    for (size_t i = count; i-- > 0;)
        if (events[i].revents)
            drop(pool, i);
}

void pool_update(struct pool *pool, const struct checkpoint *checkpoint, const buffer *manifest)
{
    auto_vec buffer origin = {0};
    buffer_add(&origin, checkpoint->id, sizeof checkpoint->id);
    buffer_add(&origin, manifest->at, manifest->count);
    if (!buffers_equal(&origin, &pool->origin)) {
        pool_close(pool);
        buffer_add(&pool->origin, origin.at, origin.count);
    }
    pool_prune(pool);
}

void pool_add(struct pool *pool, int socket)
{
    vec_push(&pool->members, socket);
    if (pool->members.count > MEMBERS_MAX || pool->members.count > (size_t)host.open_files / 16)
        drop(pool, 0);
}

int pool_take(struct pool *pool)
{
    for (size_t i = pool->members.count; i-- > 0;) {
        if (!take_byte(pool->members.at[i]))
            continue;
        int socket = send_byte(pool->members.at[i]) ? take_fd(&pool->members.at[i]) : -1;
        drop(pool, i);
        if (socket >= 0)
            return socket;
    }
    return -1;
}

void pool_close(struct pool *pool)
{
    fd_list_close(&pool->members);
    vec_free(&pool->origin);
}

bool pool_offer(int parent)
{
    return send_byte(parent);
}

bool pool_await(int parent, int signals)
{
    struct pollfd events[] = {{.fd = parent, .events = POLLIN}, {.fd = signals, .events = POLLIN}};
    for (int64_t end = monotonic_ns() + pool_patience() * 1000000LL, left;
         (left = (end - monotonic_ns()) / 1000000) > 0;) {
        struct signalfd_siginfo info;
        if (poll(events, COUNT(events), (int)left) <= 0)
            continue;
        if (!events[1].revents)
            return take_byte(parent);
        if (read(signals, &info, sizeof info) <= 0 || info.ssi_signo == SIGTERM)
            break;
    }
    return false;
}
