#include "net/proxy.h"

#include <arpa/inet.h>
#include <linux/capability.h>
#include <netdb.h>
#include <netinet/tcp.h>
#include <pthread.h>
#include <stdatomic.h>
#include <sys/prctl.h>
#include <sys/syscall.h>

#include "base/io.h"
#include "base/message.h"
#include "net/http.h"
#include "net/splice.h"

enum { CONNECTIONS_MAX = 4096, PATIENCE_SECONDS = 20, STACK_BYTES = 512 << 10 };

struct order {
    enum proxy_job job;
    struct endpoint target;
};

struct connection {
    struct order order;
    int inside, other;
};

static const rule_list *rules;
static const struct upstream *upstream;
static atomic_int connections;

static void be_patient(int fd)
{
    struct timeval patience = {.tv_sec = PATIENCE_SECONDS};
    setsockopt(fd, SOL_SOCKET, SO_RCVTIMEO, &patience, sizeof patience);
    setsockopt(fd, SOL_SOCKET, SO_SNDTIMEO, &patience, sizeof patience);
}

static int refuse(const struct connection *connection, const struct endpoint *target,
                  const struct endpoint *lacking)
{
    struct proxy_refusal refusal = {*target, *lacking};
    send(connection->other, &refusal, sizeof refusal, MSG_DONTWAIT);
    return fail(-EACCES, "%s is not allowed; --allow %s would allow it", ENDPOINT_TEXT(target),
                ENDPOINT_TEXT(lacking));
}

static void free_addresses(struct addrinfo **list)
{
    if (*list)
        freeaddrinfo(*list);
}

static int resolve(const struct endpoint *target, struct addrinfo **list)
{
    int error = getaddrinfo(target->host, SHORT_TEXT("%u", target->port),
                            &(struct addrinfo){.ai_socktype = SOCK_STREAM}, list);
    return error ? fail(-EHOSTUNREACH, "cannot find %s: %s", target->host, gai_strerror(error)) : 0;
}

static bool may_reach(const struct addrinfo *each, uint16_t port)
{
    struct in6_addr address = address_of(each->ai_addr);
    return rules_allow_address(rules, &address, port);
}

/* The addresses that were checked are the ones dialled, so a name cannot change in between. */
static int dial(const struct addrinfo *list, const struct endpoint *target, bool checked)
{
    for (; list; list = list->ai_next) {
        auto_fd int fd = checked && !may_reach(list, target->port)
                             ? -1
                             : socket(list->ai_family, SOCK_STREAM, 0);
        if (fd >= 0 && (be_patient(fd), connect(fd, list->ai_addr, list->ai_addrlen)) == 0)
            return take_fd(&fd);
    }
    return fail(-ECONNREFUSED, "cannot reach %s", ENDPOINT_TEXT(target));
}

static bool goes_upstream(const struct endpoint *target)
{
    struct in6_addr address;
    return *upstream->at.host &&
           (!host_address(target->host, &address) || address_is_public(&address));
}

static int check_addresses(const struct connection *connection, const struct endpoint *target,
                           const struct addrinfo *list)
{
    for (const struct addrinfo *each = list; each; each = each->ai_next)
        if (may_reach(each, target->port))
            return 0;
    struct endpoint lacking = {.port = target->port};
    if (list)
        getnameinfo(list->ai_addr, list->ai_addrlen, lacking.host, sizeof lacking.host, NULL, 0,
                    NI_NUMERICHOST);
    return list ? refuse(connection, target, &lacking) : 0;
}

static int reach(const struct connection *connection, const struct endpoint *target, bool tunnel)
{
    scoped(free_addresses) struct addrinfo *list = NULL;
    scoped(free_addresses) struct addrinfo *gateway = NULL;
    if (!rules_allow(rules, target))
        return refuse(connection, target, target);
    int resolved = resolve(target, &list);
    TRY(check_addresses(connection, target, list));
    if (!goes_upstream(target))
        return resolved < 0 ? resolved : dial(list, target, true);
    TRY(resolve(&upstream->at, &gateway));
    auto_fd int fd = dial(gateway, &upstream->at, false);
    TRY(fd);
    if (tunnel)
        TRY(upstream_tunnel(upstream, fd, target));
    return take_fd(&fd);
}

/* Leaves what follows the head in the socket. */
static int read_head(int fd, char head[HEAD_MAX])
{
    for (size_t size = 0, length;;) {
        if (size == HEAD_MAX)
            return fail(-EBADMSG, "the head of a request has up to %d KiB", HEAD_MAX >> 10);
        ssize_t got = recv(fd, head + size, HEAD_MAX - size, MSG_PEEK);
        length = got > 0 ? http_head_length(head, size + (size_t)got) : 0;
        if (got <= 0 || recv(fd, head + size, length ? length - size : (size_t)got, 0) <= 0)
            return fail(-EBADMSG, "the request is not whole");
        size += (size_t)got;
        if (length)
            return (int)length;
    }
}

