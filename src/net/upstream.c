#include "net/upstream.h"

#include <ctype.h>

#include "base/io.h"
#include "net/base64.h"
#include "net/http.h"

enum { CREDENTIALS_MAX = 300 };

/* A URL escapes them with %, and the header wants base64. */
static void encode_credentials(const char *text, const char *end, char *line)
{
    auto_vec buffer encoded = {0};
    uint8_t bytes[CREDENTIALS_MAX] = {0};
    size_t size = 0;
    for (; text < end; size++) {
        bool is_escape =
            *text == '%' && isxdigit((unsigned char)text[1]) && isxdigit((unsigned char)text[2]);
        bytes[size] =
            is_escape ? (uint8_t)strtoul(SHORT_TEXT("%.2s", text + 1), NULL, 16) : (uint8_t)*text;
        text += is_escape ? 3 : 1;
    }
    base64_encode(bytes, size, &encoded);
    stpcpy(stpcpy(line, "Basic "), size ? encoded.at : "");
}

int upstream_parse(const char *url, struct upstream *upstream)
{
    *upstream = (struct upstream){0};
    if (!*url)
        return 0;
    const char *start = strncmp(url, "http://", 7) == 0 ? url + 7 : "", *at = strrchr(start, '@');
    const char *host = at ? at + 1 : start;
    if (!endpoint_parse(host, strcspn(host, "/"), &upstream->at) || !upstream->at.port ||
        host - start > CREDENTIALS_MAX)
        return fail(-EINVAL, "a proxy is written http://[USER:PASSWORD@]HOST:PORT");
    if (at)
        encode_credentials(start, at, upstream->credentials);
    return 0;
}

int upstream_tunnel(const struct upstream *upstream, int fd, const struct endpoint *target)
{
    const char *name = ENDPOINT_TEXT(target), *credentials = upstream->credentials;
    auto_free char *request =
        format_string("CONNECT %s HTTP/1.1\r\nHost: %s%s%s\r\n\r\n", name, name,
                      *credentials ? "\r\nProxy-Authorization: " : "", credentials);
    scoped(http_reader_free) struct http_reader reader = {.reads_responses = true,
                                                          .skips_body = true};
    auto_vec buffer raw = {0};
    TRY(write_all(fd, request, strlen(request)));
    if (http_receive_head(fd, &reader, &raw) < 0 || reader.head.status / 100 != 2)
        return fail(-ECONNREFUSED, "the upstream proxy says \"%.*s\"",
                    raw.count ? (int)strcspn(raw.at, "\r\n") : 0, raw.count ? raw.at : "");
    return 0;
}
