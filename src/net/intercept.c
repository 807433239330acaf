#include "net/intercept.h"

#include <netinet/tcp.h>
#include <poll.h>

#include "base/io.h"
#include "net/channel.h"
#include "net/splice.h"

enum { PIECE = 128 << 10, TLS_HANDSHAKE = 22, LINGER_MS = 1000 };

struct relay {
    struct channel client, server;
    struct exchange exchange;
    buffer from_client, from_server;
    bool client_has_ended, server_is_told;
};

static void relay_free(struct relay *relay)
{
    channel_free(&relay->client);
    channel_free(&relay->server);
    exchange_free(&relay->exchange);
    vec_free(&relay->from_client);
    vec_free(&relay->from_server);
}

static void drop(buffer *data, size_t size)
{
    if (size)
        memmove(data->at, data->at + size, data->count -= size);
}

static void cork(const struct channel *channel, int is_on)
{
    setsockopt(channel->fd, IPPROTO_TCP, TCP_CORK, &is_on, sizeof is_on);
}

/* These return 1 if something has moved, and 0 if they wait. TLS writes a record at a time, which
 * the cork gathers into large segments. */
static int send_some(struct channel *channel, buffer *data)
{
    size_t sent = 0;
    ssize_t put = 0;
    bool gathers = channel->tls && data->count > PIECE / 4;
    if (gathers)
        cork(channel, true);
    while (sent < data->count &&
           (put = channel_write(channel, data->at + sent, data->count - sent)) > 0)
        sent += (size_t)put;
    if (gathers)
        cork(channel, false);
    drop(data, sent);
    return put < 0 && put != -EAGAIN ? (int)put : sent > 0;
}

/* Returns 0 if the stream has ended after what was added. */
static int receive_some(struct channel *channel, buffer *data)
{
    vec_reserve(data, PIECE - data->count);
    while (data->count < PIECE) {
        ssize_t got = channel_read(channel, data->at + data->count, PIECE - data->count);
        if (got <= 0)
            return got == -EAGAIN ? 1 : (int)got;
        data->count += (size_t)got;
    }
    return 1;
}

static int take_requests(struct relay *relay)
{
    buffer *input = &relay->from_client;
    size_t before = input->count;
    if (relay->exchange.to_server.count)
        return 0;
    int is_open = relay->client_has_ended ? 0 : receive_some(&relay->client, input);
    TRY(is_open);
    bool has_moved = input->count > before;
    relay->client_has_ended = !is_open;
    ssize_t taken = exchange_from_client(&relay->exchange, input->at, input->count);
    TRY(taken);
    drop(input, (size_t)taken);
    return has_moved || taken;
}

/* A server may answer and close before it has read the request, and its answer still counts. */
static int give_requests(struct relay *relay)
{
    buffer *output = &relay->exchange.to_server;
    int moved = send_some(&relay->server, output);
    if (moved < 0)
        output->count = 0;
    if (relay->client_has_ended && !output->count && !relay->from_client.count &&
        !relay->server_is_told)
        relay->server_is_told = channel_end(&relay->server) == 0;
    return moved != 0;
}

static int take_responses(struct relay *relay)
{
    buffer *input = &relay->from_server;
    if (relay->exchange.to_client.count || relay->exchange.is_over)
        return 0;
    input->count = 0;
    int is_open = receive_some(&relay->server, input);
    int result = exchange_from_server(&relay->exchange, input->at, input->count);
    /* A server may end an idle connection with a reset or a 408, which is nobody's failure. */
    relay->exchange.is_over |= (result < 0 || is_open < 0) && !relay->exchange.awaits_response;
    if (relay->exchange.is_over)
        return 1;
    TRY(result);
    TRY(is_open);
    if (!is_open)
        TRY(exchange_server_ended(&relay->exchange));
    return input->count || !is_open;
}

static int give_responses(struct relay *relay)
{
    return send_some(&relay->client, &relay->exchange.to_client);
}

static struct pollfd event_of(const struct channel *channel)
{
    return (struct pollfd){channel->awaited ? channel->fd : -1, channel->awaited, 0};
}

static int carry(struct relay *relay)
{
    static int (*const steps[])(struct relay *) = {take_requests, give_requests, take_responses,
                                                   give_responses};
    while (!relay->exchange.is_over || relay->exchange.to_client.count) {
        int moved = 0;
        relay->client.awaited = relay->server.awaited = 0;
        for (size_t i = 0; i < COUNT(steps); i++) {
            int result = steps[i](relay);
            TRY(result);
            moved |= result;
        }
        if (!moved)
            poll((struct pollfd[]){event_of(&relay->client), event_of(&relay->server)}, 2, -1);
    }
    return 0;
}

/* To close with something unread would reset the connection, and the client would lose the end. */
static void say_last(struct channel *client, buffer *text)
{
    char unread[4096];
    int64_t end = monotonic_ns() + LINGER_MS * 1000000L;
    fcntl(client->fd, F_SETFL, 0);
    send_some(client, text);
    channel_end(client);
    while (monotonic_ns() < end &&
           poll(&(struct pollfd){client->fd, POLLIN, 0}, 1, LINGER_MS) > 0 &&
           recv(client->fd, unread, sizeof unread, 0) > 0)
        ;
}

void complain(int inside, int error)
{
    auto_vec buffer text = {0};
    http_write_complaint(error, &text);
    say_last(&(struct channel){.fd = inside}, &text);
}

/* A client may open a connection long before it has a use for it. */
static int await_first_byte(int inside, int outside)
{
    uint8_t first;
    struct pollfd events[] = {{inside, POLLIN, 0}, {outside, POLLIN, 0}};
    poll(events, COUNT(events), -1);
    return events[0].revents && recv(inside, &first, 1, MSG_PEEK) == 1 ? first : -1;
}

void intercept(int inside, int outside, struct route route, const secret_list *secrets,
               const buffer *begun)
{
    scoped(relay_free) struct relay relay = {.client.fd = inside, .server.fd = outside};
    int first = route.is_tunnel ? await_first_byte(inside, outside) : 0;
    /* A server that speaks first speaks no HTTP, and is sent no secret. */
    if (first < 0)
        return splice_both_ways(inside, outside);
    route.is_tls |= first == TLS_HANDSHAKE;
    exchange_start(&relay.exchange, &route, secrets);
    buffer_add(&relay.from_client, begun->at, begun->count);
    socket_tune(inside);
    socket_tune(outside);
    if (first == TLS_HANDSHAKE && channel_accept(&relay.client, route.target.host) < 0)
        return;
    int result = route.is_tls ? channel_connect(&relay.server, route.target.host) : 0;
    fcntl(inside, F_SETFL, O_NONBLOCK);
    fcntl(outside, F_SETFL, O_NONBLOCK);
    result = result < 0 ? result : carry(&relay);
    if (result < 0 && relay.exchange.is_answering) {
        give_responses(&relay);
        return socket_reset_on_close(inside);
    }
    if (result < 0)
        http_write_complaint(result, &relay.exchange.to_client);
    say_last(&relay.client, &relay.exchange.to_client);
}
