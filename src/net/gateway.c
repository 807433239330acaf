#include "net/gateway.h"

#include <arpa/inet.h>
#include <sched.h>
#include <sys/epoll.h>
#include <sys/un.h>

#include "base/fields.h"
#include "base/io.h"
#include "base/message.h"
#include "base/secret.h"
#include "net/dial.h"
#include "net/dns.h"
#include "store/hash.h"

enum { NAMES_MAX = 256, AT_ONCE = 64, DNS_PORT = 53 };

static int watch(struct gateway *gateway, int fd)
{
    if (gateway->events < 0)
        gateway->events = epoll_create1(EPOLL_CLOEXEC);
    struct epoll_event event = {EPOLLIN, {.fd = fd}};
    return epoll_ctl(gateway->events, EPOLL_CTL_ADD, fd, &event) < 0 ? fail_errno("watch a socket")
                                                                     : 0;
}

static int add_listener(struct gateway *gateway, struct listener listener)
{
    vec_push(&gateway->listeners, listener);
    return watch(gateway, listener.fd);
}

static int open_listener(struct gateway *gateway, const char *host, uint16_t port,
                         struct listener listener)
{
    TRY(listener.fd = socket_at(host, port,
                                listener.kind == LISTENER_NAMES ? SOCK_DGRAM : SOCK_STREAM, true));
    return add_listener(gateway, listener);
}

/* A helper that was forked may still have the socket, so closing it does not end the watch. */
static void close_listener(struct gateway *gateway, size_t index)
{
    epoll_ctl(gateway->events, EPOLL_CTL_DEL, gateway->listeners.at[index].fd, NULL);
    close_fd(&gateway->listeners.at[index].fd);
    vec_remove(&gateway->listeners, index);
}

int gateway_set_rules(struct gateway *gateway, const struct rules *rules)
{
    int file = rules_write(rules);
    TRY(file);
    close_fd(&gateway->rules_file);
    gateway->rules_file = file;
    rules_assign(&gateway->rules, rules);
    gateway->leads_out = true;
    return 0;
}

/* An agent runs for long, and must have the proxy's variables before a host is allowed. */
static bool needs_way_out(const json_t *policy)
{
    return field_lists_any(policy, "allow") || field_lists_any(policy, "deny") ||
           field_flag(policy, "kept");
}

bool gateway_needs_proxy(const json_t *policy)
{
    return needs_way_out(policy) || field_lists_any(policy, "secret") ||
           field_lists_any(policy, "publish") || *field_text(policy, "ssh_agent_socket");
}

static int read_policy(struct gateway *gateway, const json_t *policy)
{
    scoped(rules_free) struct rules rules = {0};
    field_list(policy, "trusted", &gateway->trusted);
    gateway->ssh_agent = field_text(policy, "ssh_agent_socket");
    TRY(rules_of_policy(policy, &rules));
    TRY(upstream_parse(field_text(policy, "proxy"), &(struct upstream){0}));
    return needs_way_out(policy) ? gateway_set_rules(gateway, &rules) : 0;
}

int gateway_start(struct gateway *gateway, const json_t *policy)
{
    TRY(read_policy(gateway, policy));
    if (gateway_needs_proxy(policy))
        TRY(gateway->proxy = proxy_start_for(policy, gateway->values, &gateway->authority));
    return 0;
}

/* An authority stays even without secrets: restored processes have the bundle as their only one. */
int gateway_start_again(struct gateway *gateway, const json_t *policy, int proxy,
                        const char *authority)
{
    string_list_free(&gateway->trusted);
    rules_free(&gateway->rules);
    close_fd(&gateway->rules_file);
    gateway->leads_out = false;
    TRY(read_policy(gateway, policy));
    if (proxy >= 0 || !gateway_needs_proxy(policy))
        close_fd(&gateway->proxy);
    if (proxy >= 0 && (gateway->proxy = fcntl(proxy, F_DUPFD_CLOEXEC, 3)) < 0)
        return fail_errno("take over the proxy");
    if (*authority) {
        gateway->authority.count = 0;
        buffer_add(&gateway->authority, authority, strlen(authority));
    }
    return 0;
}

bool gateway_has_files(const struct gateway *gateway)
{
    return gateway->authority.count || *gateway->ssh_agent;
}

