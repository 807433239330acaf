/* The options of sockets, by the table in jail/socket_options.c. The common ones lie in a socket's
 * state. A rare one is read only once some socket of the sandbox has been given it. */
#include <linux/filter.h>
#include <netinet/in.h>

#include "base/io.h"
#include "proc/fd/socket/socket.h"

enum { SEND_LOCKED = 1, RECEIVE_LOCKED = 2 }; /* of SO_BUF_LOCK */
enum { LOOPBACK = 1 };                        /* the only interface's index */

/* A description's `options` are each one of these, and then a value. */
struct rare {
    uint32_t row, size;
};

int socket_number(int fd, int level, int name)
{
    int value = 0;
    getsockopt(fd, level, name, &value, &(socklen_t){sizeof value});
    return value;
}

int socket_set_number(int fd, int level, int name, int value)
{
    return setsockopt(fd, level, name, &value, sizeof value);
}

/* Setting the size of a buffer ends the kernel's tuning of it, so only one that was set is saved.
 */
static int lock_of(const struct kernel_rule *rule)
{
    return rule->value == SOCKET_OPTION(SOL_SOCKET, SO_SNDBUF)   ? SEND_LOCKED
           : rule->value == SOCKET_OPTION(SOL_SOCKET, SO_RCVBUF) ? RECEIVE_LOCKED
                                                                 : 0;
}

static bool applies(const struct kernel_rule *rule, const struct socket_state *state)
{
    int level = OPTION_LEVEL(rule);
    if (level == SOL_SOCKET || state->family == AF_UNIX)
        return level == SOL_SOCKET;
    if (level == SOL_NETLINK || state->family == AF_NETLINK)
        return level == SOL_NETLINK && state->family == AF_NETLINK;
    return level == IPPROTO_IPV6  ? state->family == AF_INET6
           : level == IPPROTO_TCP ? state->type == SOCK_STREAM
                                  : true;
}

static void add_rare(struct description *description, const struct kernel_rule *rule,
                     const void *value, size_t size)
{
    struct rare rare = {(uint32_t)(rule - socket_options.rules), (uint32_t)size};
    buffer_add(&description->options, &rare, sizeof rare);
    buffer_add(&description->options, value, size);
}

static const struct kernel_rule *rule_for(int level, int name)
{
    return kernel_rule_for(&(struct seccomp_data){SYS_setsockopt, .args = {0, level, name}});
}

static void read_filter(struct description *description, const struct kernel_rule *rule, int fd)
{
    static struct sock_filter program[BPF_MAXINSNS];
    socklen_t count = COUNT(program);
    if (getsockopt(fd, SOL_SOCKET, SO_GET_FILTER, program, &count) == 0 && count)
        add_rare(description, rule, program, count * sizeof *program);
}

/* Only a member has a filter of sources for a group. */
static void add_if_member(struct description *description, int level, const void *group,
                          size_t size, int fd)
{
    struct group_filter filter = {.gf_interface = LOOPBACK};
    struct group_req request = {.gr_interface = LOOPBACK};
    memcpy(&filter.gf_group, group, size);
    memcpy(&request.gr_group, group, size);
    if (getsockopt(fd, level, MCAST_MSFILTER, &filter, &(socklen_t){sizeof filter}) == 0)
        add_rare(description, rule_for(level, MCAST_JOIN_GROUP), &request, sizeof request);
}

/* The kernel lists the groups that anybody has joined, in hexadecimal. */
static void read_groups(const struct jail *jail, struct description *description, int level, int fd)
{
    auto_vec buffer text = {0};
    bool six = level == IPPROTO_IPV6;
    read_file(AT_FDCWD, SHORT_TEXT("/proc/%d/net/igmp%s", jail->init, six ? "6" : ""), &text);
    for (char *rest = text.at, *word; (word = strsep(&rest, " \t\n"));) {
        struct sockaddr_in four = {AF_INET, .sin_addr.s_addr = (uint32_t)strtoul(word, NULL, 16)};
        struct sockaddr_in6 wide = {.sin6_family = AF_INET6};
        if (strspn(word, "0123456789abcdefABCDEF") != (six ? 32 : 8))
            continue;
        for (size_t i = 0; six && i < sizeof wide.sin6_addr; i++)
            wide.sin6_addr.s6_addr[i] =
                (uint8_t)strtoul(SHORT_TEXT("%.2s", word + 2 * i), NULL, 16);
        add_if_member(description, level, six ? (void *)&wide : &four,
                      six ? sizeof wide : sizeof four, fd);
    }
}

