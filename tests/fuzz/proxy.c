/* The input is what a program inside sends to the proxy, or to the name server. What follows a byte
 * 0xff is the server's answer. */
#include "fuzz.h"
#include "net/dns.h"
#include "net/exchange.h"

#define VALUE "the/real+value"
#define SECRET_HOST "secret.test"

static const secret_list secrets = {
    (struct secret[]){{"T", "deltabox-T-placeholder", {SECRET_HOST, 0}, VALUE, NULL}}, 1, 0};

static bool has_value(const void *data, size_t size)
{
    return size && memmem(data, size, VALUE, strlen(VALUE));
}

static void check_target(const struct endpoint *target)
{
    struct endpoint again;
    const char *text = ENDPOINT_TEXT(target);
    struct rules rules = {.allowed = {(struct endpoint[]){{"*.allowed.test", 0}}, 1, 0}};
    require(!strpbrk(text, " \r\n/@") && endpoint_parse(text, strlen(text), &again) &&
            again.port == target->port &&
            (!rules_allow(&rules, target) || strstr(target->host, ".allowed.test")));
}

/* The server reads one request, which names the host that was checked. */
static void check_request(const buffer *sent, const struct route *route)
{
    scoped(http_reader_free) struct http_reader reader = {0};
    if (!sent->count || sent->count > HEAD_MAX / 2)
        return;
    require(http_read(&reader, sent->at, sent->count) == (ssize_t)sent->count);
    require(request_check_host(&reader.head, route) == 0 &&
            !has_value(reader.head.text, strlen(reader.head.text)));
}

static void check_exchange(const struct route *route, const char *data, size_t size)
{
    scoped(exchange_free) struct exchange exchange;
    const char *end = data + size, *mark = memchr(data, 0xff, size),
               *answer = mark ? mark + 1 : end;
    size_t step = 1 + size % 61;
    size_t asked = mark ? (size_t)(mark - data) : size;
    exchange_start(&exchange, route, &secrets);
    /* A client that knows the value may send it anywhere. */
    ssize_t taken = has_value(data, asked) ? -1 : exchange_from_client(&exchange, data, asked);
    if (taken < 0)
        return;
    check_request(&exchange.to_server, route);
    if (strcmp(route->target.host, SECRET_HOST) != 0)
        require(!has_value(exchange.to_server.at, exchange.to_server.count));
    int result = 0;
    for (const char *at = answer; at < end && result == 0; at += step)
        result = exchange_from_server(&exchange, at,
                                      (size_t)(end - at) < step ? (size_t)(end - at) : step);
    /* The head of a frame is no part of its text. */
    if (secrets_cover(&secrets, &route->target) && !exchange.is_upgraded)
        require(!has_value(exchange.to_client.at, exchange.to_client.count));
    if (result == 0 && exchange_from_client(&exchange, data + taken, size - (size_t)taken) >= 0)
        exchange_server_ended(&exchange);
}

static void check_proxy(const char *data, size_t size)
{
    scoped(http_reader_free) struct http_reader reader = {0};
    struct route route;
    if (http_read(&reader, data, size) >= 0 && reader.head.method &&
        request_route(&reader.head, &route) == 0) {
        check_target(&route.target);
        route.for_proxy = size % 2 && !route.is_tls ? "Basic eDp5" : NULL;
        check_exchange(&route, data, size);
    }
    check_exchange(&(struct route){{SECRET_HOST, 443}, true, true, NULL}, data, size);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    uint8_t message[DNS_MESSAGE_MAX];
    struct endpoint name;
    size_t length;
    check_proxy((const char *)data, size);
    if (size <= DNS_MESSAGE_MAX - 16 &&
        (length = dns_parse(memcpy(message, data, size), size, &name))) {
        check_target(&name);
        dns_answer(message, length, 1);
    }
    return 0;
}