/* Certificates alone: a file that the user names may have a key beside them. */
static void add_certificates(const char *path, buffer *bundle)
{
    static const char begin[] = "-----BEGIN CERTIFICATE-----", end[] = "-----END CERTIFICATE-----";
    auto_vec buffer text = {0};
    if (read_file(AT_FDCWD, path, &text) < 0)
        return;
    for (const char *from, *to = text.at; (from = strstr(to, begin)) && (to = strstr(from, end));) {
        buffer_add(bundle, from, (size_t)(to - from) + strlen(end));
        buffer_add(bundle, "\n", 1);
    }
}

/* Most programs take one file, so it has the host's authorities too. */
static int write_bundle(const struct gateway *gateway, int dir)
{
    auto_vec buffer bundle = {0};
    buffer_add(&bundle, gateway->authority.at, gateway->authority.count);
    vec_each(path, &gateway->trusted)
        add_certificates(*path, &bundle);
    TRY(write_file(dir, PROXY_BUNDLE, bundle.at));
    return fchmodat(dir, PROXY_BUNDLE, 0644, 0) < 0 ? fail_errno("publish " PROXY_BUNDLE) : 0;
}

/* It is for any user inside. The sandbox's directory bars the host's. */
static int open_ssh_agent(struct gateway *gateway, int dir)
{
    struct listener listener = {.kind = LISTENER_SSH_AGENT};
    TRY(listener.fd = socket_listen(dir, PROXY_SSH_AGENT));
    vec_push(&gateway->listeners, listener);
    if (fcntl(listener.fd, F_SETFL, O_NONBLOCK) < 0 || fchmodat(dir, PROXY_SSH_AGENT, 0666, 0) < 0)
        return fail_errno("publish " PROXY_SSH_AGENT);
    return watch(gateway, listener.fd);
}

int gateway_furnish(struct gateway *gateway, int dir)
{
    if (gateway->authority.count)
        TRY(write_bundle(gateway, dir));
    if (*gateway->ssh_agent)
        TRY(open_ssh_agent(gateway, dir));
    gateway->is_furnished = true;
    return 0;
}

static int open_reports(struct gateway *gateway)
{
    if (gateway->reports[0] >= 0)
        return 0;
    TRY(socket_pair(SOCK_DGRAM, gateway->reports));
    return watch(gateway, gateway->reports[0]);
}

static int ask_proxy(struct gateway *gateway, const struct proxy_order *order,
                     struct message *reply)
{
    TRY(open_reports(gateway));
    if (gateway->rules_file < 0)
        TRY(gateway->rules_file = rules_write(&gateway->rules));
    return proxy_ask(gateway->proxy, order, gateway->reports[1], gateway->rules_file, reply);
}

static int parse_ports(const char *ports, struct listener *listener)
{
    char *end = "";
    unsigned long outer = endpoint_parse(ports, strlen(ports), &listener->target)
                              ? strtoul(listener->target.host, &end, 10)
                              : 0;
    if (*end || !outer || outer > UINT16_MAX || !listener->target.port)
        return fail(-EINVAL, "cannot publish \"%.80s\": write HOSTPORT:PORT", ports);
    return (int)outer;
}

int gateway_publish(struct gateway *gateway, const char *ports)
{
    struct listener listener = {.kind = LISTENER_PUBLISHED};
    int outer = parse_ports(ports, &listener);
    TRY(outer);
    int result = open_listener(gateway, "127.0.0.1", (uint16_t)outer, listener);
    return result < 0 ? fail_context(result, "cannot publish %s", ports) : 0;
}

static bool has_listener(const struct gateway *gateway, const struct listener *like)
{
    vec_each(each, &gateway->listeners)
        if (each->kind == like->kind && each->target.port == like->target.port &&
            strcmp(each->target.host, like->target.host) == 0)
            return true;
    return false;
}

int gateway_publish_later(struct gateway *gateway, const char *ports)
{
    auto_message struct message reply = {0};
    struct listener listener = {.kind = LISTENER_PUBLISHED};
    int outer = parse_ports(ports, &listener);
    TRY(outer);
    if (has_listener(gateway, &listener))
        return 0;
    struct proxy_order order = {PROXY_LISTEN, .target = {"127.0.0.1", (uint16_t)outer}};
    int result = ask_proxy(gateway, &order, &reply);
    if (result < 0)
        return fail_context(result, "cannot publish %s", ports);
    listener.fd = reply.fd_count ? take_fd(&reply.fds[0]) : -1;
    return add_listener(gateway, listener);
}

