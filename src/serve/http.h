/* HTTP/1.1 and TLS, by libmicrohttpd with a thread for each connection. So a handler may block. */
#pragma once

#include "serve/server.h"

struct http_settings {
    const char *address;           /* HOST:PORT; port 0 picks one */
    const char *certificate, *key; /* files in PEM; needed off loopback */
};

struct http {
    struct MHD_Daemon *daemon;
    buffer certificate, key;
    char *url;
};

/* Stop it even on failure. */
int http_start(struct http *http, struct server *server, const struct http_settings *settings);
void http_stop(struct http *http);
