#include "net/proxy.h"

#include <linux/capability.h>
#include <netinet/tcp.h>
#include <pthread.h>
#include <stdatomic.h>
#include <sys/prctl.h>
#include <sys/syscall.h>

#include "base/fields.h"
#include "base/host.h"
#include "base/io.h"
#include "base/message.h"
#include "net/authority.h"
#include "net/channel.h"
#include "net/claude_login.h"
#include "net/dial.h"
#include "net/intercept.h"
#include "net/passes.h"
#include "net/splice.h"
#include "net/ssh_agent.h"

enum { CONNECTIONS_MAX = 4096, STACK_BYTES = 512 << 10 };

/* The proxy's first word, if it has secrets. */
struct greeting {
    int result;
    char text[ERROR_MAX]; /* the authority's certificate, or what went wrong */
};

struct proxy_settings {
    struct upstream upstream;
    secret_list secrets;
    int values;                 /* the file that has theirs */
    const string_list *trusted; /* see channel_trust */
};

struct connection {
    struct proxy_order order;
    int inside, other;
    struct pass pass;
};

static const secret_list *secrets;
static atomic_int connections;

/* The result stays the connection's. */
static int reach(struct connection *connection, const struct endpoint *target, bool tunnel)
{
    struct proxy_refusal refusal = {.target = *target};
    int fd = pass_dial(&connection->pass, target, tunnel, &refusal.lacking);
    if (fd != -EACCES)
        return fd;
    send(connection->other, &refusal, sizeof refusal, MSG_DONTWAIT);
    auto_free char *command = endpoint_command(connection->order.sandbox, &refusal.lacking);
    return fail(fd, "%s is not allowed; the user can allow it, outside the sandbox, with: %s",
                ENDPOINT_TEXT(target), command);
}

static void carry_tunnel(int inside, int outside, const struct endpoint *target)
{
    if (secrets_cover(secrets, target))
        intercept(inside, outside, (struct route){*target, .is_tunnel = true}, secrets,
                  &(buffer){0});
    else
        splice_both_ways(inside, outside);
}

static int open_tunnel(struct connection *connection, const struct endpoint *target)
{
    static const char established[] = "HTTP/1.1 200 OK\r\n\r\n";
    int outside = reach(connection, target, true);
    TRY(outside);
    if (connection->order.job == PROXY_SERVE)
        TRY(write_all(connection->inside, established, strlen(established)));
    carry_tunnel(connection->inside, outside, target);
    return 0;
}

/* The server is told to close after its response, so the rest need not be read. */
static int pass_request(int inside, int outside, struct http_head *head, const struct route *route)
{
    auto_vec buffer text = {0};
    request_rewrite(head, route, false);
    http_write_head(head, &text);
    TRY(write_all(outside, text.at, text.count));
    splice_both_ways(inside, outside);
    return 0;
}

static int answer_client(struct connection *connection)
{
    scoped(http_reader_free) struct http_reader reader = {0};
    auto_vec buffer raw = {0};
    struct route route;
    TRY(http_receive_head(connection->inside, &reader, &raw));
    TRY(request_route(&reader.head, &route));
    if (route.is_tunnel)
        return open_tunnel(connection, &route.target);
    bool tunnel = route.is_tls || reader.head.is_upgrade;
    route.for_proxy = tunnel ? NULL : dial_upstream_for(&route.target);
    int outside = reach(connection, &route.target, tunnel);
    TRY(outside);
    if (!route.is_tls && !secrets_cover(secrets, &route.target))
        return pass_request(connection->inside, outside, &reader.head, &route);
    intercept(connection->inside, outside, route, secrets, &raw);
    return 0;
}

static void finish(struct connection *connection)
{
    pass_close(&connection->pass);
    close_fd(&connection->inside);
    close_fd(&connection->other);
    free(connection);
    connections--;
}

static void serve_tcp(struct connection *connection)
{
    enum proxy_job job = connection->order.job;
    socket_be_patient(connection->inside);
    /* It is over loopback, where pacing only costs timers. */
    setsockopt(connection->inside, IPPROTO_TCP, TCP_CONGESTION, "reno", strlen("reno"));
    if (job == PROXY_JOIN)
        return splice_both_ways(connection->inside, connection->other);
    int result = job == PROXY_SERVE ? answer_client(connection)
                                    : open_tunnel(connection, &connection->order.target);
    if (result < 0 && job == PROXY_SERVE)
        complain(connection->inside, result);
    else if (result < 0)
        socket_reset_on_close(connection->inside);
}

static void *serve(void *context)
{
    struct connection *connection = context;
    if (connection->order.job == PROXY_SIGN)
        ssh_agent_relay(connection->inside, connection->other);
    else
        serve_tcp(connection);
    finish(connection);
    return NULL;
}

static int carry_out(const struct proxy_order *order, const struct message *received,
                     struct message *reply)
{
    if (order->job == PROXY_REVISE)
        return passes_revise(received->fds[1], received->fds[2]);
    TRY(reply->fds[0] = socket_at(order->target.host, order->target.port, SOCK_STREAM, true));
    reply->fd_count = 1;
    return 0;
}

static void answer(const struct proxy_order *order, const struct message *received)
{
    auto_message struct message reply = {0};
    message_reply(received->fds[0], carry_out(order, received, &reply), &reply);
}

