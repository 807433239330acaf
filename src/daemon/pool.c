#include "daemon/pool.h"

#include <poll.h>
#include <signal.h>
#include <sys/prctl.h>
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

bool pool_set_origin(struct pool *pool, const buffer *origin)
{
    if (buffers_equal(origin, &pool->origin))
        return pool_prune(pool), true;
    pool_close(pool);
    vec_assign(&pool->origin, origin);
    return false;
}

void pool_add(struct pool *pool, int socket)
{
    vec_push(&pool->members, socket);
    if (pool->members.count > MEMBERS_MAX || pool->members.count > (size_t)host.open_files / 16)
        drop(pool, 0);
}

int pool_take(struct pool *pool, const struct message *order)
{
    for (size_t i = pool->members.count; i-- > 0;) {
        int *member = &pool->members.at[i];
        if (recv(*member, &(char){0}, 1, MSG_DONTWAIT) != 1)
            continue;
        int socket = message_send(*member, order) == 0 ? take_fd(member) : -1;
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

static bool await_readable(int socket, int signals)
{
    struct pollfd events[] = {{.fd = socket, .events = POLLIN}, {.fd = signals, .events = POLLIN}};
    for (int64_t end = monotonic_ns() + pool_patience() * 1000000LL, left;
         (left = (end - monotonic_ns()) / 1000000) > 0;) {
        struct signalfd_siginfo info;
        if (poll(events, COUNT(events), (int)left) <= 0)
            continue;
        if (!events[1].revents)
            return true;
        if (read(signals, &info, sizeof info) <= 0 || info.ssi_signo == SIGTERM)
            break;
    }
    return false;
}

/* After a shutdown no order can come, but one that came just before must still be answered. */
bool pool_await(int socket, int signals, struct message *order)
{
    char name[16] = "";
    if (send(socket, "", 1, MSG_NOSIGNAL) != 1)
        return false;
    prctl(PR_GET_NAME, name);
    prctl(PR_SET_NAME, "deltabox-parked");
    bool goes_on = await_readable(socket, signals);
    prctl(PR_SET_NAME, name);
    if (!goes_on)
        shutdown(socket, SHUT_RD);
    return message_receive(socket, order) == 0 && goes_on;
}
