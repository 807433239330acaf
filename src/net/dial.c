#include "net/dial.h"

#include <netdb.h>

#include "base/io.h"

enum { PATIENCE_SECONDS = 20 };

static const struct upstream *upstream;

void dial_configure(const struct upstream *through)
{
    upstream = through;
}

void socket_be_patient(int fd)
{
    struct timeval patience = {.tv_sec = PATIENCE_SECONDS};
    setsockopt(fd, SOL_SOCKET, SO_RCVTIMEO, &patience, sizeof patience);
    setsockopt(fd, SOL_SOCKET, SO_SNDTIMEO, &patience, sizeof patience);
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

static bool may_reach(const struct rules *rules, const struct addrinfo *each, uint16_t port)
{
    struct in6_addr address = address_of(each->ai_addr);
    return rules_allow_address(rules, &address, port);
}

/* The addresses that were checked are the ones dialled, so a name cannot change in between. With no
 * `rules`, any will do. */
static int dial(const struct addrinfo *list, const struct endpoint *target,
                const struct rules *rules)
{
    for (; list; list = list->ai_next) {
        auto_fd int fd = rules && !may_reach(rules, list, target->port)
                             ? -1
                             : socket(list->ai_family, SOCK_STREAM, 0);
        if (fd >= 0 && (socket_be_patient(fd), connect(fd, list->ai_addr, list->ai_addrlen)) == 0)
            return take_fd(&fd);
    }
    return fail(-ECONNREFUSED, "cannot reach %s", ENDPOINT_TEXT(target));
}

const char *dial_upstream_for(const struct endpoint *target)
{
    struct in6_addr address;
    return *upstream->at.host &&
                   (!host_address(target->host, &address) || address_is_public(&address))
               ? upstream->credentials
               : NULL;
}

static int dial_upstream(const struct endpoint *target, bool tunnel)
{
    scoped(free_addresses) struct addrinfo *list = NULL;
    TRY(resolve(&upstream->at, &list));
    auto_fd int fd = dial(list, &upstream->at, NULL);
    TRY(fd);
    if (tunnel)
        TRY(upstream_tunnel(upstream, fd, target));
    return take_fd(&fd);
}

static int refuse(const struct endpoint *target)
{
    return fail(-EACCES, "%s is not allowed", ENDPOINT_TEXT(target));
}

static int check_addresses(const struct rules *rules, const struct endpoint *target,
                           const struct addrinfo *list, struct endpoint *lacking)
{
    for (const struct addrinfo *each = list; each; each = each->ai_next)
        if (may_reach(rules, each, target->port))
            return 0;
    if (list)
        getnameinfo(list->ai_addr, list->ai_addrlen, lacking->host, sizeof lacking->host, NULL, 0,
                    NI_NUMERICHOST);
    return list ? refuse(target) : 0;
}

int dial_allowed(const struct rules *rules, const struct endpoint *target, bool tunnel,
                 struct endpoint *lacking)
{
    scoped(free_addresses) struct addrinfo *list = NULL;
    *lacking = *target;
    if (!rules_allow(rules, target))
        return refuse(target);
    int resolved = resolve(target, &list);
    TRY(check_addresses(rules, target, list, lacking));
    return dial_upstream_for(target) ? dial_upstream(target, tunnel)
           : resolved < 0            ? resolved
                                     : dial(list, target, rules);
}

int dial_own(const struct endpoint *target)
{
    scoped(free_addresses) struct addrinfo *list = NULL;
    if (dial_upstream_for(target))
        return dial_upstream(target, true);
    TRY(resolve(target, &list));
    return dial(list, target, NULL);
}

int socket_at(const char *host, uint16_t port, int type, bool binds)
{
    struct sockaddr_in6 six = {.sin6_family = AF_INET6, .sin6_port = htons(port)};
    const struct in6_addr *address = &six.sin6_addr;
    host_address(host, &six.sin6_addr);
    struct sockaddr_in four = {AF_INET, htons(port), .sin_addr.s_addr = address->s6_addr32[3]};
    bool is_four = IN6_IS_ADDR_V4MAPPED(address);
    const struct sockaddr *any = is_four ? (void *)&four : (void *)&six;
    socklen_t size = is_four ? sizeof four : sizeof six;
    auto_fd int fd = socket(any->sa_family, type | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &(int){1}, sizeof(int));
    if (binds ? bind(fd, any, size) < 0 || (type == SOCK_STREAM && listen(fd, SOMAXCONN) < 0)
              : connect(fd, any, size) < 0 && errno != EINPROGRESS)
        return fail_errno("use port %u", port);
    return take_fd(&fd);
}
