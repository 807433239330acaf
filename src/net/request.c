#include "net/request.h"

#include "base/io.h"

/* Returns the path of a whole URL, or NULL. */
static const char *parse_url(const char *url, struct route *route)
{
    static const char *const schemes[] = {"http://", "https://", "ws://", "wss://"};
    for (size_t i = 0; i < COUNT(schemes); i++) {
        if (strncasecmp(url, schemes[i], strlen(schemes[i])) != 0)
            continue;
        const char *host = url + strlen(schemes[i]), *path = host + strcspn(host, "/?#");
        if (!endpoint_parse(host, (size_t)(path - host), &route->target))
            return NULL;
        route->is_tls = i % 2;
        route->target.port = route->target.port ? route->target.port : route->is_tls ? 443 : 80;
        return path;
    }
    return NULL;
}

int request_route(const struct http_head *head, struct route *route)
{
    *route = (struct route){.is_tunnel = strcmp(head->method, "CONNECT") == 0};
    bool is_good =
        route->is_tunnel
            ? endpoint_parse(head->text, strlen(head->text), &route->target) && route->target.port
            : parse_url(head->text, route) != NULL;
    return is_good ? 0 : fail(-EBADMSG, "that is no request for a proxy");
}

/* A whole URL overrides the header. */
int request_check_host(const struct http_head *head, const struct route *route)
{
    const char *host = http_header(head, "Host");
    struct route named = *route;
    bool is_whole = parse_url(head->text, &named);
    if (strcmp(head->method, "CONNECT") == 0 ||
        (!is_whole && *head->text != '/' && strcmp(head->text, "*") != 0) ||
        (!is_whole && host && !endpoint_parse(host, strlen(host), &named.target)))
        return fail(-EBADMSG, "that is no request for a server");
    if (!rule_covers_host(&route->target, named.target.host) ||
        (named.target.port && named.target.port != route->target.port))
        return fail(-EXDEV, "this connection leads to %s, and the request names %s",
                    ENDPOINT_TEXT(&route->target), ENDPOINT_TEXT(&named.target));
    return 0;
}

static void rewrite_url(struct http_head *head, const struct route *route, const char *host)
{
    const char *path = parse_url(head->text, &(struct route){0});
    if (!path)
        return;
    char *url = format_string("%s%s%s%s", route->for_proxy ? "http://" : "",
                              route->for_proxy ? host : "", *path == '/' ? "" : "/", path);
    free(head->text);
    head->text = url;
}

void request_rewrite(struct http_head *head, const struct route *route, bool keeps_alive)
{
    static const char *const ours[] = {"Keep-Alive", "Proxy-Authorization", "Proxy-Connection"};
    const char *upgrade = http_header(head, "Upgrade");
    struct endpoint shown = route->target;
    shown.port = shown.port == (route->is_tls ? 443 : 80) ? 0 : shown.port;
    const char *host = ENDPOINT_TEXT(&shown);
    head->is_upgrade &= upgrade && strcasecmp(upgrade, "websocket") == 0;
    rewrite_url(head, route, host);
    for (size_t i = 0; i < COUNT(ours); i++)
        http_remove(head, ours[i]);
    http_remove(head, "Upgrade");
    if (head->is_upgrade)
        http_set(head, "Upgrade", "websocket");
    if (route->for_proxy && *route->for_proxy)
        http_set(head, "Proxy-Authorization", route->for_proxy);
    http_set(head, "Connection",
             head->is_upgrade                   ? "Upgrade"
             : keeps_alive && head->keeps_alive ? "keep-alive"
                                                : "close");
    http_set(head, "Host", host);
}
