#include "serve/http.h"

#include <ctype.h>
#include <netdb.h>
#include <netinet/tcp.h>

#include "base/fields.h"
#include "base/io.h"
#include "serve/libraries.h"
#include "serve/routes.h"
#include "serve/stream.h"

enum {
    CONNECTIONS_MAX = 4096,
    CONNECTION_MEMORY = 128 << 10, /* which bounds the head of a request */
    BLOCK = 64 << 10,
    IDLE_SECONDS = 120,    /* of a client that neither sends nor takes what it is sent */
    STRANGER_SECONDS = 10, /* the same, until one of its requests has been let in */
    DRAINED_MAX = 1 << 20, /* of the body of a request that is refused */
};

/* The library would count the time of a handler against the client. */
static void set_patience(struct MHD_Connection *connection, unsigned seconds)
{
    lib.MHD_set_connection_option(connection, MHD_CONNECTION_OPTION_TIMEOUT, seconds);
}

static enum MHD_Result take_value(void *context, enum MHD_ValueKind kind, const char *key,
                                  size_t key_size, const char *value, size_t size)
{
    struct rpc *rpc = context;
    json_t *into = kind == MHD_HEADER_KIND ? rpc->headers : rpc->query;
    auto_free char *name = copy_string(key);
    for (char *letter = name; kind == MHD_HEADER_KIND && *letter; letter++)
        *letter = (char)tolower((unsigned char)*letter);
    value = value ?: "";
    if (strlen(key) == key_size && strlen(value) == size &&
        (json_object_get(into, name) || json_object_set_new(into, name, json_string(value)) == 0))
        return MHD_YES;
    error_keep(&rpc->failure, fail(-EINVAL, "bad request: \"%.80s\" is not UTF-8 text", key));
    return MHD_NO;
}

static struct rpc *rpc_new(struct server *server, struct MHD_Connection *connection)
{
    struct rpc *rpc = allocate(1, sizeof *rpc);
    *rpc = (struct rpc){
        .server = server,
        .connection = connection,
        .peer =
            lib.MHD_get_connection_info(connection, MHD_CONNECTION_INFO_CONNECTION_FD)->connect_fd,
        .headers = json_object(),
        .query = json_object(),
        .reply.stream = -1};
    lib.MHD_get_connection_values_n(connection, MHD_HEADER_KIND | MHD_GET_ARGUMENT_KIND, take_value,
                                    rpc);
    return rpc;
}

static ssize_t on_content(void *context, uint64_t position, char *into, size_t size)
{
    struct rpc *rpc = context;
    (void)position;
    set_patience(rpc->connection, 0);
    ssize_t got = stream_read(rpc, into, size);
    set_patience(rpc->connection, IDLE_SECONDS);
    return got > 0 ? got
           : got   ? MHD_CONTENT_READER_END_WITH_ERROR
                   : MHD_CONTENT_READER_END_OF_STREAM;
}

static enum MHD_Result answer(struct rpc *rpc)
{
    struct reply *reply = &rpc->reply;
    const char *name;
    json_t *value;
    rpc_answer(rpc);
    struct MHD_Response *response = must(
        reply->stream >= 0
            ? lib.MHD_create_response_from_callback(MHD_SIZE_UNKNOWN, BLOCK, on_content, rpc, NULL)
            : lib.MHD_create_response_from_buffer(reply->bytes.count, reply->bytes.at,
                                                  MHD_RESPMEM_PERSISTENT));
    if (reply->type)
        lib.MHD_add_response_header(response, "Content-Type", reply->type);
    json_object_foreach(reply->headers, name, value)
        lib.MHD_add_response_header(response, name, json_string_value(value));
    enum MHD_Result result =
        lib.MHD_queue_response(rpc->connection, (unsigned)reply->status, response);
    lib.MHD_destroy_response(response);
    return result;
}

/* An answer before the body closes the connection, and a client that is still sending may not read
 * it. So a short body is taken first. In the middle of one, the library takes no answer. */
static enum MHD_Result advance(struct rpc *rpc, bool is_new, const char *data, size_t *size)
{
    if (is_new) {
        rpc_begin(rpc);
        bool is_long = strtod(field_text(rpc->headers, "content-length"), NULL) > DRAINED_MAX;
        return rpc->failure.code && is_long ? answer(rpc) : MHD_YES;
    }
    if (!*size)
        return answer(rpc);
    rpc->drained += rpc->failure.code ? *size : 0;
    rpc_receive(rpc, data, *size);
    *size = 0;
    return rpc->drained > DRAINED_MAX ? MHD_NO : MHD_YES;
}

static enum MHD_Result on_request(void *server, struct MHD_Connection *connection, const char *path,
                                  const char *method, const char *version, const char *data,
                                  size_t *size, void **context)
{
    bool is_new = !*context;
    struct rpc *rpc = *context = *context ?: rpc_new(server, connection);
    (void)version;
    rpc->path = path;
    rpc->method = method;
    set_patience(connection, 0);
    enum MHD_Result result = advance(rpc, is_new, data, size);
    set_patience(connection, rpc->is_let_in ? IDLE_SECONDS : STRANGER_SECONDS);
    return result;
}