void gateway_keep_listeners(struct gateway *gateway, size_t count)
{
    while (gateway->listeners.count > count)
        close_listener(gateway, gateway->listeners.count - 1);
}

/* It is the same in every fork, and after a resume. */
static struct in_addr address_for(const char *name)
{
    uint32_t hash = (uint32_t)checksum(name, strlen(name), 0);
    return (struct in_addr){htonl(0x7f800001 + hash % 0x7ffffe)};
}

/* A port that a server inside has taken for all addresses stays its own. */
static void open_listeners_to(struct gateway *gateway, const struct endpoint *rule,
                              const char *host, const char *address)
{
    struct listener listener = {.kind = LISTENER_FORWARD};
    format_into(listener.target.host, sizeof listener.target.host, "%s", host);
    for (int i = 0; i < (rule->port ? 1 : 2); i++) {
        listener.target.port = rule->port ? rule->port : i ? 80 : 443;
        if (rules_allow(&gateway->rules, &listener.target) && !has_listener(gateway, &listener))
            open_listener(gateway, address, listener.target.port, listener);
    }
}

static void open_name(struct gateway *gateway, const char *name)
{
    vec_each(rule, &gateway->rules.allowed)
        if (rule_covers_host(rule, name))
            open_listeners_to(gateway, rule, name, inet_ntoa(address_for(name)));
}

static void forget_oldest_name(struct gateway *gateway)
{
    for (size_t i = gateway->listeners.count; i-- > 0;)
        if (gateway->listeners.at[i].kind == LISTENER_FORWARD &&
            strcmp(gateway->listeners.at[i].target.host, gateway->names.at[0]) == 0)
            close_listener(gateway, i);
    free(gateway->names.at[0]);
    vec_remove(&gateway->names, 0);
}

static int enter_network(const struct gateway *gateway)
{
    return setns(gateway->jail, CLONE_NEWNET) < 0 ? fail_errno("enter the sandbox's network") : 0;
}

/* Those that are open already stay as they are. */
static int open_ways_out(struct gateway *gateway)
{
    struct listener for_clients = {.kind = LISTENER_PROXY};
    struct in6_addr address;
    TRY(open_reports(gateway));
    vec_each(rule, &gateway->rules.allowed)
        if (host_address(rule->host, &address) && address_is_loopback(&address))
            open_listeners_to(gateway, rule, rule->host, rule->host);
    vec_each(name, &gateway->names)
        open_name(gateway, *name);
    return has_listener(gateway, &for_clients)
               ? 0
               : open_listener(gateway, "127.0.0.1", GATEWAY_PROXY_PORT, for_clients);
}

int gateway_enter(struct gateway *gateway, int jail_pidfd)
{
    for (size_t i = gateway->listeners.count; i-- > 0;)
        if (gateway->listeners.at[i].kind != LISTENER_PUBLISHED &&
            gateway->listeners.at[i].kind != LISTENER_SSH_AGENT)
            close_listener(gateway, i);
    gateway->jail = jail_pidfd;
    TRY(enter_network(gateway));
    TRY(open_listener(gateway, "127.0.0.1", DNS_PORT, (struct listener){.kind = LISTENER_NAMES}));
    return gateway->leads_out ? open_ways_out(gateway) : 0;
}

int gateway_enforce(struct gateway *gateway)
{
    auto_message struct message reply = {0};
    TRY(ask_proxy(gateway, &(struct proxy_order){.job = PROXY_REVISE}, &reply));
    for (size_t i = gateway->listeners.count; i-- > 0;)
        if (gateway->listeners.at[i].kind == LISTENER_FORWARD &&
            !rules_allow(&gateway->rules, &gateway->listeners.at[i].target))
            close_listener(gateway, i);
    if (gateway->jail < 0)
        return 0;
    TRY(enter_network(gateway));
    return open_ways_out(gateway);
}

