#include "net/exchange.h"

#include "base/io.h"

/* What is compressed cannot be redacted. */
static void ask_for_plain_text(struct http_head *head)
{
    http_set(head, "Accept-Encoding", "identity");
    http_remove(head, "TE");
    http_remove(head, "Sec-WebSocket-Extensions");
}

static int request_head(void *context, struct http_head *head)
{
    struct exchange *exchange = context;
    const struct route *route = &exchange->route;
    TRY(request_check_host(head, route));
    if (secrets_cover(exchange->secrets, &route->target))
        ask_for_plain_text(head);
    request_rewrite(head, route, route->is_tunnel);
    redactor_free(&exchange->redactor);
    int inserted = secrets_insert(exchange->secrets, &route->target, head, &exchange->redactor);
    TRY(inserted);
    if (inserted && !route->is_tls && route->target.port == 443)
        return fail(-EACCES, "a secret goes to port 443 over HTTPS only");
    exchange->has_secret = inserted;
    exchange->awaits_response = true;
    exchange->response.skips_body = strcmp(head->method, "HEAD") == 0;
    http_write_head(head, &exchange->to_server);
    return 0;
}

static int request_body(void *context, const char *data, size_t size)
{
    struct exchange *exchange = context;
    http_write_body(&exchange->request.head, data, size, &exchange->to_server);
    return 0;
}

static int request_end(void *context)
{
    struct exchange *exchange = context;
    http_write_end(&exchange->request.head, &exchange->to_server);
    return 0;
}

static bool is_encoded(const struct http_head *head)
{
    vec_each(header, &head->headers)
        if (strcasecmp(header->name, "Content-Encoding") == 0 && *header->value &&
            strcasecmp(header->value, "identity") != 0)
            return true;
    return false;
}

static int response_head(void *context, struct http_head *head)
{
    struct exchange *exchange = context;
    buffer *to = &exchange->to_client;
    size_t start = to->count;
    if (!exchange->awaits_response || (head->status == 101 && !exchange->request.head.is_upgrade))
        return fail(-EPROTO, "the server sent a response that was not asked for");
    if (exchange->has_secret && is_encoded(head))
        return fail(-EPROTO, "%s compressed its response unasked, and that could hide the secret",
                    exchange->route.target.host);
    head->keeps_alive &= exchange->route.is_tunnel && exchange->request.head.keeps_alive;
    if (head->status >= 200 && !head->keeps_alive)
        http_set(head, "Connection", "close");
    http_write_head(head, to);
    redact(&exchange->redactor, to->at + start, to->count - start);
    exchange->is_answering = true;
    return 0;
}

static void release(struct exchange *exchange, size_t size)
{
    http_write_body(&exchange->response.head, exchange->redactor.held.at, size,
                    &exchange->to_client);
    redactor_drop(&exchange->redactor, size);
}

static int response_body(void *context, const char *data, size_t size)
{
    struct exchange *exchange = context;
    release(exchange, redactor_feed(&exchange->redactor, data, size));
    return 0;
}

static int response_end(void *context)
{
    struct exchange *exchange = context;
    const struct http_head *head = &exchange->response.head;
    release(exchange, exchange->redactor.held.count);
    http_write_end(head, &exchange->to_client);
    exchange->is_answering = exchange->is_upgraded = head->status == 101;
    exchange->awaits_response = head->status < 200;
    exchange->is_over = head->status >= 200 && !head->keeps_alive;
    return 0;
}

void exchange_start(struct exchange *exchange, const struct route *route,
                    const secret_list *secrets)
{
    static const struct http_handler requests = {request_head, request_body, request_end},
                                     responses = {response_head, response_body, response_end};
    *exchange = (struct exchange){
        *route, secrets, .request = {.handler = &requests, .context = exchange},
        .response = {.handler = &responses, .context = exchange, .reads_responses = true}};
}

ssize_t exchange_from_client(struct exchange *exchange, const char *data, size_t size)
{
    bool is_between = exchange->request.state == HTTP_IDLE;
    if (is_between && exchange->is_upgraded)
        return buffer_add(&exchange->to_server, data, size), (ssize_t)size;
    return is_between && (exchange->awaits_response || exchange->is_over)
               ? 0
               : http_read(&exchange->request, data, size);
}

/* RFC 6455, 5.2: the length has 7 bits, which may say that 16 or 64 follow. A server has no mask.
 */
static void read_frame_head(struct websocket_frame *frame, uint8_t byte)
{
    frame->head[frame->head_size++] = byte;
    size_t length = frame->head[1] & 127, more = length == 126 ? 2 : length == 127 ? 8 : 0;
    if (frame->head_size < 2 + more)
        return;
    frame->left = more ? 0 : length;
    for (size_t i = 0; i < more; i++)
        frame->left = frame->left << 8 | frame->head[2 + i];
    frame->head_size = 0;
}

/* Nothing is held past the end of a frame, for which the client may be waiting. */
static ssize_t read_frame(struct exchange *exchange, const char *data, size_t size)
{
    struct websocket_frame *frame = &exchange->frame;
    if (!frame->left) {
        read_frame_head(frame, (uint8_t)*data);
        return buffer_add(&exchange->to_client, data, 1), 1;
    }
    size = size < frame->left ? size : frame->left;
    response_body(exchange, data, size);
    if (!(frame->left -= size))
        release(exchange, exchange->redactor.held.count);
    return (ssize_t)size;
}

int exchange_from_server(struct exchange *exchange, const char *data, size_t size)
{
    for (ssize_t taken; size && !exchange->is_over; data += taken, size -= (size_t)taken)
        TRY(taken = exchange->is_upgraded ? read_frame(exchange, data, size)
                                          : http_read(&exchange->response, data, size));
    return 0;
}

int exchange_server_ended(struct exchange *exchange)
{
    TRY(http_read_end(&exchange->response));
    exchange->is_over = true;
    return 0;
}

void exchange_free(struct exchange *exchange)
{
    http_reader_free(&exchange->request);
    http_reader_free(&exchange->response);
    redactor_free(&exchange->redactor);
    vec_free(&exchange->to_server);
    vec_free(&exchange->to_client);
}