static void on_request_end(void *unused, struct MHD_Connection *connection, void **context,
                           enum MHD_RequestTerminationCode reason)
{
    (void)unused, (void)connection, (void)reason;
    if (*context)
        rpc_free(*context);
    *context = NULL;
}

static void free_addresses(struct addrinfo **list)
{
    if (*list)
        freeaddrinfo(*list);
}

static bool is_loopback(const struct sockaddr *address)
{
    const struct sockaddr_in *four = (const struct sockaddr_in *)address;
    const struct sockaddr_in6 *six = (const struct sockaddr_in6 *)address;
    return address->sa_family == AF_INET ? ntohl(four->sin_addr.s_addr) >> 24 == IN_LOOPBACKNET
                                         : IN6_IS_ADDR_LOOPBACK(&six->sin6_addr);
}

static int resolve(const char *text, struct endpoint *endpoint, struct addrinfo **found)
{
    const char *port = strrchr(text, ':');
    bool picks = port && strcmp(port, ":0") == 0;
    if (!endpoint_parse(text, picks ? (size_t)(port - text) : strlen(text), endpoint) ||
        picks == (endpoint->port != 0))
        return fail(-EINVAL, "write it as HOST:PORT");
    int result = getaddrinfo(endpoint->host, SHORT_TEXT("%u", endpoint->port),
                             &(struct addrinfo){.ai_socktype = SOCK_STREAM}, found);
    return result ? fail(-EINVAL, "%s", gai_strerror(result)) : 0;
}

static int listen_at(const struct http_settings *settings, struct endpoint *endpoint)
{
    scoped(free_addresses) struct addrinfo *found = NULL;
    struct sockaddr_in6 bound = {0}; /* both families have the port in one place */
    TRY(resolve(settings->address, endpoint, &found));
    if (!settings->certificate && !is_loopback(found->ai_addr))
        return fail(-EINVAL, "off loopback a server needs TLS; give --tls-cert and --tls-key");
    auto_fd int fd = socket(found->ai_family, SOCK_STREAM | SOCK_CLOEXEC, 0);
    if (fd < 0 || setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &(int){1}, sizeof(int)) < 0 ||
        bind(fd, found->ai_addr, found->ai_addrlen) < 0 || listen(fd, SOMAXCONN) < 0 ||
        getsockname(fd, (struct sockaddr *)&bound, &(socklen_t){sizeof bound}) < 0)
        return fail_errno("bind");
    endpoint->port = ntohs(bound.sin6_port);
    return take_fd(&fd);
}

static int read_certificate(struct http *http, const struct http_settings *settings)
{
    if (!settings->certificate != !settings->key)
        return fail(-EINVAL, "TLS needs both --tls-cert and --tls-key");
    if (!settings->certificate)
        return 0;
    TRY(read_file(AT_FDCWD, settings->certificate, &http->certificate));
    return read_file(AT_FDCWD, settings->key, &http->key);
}

int http_start(struct http *http, struct server *server, const struct http_settings *settings)
{
    struct endpoint endpoint;
    TRY(libraries_load());
    TRY(read_certificate(http, settings));
    int listener = listen_at(settings, &endpoint);
    if (listener < 0)
        return fail_context(listener, "cannot listen at %.300s", settings->address);
    bool has_tls = settings->certificate;
    struct MHD_OptionItem tls[] = {
        {MHD_OPTION_HTTPS_MEM_CERT, 0, http->certificate.at},
        {MHD_OPTION_HTTPS_MEM_KEY, 0, http->key.at},
        {MHD_OPTION_HTTPS_PRIORITIES, 0, "NORMAL:-VERS-TLS1.0:-VERS-TLS1.1"},
        {MHD_OPTION_END, 0, NULL}};
    http->daemon = lib.MHD_start_daemon(
        MHD_USE_THREAD_PER_CONNECTION | MHD_USE_POLL_INTERNAL_THREAD | MHD_USE_ITC |
            (has_tls ? MHD_USE_TLS : 0),
        0, NULL, NULL, on_request, server, MHD_OPTION_LISTEN_SOCKET, listener,
        MHD_OPTION_NOTIFY_COMPLETED, on_request_end, NULL, MHD_OPTION_CONNECTION_LIMIT,
        (unsigned)CONNECTIONS_MAX, MHD_OPTION_CONNECTION_MEMORY_LIMIT, (size_t)CONNECTION_MEMORY,
        MHD_OPTION_CONNECTION_TIMEOUT, (unsigned)STRANGER_SECONDS, MHD_OPTION_ARRAY,
        has_tls ? tls : tls + COUNT(tls) - 1, MHD_OPTION_END);
    if (!http->daemon)
        return fail(-EINVAL, has_tls ? "cannot use the certificate and its key; they must be in "
                                       "PEM, belong together, and need no password"
                                     : "cannot start the server");
    http->url = format_string("%s://%s", has_tls ? "https" : "http", ENDPOINT_TEXT(&endpoint));
    return 0;
}

void http_stop(struct http *http)
{
    if (http->daemon)
        lib.MHD_stop_daemon(http->daemon);
    vec_free(&http->certificate);
    vec_free(&http->key);
    free(http->url);
}