static in_addr_t look_up(struct gateway *gateway, const struct endpoint *name)
{
    bool is_allowed = rules_allow(&gateway->rules, name);
    /* Programs look up their own host's name, and the names of addresses, and mean no connection.
     */
    if (!is_allowed && strchr(name->host, '.') && strcmp(strrchr(name->host, '.'), ".arpa") != 0)
        gateway->refused(gateway->context, &(struct proxy_refusal){*name, *name});
    if (is_allowed && !string_list_has(&gateway->names, name->host) &&
        enter_network(gateway) == 0) {
        if (gateway->names.count == NAMES_MAX)
            forget_oldest_name(gateway);
        vec_push(&gateway->names, copy_string(name->host));
        open_name(gateway, name->host);
    }
    return is_allowed ? address_for(name->host).s_addr : 0;
}

static void answer_query(struct gateway *gateway, int fd)
{
    uint8_t message[DNS_MESSAGE_MAX];
    struct sockaddr_in from;
    struct endpoint name;
    socklen_t size = sizeof from;
    ssize_t got = recvfrom(fd, message, DNS_MESSAGE_MAX - 16, 0, (struct sockaddr *)&from, &size);
    size_t length = got > 0 ? dns_parse(message, (size_t)got, &name) : 0;
    if (length)
        sendto(fd, message, dns_answer(message, length, look_up(gateway, &name)), 0,
               (struct sockaddr *)&from, size);
}

static void let_in(const struct gateway *gateway, const struct listener *listener)
{
    auto_fd int fd = accept4(listener->fd, NULL, NULL, SOCK_CLOEXEC);
    auto_fd int inside = fd >= 0 && enter_network(gateway) == 0
                             ? socket_at("localhost", listener->target.port, SOCK_STREAM, false)
                             : -1;
    if (inside >= 0)
        proxy_hand_over(gateway->proxy, &(struct proxy_order){.job = PROXY_JOIN}, fd, inside, -1);
}

static void let_out(const struct gateway *gateway, const struct listener *listener)
{
    struct proxy_order order = {listener->kind == LISTENER_PROXY ? PROXY_SERVE : PROXY_FORWARD,
                                .target = listener->target};
    format_into(order.sandbox, sizeof order.sandbox, "%s", gateway->sandbox);
    auto_fd int fd = accept4(listener->fd, NULL, NULL, SOCK_CLOEXEC);
    if (fd >= 0)
        proxy_hand_over(gateway->proxy, &order, fd, gateway->reports[1], gateway->rules_file);
}

/* The keeper connects, as the proxy lacks the capabilities to reach another user's socket. */
static void let_sign(const struct gateway *gateway, const struct listener *listener)
{
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    format_into(address.sun_path, sizeof address.sun_path, "%s", gateway->ssh_agent);
    auto_fd int fd = accept4(listener->fd, NULL, NULL, SOCK_CLOEXEC);
    auto_fd int agent = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    if (fd >= 0 && connect(agent, (struct sockaddr *)&address, sizeof address) == 0)
        proxy_hand_over(gateway->proxy, &(struct proxy_order){.job = PROXY_SIGN}, fd, agent, -1);
}

static void serve_one(struct gateway *gateway, int fd)
{
    struct proxy_refusal refusal;
    if (fd == gateway->reports[0] &&
        recv(fd, &refusal, sizeof refusal, MSG_DONTWAIT) == sizeof refusal) {
        refusal.target.host[HOST_MAX] = refusal.lacking.host[HOST_MAX] = 0;
        gateway->refused(gateway->context, &refusal);
    }
    vec_each(listener, &gateway->listeners) {
        if (listener->fd != fd)
            continue;
        if (listener->kind == LISTENER_NAMES)
            answer_query(gateway, fd);
        else if (listener->kind == LISTENER_SSH_AGENT)
            let_sign(gateway, listener);
        else if (listener->kind == LISTENER_PUBLISHED)
            let_in(gateway, listener);
        else
            let_out(gateway, listener);
        return;
    }
}

void gateway_serve(struct gateway *gateway)
{
    struct epoll_event event;
    for (int i = 0; i < AT_ONCE && epoll_wait(gateway->events, &event, 1, 0) > 0; i++)
        serve_one(gateway, event.data.fd);
}

void gateway_close(struct gateway *gateway)
{
    gateway->is_furnished = false;
    close_fd(&gateway->events);
    close_fd(&gateway->reports[0]);
    close_fd(&gateway->reports[1]);
    gateway_keep_listeners(gateway, 0);
}