static int answer_client(const struct connection *connection)
{
    static const char established[] = "HTTP/1.1 200 OK\r\n\r\n";
    char head[HEAD_MAX];
    struct http_request request = {0};
    int size = read_head(connection->inside, head);
    TRY(size);
    bool is_good = http_parse(head, (size_t)size, NULL, &request);
    if (is_good && goes_upstream(&request.target)) {
        request.head.count = 0;
        http_parse(head, (size_t)size, upstream->credentials, &request);
    }
    auto_vec buffer forwarded = request.head;
    auto_fd int outside = is_good ? reach(connection, &request.target, request.is_tunnel)
                                  : fail(-EBADMSG, "that is no request for a proxy");
    TRY(outside);
    TRY(request.is_tunnel ? write_all(connection->inside, established, strlen(established))
                          : write_all(outside, forwarded.at, forwarded.count));
    return take_fd(&outside);
}

static void complain(int fd, int error)
{
    auto_free char *reply =
        format_string("HTTP/1.1 %s\r\nContent-Type: text/plain\r\nContent-Length: "
                      "%zu\r\nConnection: close\r\n\r\ndeltabox: %s\n",
                      error == -EACCES    ? "403 Forbidden"
                      : error == -EBADMSG ? "400 Bad Request"
                                          : "502 Bad Gateway",
                      strlen("deltabox: \n") + strlen(error_text()), error_text());
    write_all(fd, reply, strlen(reply));
}

static void finish(struct connection *connection)
{
    close_fd(&connection->inside);
    close_fd(&connection->other);
    free(connection);
    connections--;
}

static void *serve(void *context)
{
    struct connection *connection = context;
    enum proxy_job job = connection->order.job;
    be_patient(connection->inside);
    /* It is over loopback, where pacing only costs timers. */
    setsockopt(connection->inside, IPPROTO_TCP, TCP_CONGESTION, "reno", strlen("reno"));
    auto_fd int outside = job == PROXY_JOIN    ? take_fd(&connection->other)
                          : job == PROXY_SERVE ? answer_client(connection)
                                               : reach(connection, &connection->order.target, true);
    if (outside >= 0)
        splice_both_ways(connection->inside, outside);
    else if (job == PROXY_SERVE)
        complain(connection->inside, outside);
    else
        setsockopt(connection->inside, SOL_SOCKET, SO_LINGER, &(struct linger){true, 0},
                   sizeof(struct linger));
    finish(connection);
    return NULL;
}

static _Noreturn void run(int control)
{
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_attr_setdetachstate(&attributes, PTHREAD_CREATE_DETACHED);
    pthread_attr_setstacksize(&attributes, STACK_BYTES);
    for (;;) {
        auto_message struct message received = {0};
        struct order order;
        pthread_t thread;
        if (receive_with_fds(control, &order, sizeof order, &received) < 0)
            _exit(0);
        if (received.fd_count < 2)
            continue;
        struct connection *connection = copy_bytes(
            &(struct connection){order, take_fd(&received.fds[0]), take_fd(&received.fds[1])},
            sizeof *connection);
        if (++connections > CONNECTIONS_MAX ||
            pthread_create(&thread, &attributes, serve, connection) != 0)
            finish(connection);
    }
}

int proxy_start(const rule_list *allowed, const struct upstream *through)
{
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) < 0)
        return fail_errno("make a socket pair");
    auto_fd int ours = ends[0];
    auto_fd int theirs = ends[1];
    pid_t pid = fork();
    if (pid != 0)
        return pid < 0 ? fail_errno("start the proxy") : take_fd(&ours);
    rules = allowed;
    upstream = through;
    close_others(&theirs, 1);
    prctl(PR_SET_NAME, "deltabox-proxy");
    struct __user_cap_header_struct header = {_LINUX_CAPABILITY_VERSION_3, 0};
    if (prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) < 0 ||
        syscall(SYS_capset, &header, (struct __user_cap_data_struct[2]){0}) < 0)
        _exit(1);
    run(theirs);
}

int proxy_hand_over(int proxy, enum proxy_job job, const struct endpoint *target, int connection,
                    int other)
{
    struct order order = {job, *target};
    return send_with_fds(proxy, &order, sizeof order, (int[]){connection, other}, 2);
}
