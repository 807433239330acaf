/* Where a request from inside the sandbox is to go, and what the server hears of it. */
#pragma once

#include "net/http.h"

struct route {
    struct endpoint target;
    bool is_tunnel; /* CONNECT */
    bool is_tls;
    /* If the request goes to another proxy as it is: the credentials for that, which may be "". */
    const char *for_proxy;
};

/* For a request to the proxy: CONNECT, or one with a whole URL. */
int request_route(const struct http_head *head, struct route *route);
/* Fails for a request that names any host but the route's. */
int request_check_host(const struct http_head *head, const struct route *route);
/* The server is to hear of the host that was checked, and of nothing that was meant for us. The
 * only upgrade that stays is to a WebSocket. */
void request_rewrite(struct http_head *head, const struct route *route, bool keeps_alive);
