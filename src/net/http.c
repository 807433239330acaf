#include "net/http.h"

#include <sys/socket.h>

#include "base/io.h"

static void head_free(struct http_head *head)
{
    vec_each(header, &head->headers) {
        free(header->name);
        free(header->value);
    }
    vec_free(&head->headers);
    free(head->text);
    *head = (struct http_head){0};
}

void http_reader_free(struct http_reader *reader)
{
    head_free(&reader->head);
    vec_free(&reader->piece);
}

static int stop_on(struct http_reader *reader, int result)
{
    reader->error = result < 0 ? result : 0;
    return result < 0 ? -1 : 0;
}

/* What is wrong with a request is the client's fault, and with a response the server's. */
static int malformed(const struct http_reader *reader, const char *why)
{
    return fail(reader->reads_responses ? -EPROTO : -EBADMSG, "the %s is malformed: %s",
                reader->reads_responses ? "server's response" : "request", why);
}

static int on_piece(llhttp_t *parser, const char *data, size_t size)
{
    struct http_reader *reader = parser->data;
    int most = reader->reads_responses ? RESPONSE_HEAD_MAX : HEAD_MAX;
    if ((reader->head_size += size + 1) > (size_t)most)
        return stop_on(reader,
                       malformed(reader, SHORT_TEXT("a head has up to %d KiB", most >> 10)));
    for (size_t i = 0; i < size; i++)
        if ((uint8_t)data[i] < ' ' && data[i] != '\t')
            return stop_on(reader, malformed(reader, "its head has a control character"));
    if (reader->state == HTTP_IN_HEAD)
        buffer_add(&reader->piece, data, size);
    return 0;
}

static char *take_piece(struct http_reader *reader)
{
    char *text = copy_string(reader->piece.count ? reader->piece.at : "");
    reader->piece.count = 0;
    return text;
}

static int on_text(llhttp_t *parser)
{
    struct http_reader *reader = parser->data;
    free(reader->head.text);
    reader->head.text = take_piece(reader);
    return 0;
}

static int on_name(llhttp_t *parser)
{
    struct http_reader *reader = parser->data;
    if (reader->state == HTTP_IN_HEAD)
        vec_push(&reader->head.headers, (struct http_header){take_piece(reader), copy_string("")});
    return 0;
}

static int on_value(llhttp_t *parser)
{
    struct http_reader *reader = parser->data;
    buffer *piece = &reader->piece;
    if (reader->state != HTTP_IN_HEAD || !reader->head.headers.count)
        return 0;
    while (piece->count && strchr(" \t", *vec_last(piece)))
        piece->at[--piece->count] = 0;
    free(vec_last(&reader->head.headers)->value);
    vec_last(&reader->head.headers)->value = take_piece(reader);
    return 0;
}

/* Older releases of llhttp let these pass. */
static int check_head(const struct http_reader *reader)
{
    const struct http_head *head = &reader->head;
    int codings = 0;
    if (reader->parser.http_major != 1)
        return malformed(reader, "it is not HTTP/1");
    if (!reader->reads_responses && strchr(head->text, '\t'))
        return malformed(reader, "its URL has a tab");
    vec_each(header, &head->headers) {
        if (!*header->name || strpbrk(header->name, " \t:"))
            return malformed(reader, "a header has a bad name");
        if (strcasecmp(header->name, "Transfer-Encoding") == 0 &&
            (codings++ || !head->is_chunked || strcasecmp(header->value, "chunked") != 0 ||
             http_header(head, "Content-Length")))
            return malformed(reader, "the only transfer coding is chunked, and without a length");
    }
    return 0;
}

static int on_head(llhttp_t *parser)
{
    struct http_reader *reader = parser->data;
    struct http_head *head = &reader->head;
    head->method = reader->reads_responses ? NULL : llhttp_method_name(parser->method);
    head->status = parser->status_code;
    head->text = head->text ? head->text : copy_string("");
    head->minor_version = parser->http_minor;
    head->is_chunked = parser->flags & F_CHUNKED;
    head->is_upgrade = parser->upgrade;
    if (stop_on(reader, check_head(reader)) < 0)
        return -1;
    bool has_no_body = reader->reads_responses && (reader->skips_body || head->status < 200 ||
                                                   head->status == 204 || head->status == 304);
    parser->flags |= has_no_body ? F_SKIPBODY : 0;
    head->is_chunked &= !has_no_body;
    head->keeps_alive = llhttp_should_keep_alive(parser);
    reader->state = HTTP_IN_BODY;
    return stop_on(reader, reader->handler && reader->handler->head
                               ? reader->handler->head(reader->context, head)
                               : 0);
}

static int on_body(llhttp_t *parser, const char *data, size_t size)
{
    struct http_reader *reader = parser->data;
    return stop_on(reader, reader->handler && reader->handler->body
                               ? reader->handler->body(reader->context, data, size)
                               : 0);
}

static int on_end(llhttp_t *parser)
{
    struct http_reader *reader = parser->data;
    reader->state = HTTP_IDLE;
    stop_on(reader,
            reader->handler && reader->handler->end ? reader->handler->end(reader->context) : 0);
    return HPE_PAUSED;
}

