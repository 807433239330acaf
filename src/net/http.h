/* HTTP/1 messages, as llhttp reads them. A head is never passed on as it came: it is written anew
 * from its parts, so that the other side cannot read it differently. */
#pragma once

#include <llhttp.h>

#include "net/rules.h"

enum { HEAD_MAX = 32768, RESPONSE_HEAD_MAX = 256 << 10 };

struct http_header {
    char *name, *value;
};

struct http_head {
    const char *method; /* of a request */
    int status;         /* of a response */
    char *text;         /* the URL, or the reason phrase */
    int minor_version;
    VEC(struct http_header) headers;
    bool is_chunked, keeps_alive, is_upgrade;
};

/* Each may fail, which ends the reading. */
struct http_handler {
    int (*head)(void *context, struct http_head *head);
    int (*body)(void *context, const char *data, size_t size);
    int (*end)(void *context);
};

struct http_reader {
    const struct http_handler *handler; /* its members may be NULL */
    void *context;
    bool reads_responses;
    bool skips_body; /* the request was HEAD */
    struct http_head head;
    /* Private. */
    enum { HTTP_IDLE, HTTP_IN_HEAD, HTTP_IN_BODY } state;
    llhttp_t parser;
    buffer piece;
    size_t head_size;
    int error;
};

/* Takes bytes up to the end of one message, and returns how many. Trailers are dropped. */
ssize_t http_read(struct http_reader *reader, const char *data, size_t size);
/* At the end of the stream. Fails if that cuts a message short. */
int http_read_end(struct http_reader *reader);
void http_reader_free(struct http_reader *reader);
/* Reads one head from a blocking socket, and leaves what follows it there. */
int http_receive_head(int fd, struct http_reader *reader, buffer *raw);

/* The first of that name, or NULL. */
const char *http_header(const struct http_head *head, const char *name);
void http_remove(struct http_head *head, const char *name);
void http_set(struct http_head *head, const char *name, const char *value);
void http_write_head(const struct http_head *head, buffer *to);
void http_write_body(const struct http_head *head, const char *data, size_t size, buffer *to);
void http_write_end(const struct http_head *head, buffer *to);
/* A whole response that tells of the current error. */
void http_write_complaint(int error, buffer *to);
