#include "net/upstream.h"

#include <ctype.h>
#include <sys/socket.h>

#include "base/io.h"
#include "net/http.h"

enum { CREDENTIALS_MAX = 300 };

/* A URL escapes them with %, and the header wants base64. */
static void encode_credentials(const char *text, const char *end, char *line)
{
    static const char digits[] = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";
    uint8_t bytes[CREDENTIALS_MAX + 2] = {0};
    size_t size = 0;
    for (; text < end; size++) {
        bool is_escape =
            *text == '%' && isxdigit((unsigned char)text[1]) && isxdigit((unsigned char)text[2]);
        bytes[size] =
            is_escape ? (uint8_t)strtoul(SHORT_TEXT("%.2s", text + 1), NULL, 16) : (uint8_t)*text;
        text += is_escape ? 3 : 1;
    }
    line = stpcpy(line, "Proxy-Authorization: Basic ");
    for (size_t i = 0; i < size; i += 3)
        for (size_t j = 0; j < 4; j++)
            *line++ =
                i + j > size
                    ? '='
                    : digits[(bytes[i] << 16 | bytes[i + 1] << 8 | bytes[i + 2]) >> (18 - 6 * j) &
                             63];
    stpcpy(line, "\r\n");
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

/* A byte at a time, since what follows the head is the server's. */
int upstream_tunnel(const struct upstream *upstream, int fd, const struct endpoint *target)
{
    const char *name = ENDPOINT_TEXT(target);
    auto_free char *request = format_string("CONNECT %s HTTP/1.1\r\nHost: %s\r\n%s\r\n", name, name,
                                            upstream->credentials);
    char head[4096] = "";
    size_t size = 0;
    TRY(write_all(fd, request, strlen(request)));
    while (size + 1 < sizeof head && !http_head_length(head, size) &&
           recv(fd, head + size, 1, 0) == 1)
        size++;
    if (!http_head_length(head, size) || strncmp(head + strcspn(head, " "), " 200", 4) != 0)
        return fail(-ECONNREFUSED, "the upstream proxy says \"%.*s\"", (int)strcspn(head, "\r\n"),
                    head);
    return 0;
}