static void begin_message(struct http_reader *reader)
{
    static const llhttp_settings_t settings = {.on_url = on_piece,
                                               .on_status = on_piece,
                                               .on_header_field = on_piece,
                                               .on_header_value = on_piece,
                                               .on_url_complete = on_text,
                                               .on_status_complete = on_text,
                                               .on_header_field_complete = on_name,
                                               .on_header_value_complete = on_value,
                                               .on_headers_complete = on_head,
                                               .on_body = on_body,
                                               .on_message_complete = on_end};
    head_free(&reader->head);
    llhttp_init(&reader->parser, reader->reads_responses ? HTTP_RESPONSE : HTTP_REQUEST, &settings);
    reader->parser.data = reader;
    reader->state = HTTP_IN_HEAD;
    reader->head_size = reader->piece.count = 0;
}

ssize_t http_read(struct http_reader *reader, const char *data, size_t size)
{
    if (!size)
        return 0;
    if (reader->state == HTTP_IDLE)
        begin_message(reader);
    llhttp_errno_t result = llhttp_execute(&reader->parser, data, size);
    TRY(reader->error);
    if (result != HPE_OK && result != HPE_PAUSED)
        return malformed(reader, llhttp_get_error_reason(&reader->parser));
    return result == HPE_OK ? (ssize_t)size : llhttp_get_error_pos(&reader->parser) - data;
}

int http_read_end(struct http_reader *reader)
{
    if (reader->state != HTTP_IDLE)
        llhttp_finish(&reader->parser);
    TRY(reader->error);
    return reader->state == HTTP_IDLE ? 0 : malformed(reader, "it was cut short");
}

/* A line at a time, since the parser would go on into the body. */
int http_receive_head(int fd, struct http_reader *reader, buffer *raw)
{
    char text[4096];
    while (!raw->count || reader->state == HTTP_IN_HEAD) {
        ssize_t got = recv(fd, text, sizeof text, MSG_PEEK);
        const char *end = got > 0 ? memchr(text, '\n', (size_t)got) : NULL;
        if (got <= 0 || (got = recv(fd, text, (size_t)(end ? end + 1 - text : got), 0)) <= 0)
            return malformed(reader, "it was cut short");
        buffer_add(raw, text, (size_t)got);
        if (raw->count > HEAD_MAX)
            return malformed(reader, SHORT_TEXT("a head has up to %d KiB", HEAD_MAX >> 10));
        TRY(http_read(reader, text, (size_t)got));
    }
    return 0;
}

const char *http_header(const struct http_head *head, const char *name)
{
    vec_each(header, &head->headers)
        if (strcasecmp(header->name, name) == 0)
            return header->value;
    return NULL;
}

void http_remove(struct http_head *head, const char *name)
{
    size_t kept = 0;
    vec_each(header, &head->headers) {
        if (strcasecmp(header->name, name) != 0) {
            head->headers.at[kept++] = *header;
            continue;
        }
        free(header->name);
        free(header->value);
    }
    head->headers.count = kept;
}

void http_set(struct http_head *head, const char *name, const char *value)
{
    struct http_header header = {copy_string(name), copy_string(value)};
    http_remove(head, name);
    vec_insert(&head->headers, 0, header);
}

static void add(buffer *to, const char *text)
{
    buffer_add(to, text, strlen(text));
}

void http_write_head(const struct http_head *head, buffer *to)
{
    auto_free char *start =
        head->method
            ? format_string("%s %s HTTP/1.%d", head->method, head->text, head->minor_version)
            : format_string("HTTP/1.%d %03d %s", head->minor_version, head->status, head->text);
    add(to, start);
    vec_each(header, &head->headers) {
        add(to, "\r\n");
        add(to, header->name);
        add(to, ": ");
        add(to, header->value);
    }
    add(to, "\r\n\r\n");
}

void http_write_body(const struct http_head *head, const char *data, size_t size, buffer *to)
{
    if (size && head->is_chunked)
        add(to, SHORT_TEXT("%zx\r\n", size));
    buffer_add(to, data, size);
    if (size && head->is_chunked)
        add(to, "\r\n");
}

void http_write_end(const struct http_head *head, buffer *to)
{
    if (head->is_chunked)
        add(to, "0\r\n\r\n");
}

void http_write_complaint(int error, buffer *to)
{
    auto_free char *reply =
        format_string("HTTP/1.1 %s\r\nContent-Type: text/plain\r\nContent-Length: "
                      "%zu\r\nConnection: close\r\n\r\ndeltabox: %s\n",
                      error == -EACCES        ? "403 Forbidden"
                      : error == -EBADMSG     ? "400 Bad Request"
                      : error == -EXDEV       ? "421 Misdirected Request"
                      : error == -EKEYEXPIRED ? "401 Unauthorized"
                                              : "502 Bad Gateway",
                      strlen("deltabox: \n") + strlen(error_text()), error_text());
    add(to, reply);
}
