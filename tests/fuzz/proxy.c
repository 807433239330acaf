/* The input is what a program inside sends to the proxy, or to the name server. */
#include "fuzz.h"
#include "net/dns.h"
#include "net/http.h"

static void check_target(const struct endpoint *target)
{
    struct endpoint again;
    const char *text = ENDPOINT_TEXT(target);
    rule_list rules = {(struct endpoint[]){{"*.allowed.test", 0}}, 1, 0};
    if (strpbrk(text, " \r\n/@") || !endpoint_parse(text, strlen(text), &again) ||
        again.port != target->port ||
        (rules_allow(&rules, target) && !strstr(target->host, ".allowed.test")))
        abort();
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct http_request request = {0};
    size_t length = http_head_length((const char *)data, size);
    if (length && http_parse((const char *)data, length, size % 2 ? "" : NULL, &request)) {
        check_target(&request.target);
        if (!request.is_tunnel &&
            http_head_length(request.head.at, request.head.count) != request.head.count)
            abort();
    }
    vec_free(&request.head);
    uint8_t message[DNS_MESSAGE_MAX];
    struct endpoint name;
    if (size <= DNS_MESSAGE_MAX - 16 &&
        (length = dns_parse(memcpy(message, data, size), size, &name))) {
        check_target(&name);
        dns_answer(message, length, 1);
    }
    return 0;
}