/* It is listed before the next order is read, so no change of rules can miss it. */
static void begin(const struct proxy_order *order, struct message *received,
                  const pthread_attr_t *attributes)
{
    pthread_t thread;
    struct connection *connection = allocate(1, sizeof *connection);
    connection->order = *order;
    connection->inside = take_fd(&received->fds[0]);
    connection->other = take_fd(&received->fds[1]);
    bool leads_out = order->job == PROXY_SERVE || order->job == PROXY_FORWARD;
    int rules = received->fd_count > 2 ? received->fds[2] : -1;
    if (++connections > CONNECTIONS_MAX ||
        (leads_out &&
         pass_open(&connection->pass, connection->inside, connection->other, rules) < 0) ||
        pthread_create(&thread, attributes, serve, connection) != 0)
        finish(connection);
}

static _Noreturn void run(int control)
{
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_attr_setdetachstate(&attributes, PTHREAD_CREATE_DETACHED);
    pthread_attr_setstacksize(&attributes, STACK_BYTES);
    for (;;) {
        auto_message struct message received = {0};
        struct proxy_order order;
        if (receive_with_fds(control, &order, sizeof order, &received) < 0) {
            claude_login_stop_renewing();
            _exit(0);
        }
        if (order.job >= PROXY_REVISE && received.fd_count == 3)
            answer(&order, &received);
        else if (order.job < PROXY_REVISE && received.fd_count >= 2)
            begin(&order, &received, &attributes);
    }
}

static void take_up_secrets(int control, struct proxy_settings *settings)
{
    auto_vec buffer certificate = {0};
    prctl(PR_SET_DUMPABLE, 0);
    secrets_load(&settings->secrets, settings->values);
    struct greeting greeting = {.result = authority_open(host.store, &certificate)};
    format_into(greeting.text, sizeof greeting.text, "%s",
                greeting.result < 0 ? error_text() : certificate.at);
    if (write_all(control, &greeting, sizeof greeting) < 0 || greeting.result < 0)
        _exit(1);
}

static _Noreturn void become_proxy(int control, struct proxy_settings *settings)
{
    close_others((int[]){control, settings->values}, 2);
    prctl(PR_SET_NAME, "deltabox-proxy");
    dial_configure(&settings->upstream);
    channel_trust(settings->trusted);
    secrets = &settings->secrets;
    if (secrets->count)
        take_up_secrets(control, settings);
    close_fd(&settings->values);
    struct __user_cap_header_struct header = {_LINUX_CAPABILITY_VERSION_3, 0};
    if (prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) < 0 ||
        syscall(SYS_capset, &header, (struct __user_cap_data_struct[2]){0}) < 0)
        _exit(1);
    run(control);
}

static int await_greeting(int control, buffer *authority)
{
    struct greeting greeting;
    if (TEMP_FAILURE_RETRY(recv(control, &greeting, sizeof greeting, 0)) != sizeof greeting)
        return fail(-ECHILD, "the proxy ended as it started");
    if (greeting.result < 0)
        return fail(greeting.result, "%s", greeting.text);
    buffer_add(authority, greeting.text, strlen(greeting.text));
    return 0;
}

static int start(struct proxy_settings *settings, buffer *authority)
{
    int ends[2];
    TRY(socket_pair(SOCK_SEQPACKET, ends));
    auto_fd int ours = ends[0];
    auto_fd int theirs = ends[1];
    pid_t pid = fork();
    if (pid == 0)
        become_proxy(theirs, settings);
    if (pid < 0)
        return fail_errno("start the proxy");
    close_fd(&theirs);
    if (settings->secrets.count)
        TRY(await_greeting(ours, authority));
    return take_fd(&ours);
}

json_t *proxy_settings_of(const json_t *policy)
{
    static const char *const keys[] = {"proxy", "trusted", "secret", "claude_login"};
    json_t *settings = json_object();
    for (size_t i = 0; i < COUNT(keys); i++)
        json_object_set(settings, keys[i], json_object_get(policy, keys[i]));
    return settings;
}

static void settings_free(struct proxy_settings *settings)
{
    secrets_free(&settings->secrets);
}

int proxy_start_for(const json_t *policy, int values, buffer *authority)
{
    auto_strings string_list trusted = {0};
    auto_strings string_list rules = {0};
    scoped(settings_free) struct proxy_settings settings = {.values = values, .trusted = &trusted};
    field_list(policy, "trusted", &trusted);
    field_list(policy, "secret", &rules);
    TRY(secrets_parse(&rules, field_text(policy, "claude_login"), &settings.secrets));
    TRY(upstream_parse(field_text(policy, "proxy"), &settings.upstream));
    return start(&settings, authority);
}

int proxy_hand_over(int proxy, const struct proxy_order *order, int connection, int other,
                    int rules)
{
    return send_with_fds(proxy, order, sizeof *order, (int[]){connection, other, rules},
                         rules < 0 ? 2 : 3);
}

int proxy_ask(int proxy, const struct proxy_order *order, int reports, int rules,
              struct message *reply)
{
    int ends[2];
    TRY(socket_pair(SOCK_STREAM, ends));
    auto_fd int ours = ends[0];
    int result = proxy_hand_over(proxy, order, ends[1], reports, rules);
    close(ends[1]);
    return result < 0 ? fail_context(result, "reach the proxy") : message_await(ours, reply);
}