static void read_rare(const struct fd_context *context, struct description *description, int fd)
{
    bool has_groups[2] = {false, false};
    for (size_t i = COMMON_OPTIONS; i < socket_options.count; i++) {
        const struct kernel_rule *rule = &socket_options.rules[i];
        char value[64];
        socklen_t size = sizeof value;
        if (!usage_has(context->processes->usage.options, i) ||
            !applies(rule, socket_state(description)))
            continue;
        if (rule->flags & RULE_NOT_READABLE && OPTION_LEVEL(rule) == SOL_SOCKET)
            read_filter(description, rule, fd);
        else if (rule->flags & RULE_NOT_READABLE)
            has_groups[OPTION_LEVEL(rule) == IPPROTO_IPV6] = true;
        else if (getsockopt(fd, OPTION_LEVEL(rule), OPTION_NAME(rule), value, &size) == 0)
            add_rare(description, rule, value, size);
    }
    for (int six = 0; six < 2; six++)
        if (has_groups[six])
            read_groups(context->jail, description, six ? IPPROTO_IPV6 : IPPROTO_IP, fd);
}

void socket_read_options(const struct fd_context *context, struct description *description, int fd)
{
    struct socket_state *state = socket_state(description);
    int locks = socket_number(fd, SOL_SOCKET, SO_BUF_LOCK);
    for (size_t i = 0; i < COMMON_OPTIONS; i++) {
        const struct kernel_rule *rule = &socket_options.rules[i];
        socklen_t size = sizeof state->options[i].value;
        if (applies(rule, state) && (!lock_of(rule) || locks & lock_of(rule)) &&
            getsockopt(fd, OPTION_LEVEL(rule), OPTION_NAME(rule), state->options[i].value, &size) ==
                0)
            state->options[i].size = size;
    }
    if (usage_has(context->processes->usage.reports, REPORT_OPTION))
        read_rare(context, description, fd);
}

/* Setting one to what it reads as can still end the kernel's choosing of it. */
static void set_rare(const struct kernel_rule *rule, const char *value, socklen_t size, int fd)
{
    int level = OPTION_LEVEL(rule), name = OPTION_NAME(rule);
    char now[64];
    socklen_t size_now = sizeof now;
    struct sock_fprog filter = {(unsigned short)(size / sizeof *filter.filter), (void *)value};
    if (rule->value == SOCKET_OPTION(SOL_SOCKET, SO_ATTACH_FILTER))
        setsockopt(fd, level, name, &filter, sizeof filter);
    else if (rule->flags & RULE_NOT_READABLE || getsockopt(fd, level, name, now, &size_now) < 0 ||
             size_now != size || memcmp(now, value, size) != 0)
        setsockopt(fd, level, name, value, size);
}

static void set_rare_ones(const struct description *description, int fd, bool before_bind)
{
    const buffer *all = &description->options;
    struct rare rare;
    for (size_t at = 0; at + sizeof rare <= all->count; at += rare.size) {
        memcpy(&rare, all->at + at, sizeof rare);
        at += sizeof rare;
        if (rare.row >= socket_options.count || rare.size > all->count - at)
            return;
        const struct kernel_rule *rule = &socket_options.rules[rare.row];
        if (rule->treatment == STATE_SAVED && (!before_bind || rule->flags & RULE_BEFORE_BIND))
            set_rare(rule, all->at + at, rare.size, fd);
    }
}

void socket_set_options(const struct description *description, int fd, bool before_bind)
{
    const struct socket_state *state = socket_state(description);
    for (size_t i = 0; i < COMMON_OPTIONS; i++) {
        const struct kernel_rule *rule = &socket_options.rules[i];
        int value[4];
        if (!state->options[i].size || (before_bind && !(rule->flags & RULE_BEFORE_BIND)))
            continue;
        memcpy(value, state->options[i].value, sizeof value);
        if (lock_of(rule))
            value[0] /= 2; /* the kernel doubles it */
        /* Some can be read but not set for a family, and are then at their default. */
        setsockopt(fd, OPTION_LEVEL(rule), OPTION_NAME(rule), value, state->options[i].size);
    }
    set_rare_ones(description, fd, before_bind);
}

struct buffer_size socket_buffer_size(int fd, int name)
{
    return (struct buffer_size){name, socket_number(fd, SOL_SOCKET, name),
                                socket_number(fd, SOL_SOCKET, SO_BUF_LOCK)};
}

void socket_return_to_size(int fd, struct buffer_size size)
{
    socket_set_number(fd, SOL_SOCKET, size.name, size.bytes / 2);
    socket_set_number(fd, SOL_SOCKET, SO_BUF_LOCK, size.locks);
}
