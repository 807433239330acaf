/* The requests and responses of one connection that the proxy reads, apart from any socket.
 *
 * The connection leads to one server, whatever its requests name. They take turns: the next is not
 * read until the last has its response, so each response is redacted by the secrets of its own
 * request. After an upgrade to a WebSocket no secret goes out, and frames are still redacted. */
#pragma once

#include "net/request.h"
#include "net/secrets.h"

struct websocket_frame {
    uint8_t head[10];
    size_t head_size;
    uint64_t left; /* of its payload */
};

struct exchange {
    struct route route;
    const secret_list *secrets;
    buffer to_server, to_client; /* the caller sends and removes these */
    bool is_over;                /* nothing more will be added to `to_client` */
    bool is_answering;           /* a response has begun and not ended */
    bool awaits_response;        /* a request has begun, and its response not ended */
    /* Private. */
    struct http_reader request, response;
    struct redactor redactor;
    struct websocket_frame frame;
    bool has_secret, is_upgraded;
};

/* Outside a tunnel it ends after one request, as the next may be for another server. */
void exchange_start(struct exchange *exchange, const struct route *route,
                    const secret_list *secrets);
/* Returns how much it took, which is 0 while a response is due. */
ssize_t exchange_from_client(struct exchange *exchange, const char *data, size_t size);
int exchange_from_server(struct exchange *exchange, const char *data, size_t size);
int exchange_server_ended(struct exchange *exchange);
void exchange_free(struct exchange *exchange);
