#include "net/http.h"

#include "base/io.h"

size_t http_head_length(const char *data, size_t size)
{
    const char *end = memmem(data, size, "\r\n\r\n", 4);
    return end ? (size_t)(end - data) + 4 : 0;
}

static void add(buffer *to, const char *text)
{
    buffer_add(to, text, strlen(text));
}

/* The server is to hear of the host that was checked, and of no second request. */
static bool is_ours_to_set(const char *line)
{
    static const char *const names[] = {"host:", "connection:", "keep-alive:", "proxy-"};
    for (size_t i = 0; i < COUNT(names); i++)
        if (strncasecmp(line, names[i], strlen(names[i])) == 0)
            return true;
    return false;
}

static bool add_headers(buffer *head, char *lines)
{
    for (char *end; (end = strstr(lines, "\r\n")) && end > lines; lines = end + 2) {
        size_t name = strcspn(lines, ": \t\r\n");
        if (!name || lines[name] != ':' || lines + strcspn(lines, "\r\n") != end)
            return false;
        if (!is_ours_to_set(lines))
            buffer_add(head, lines, (size_t)(end - lines) + 2);
    }
    add(head, "Connection: close\r\n\r\n");
    return true;
}

bool http_parse(const char *head, size_t size, const char *for_proxy, struct http_request *request)
{
    static const char scheme[] = "http://";
    auto_free char *text = must(strndup(head, size));
    char *rest = text, *line = strsep(&rest, "\r");
    if (memchr(head, 0, size) || !rest || *rest++ != '\n' || strchr(line, '\n'))
        return false;
    const char *method = strsep(&line, " "), *url = strsep(&line, " ");
    if (!line || (strcmp(line, "HTTP/1.1") != 0 && strcmp(line, "HTTP/1.0") != 0))
        return false;
    if ((request->is_tunnel = strcmp(method, "CONNECT") == 0))
        return endpoint_parse(url, strlen(url), &request->target) && request->target.port;
    if (strncasecmp(url, scheme, strlen(scheme)) != 0)
        return false;
    const char *authority = url + strlen(scheme), *path = authority + strcspn(authority, "/?#");
    if (!endpoint_parse(authority, (size_t)(path - authority), &request->target))
        return false;
    const char *host = ENDPOINT_TEXT(&request->target);
    auto_free char *start = format_string(
        "%s %s%s%s%s %s\r\nHost: %s\r\n%s", method, for_proxy ? scheme : "", for_proxy ? host : "",
        *path == '/' ? "" : "/", path, line, host, for_proxy ? for_proxy : "");
    request->target.port = request->target.port ? request->target.port : 80;
    add(&request->head, start);
    return add_headers(&request->head, rest);
}
