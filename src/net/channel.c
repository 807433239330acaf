#include "net/channel.h"

#include <poll.h>
#include <pthread.h>
#include <sys/socket.h>

#include "base/io.h"
#include "net/authority.h"
#include "net/openssl.h"

static const string_list *trusted;
static SSL_CTX *as_client, *as_server;

void channel_trust(const string_list *paths)
{
    trusted = paths;
}

/* Many servers close without TLS's own farewell. HTTP's framing tells what was cut short. */
static SSL_CTX *new_context(void)
{
    SSL_CTX *context = must(ssl.SSL_CTX_new(ssl.TLS_method()));
    ssl.SSL_CTX_set_min_proto_version(context, TLS1_2_VERSION);
    ssl.SSL_CTX_set_options(context, SSL_OP_IGNORE_UNEXPECTED_EOF | SSL_OP_NO_RENEGOTIATION |
                                         SSL_OP_CIPHER_SERVER_PREFERENCE);
    ssl.SSL_CTX_set_mode(context,
                         SSL_MODE_ENABLE_PARTIAL_WRITE | SSL_MODE_ACCEPT_MOVING_WRITE_BUFFER);
    /* The fastest comes first. */
    ssl.SSL_CTX_set_ciphersuites(
        context, "TLS_AES_128_GCM_SHA256:TLS_AES_256_GCM_SHA384:TLS_CHACHA20_POLY1305_SHA256");
    ssl.SSL_CTX_set_read_ahead(context, true);
    return context;
}

static void prepare_client(void)
{
    struct stat status;
    as_client = new_context();
    ssl.SSL_CTX_set_verify(as_client, SSL_VERIFY_PEER, NULL);
    vec_each(path, trusted)
        if (stat(*path, &status) == 0)
            (S_ISDIR(status.st_mode) ? ssl.SSL_CTX_load_verify_dir
                                     : ssl.SSL_CTX_load_verify_file)(as_client, *path);
}

static void prepare_server(void)
{
    as_server = new_context();
}

static void begin_tls(struct channel *channel, SSL_CTX *context)
{
    channel->tls = must(ssl.SSL_new(context));
    ssl.SSL_set_fd(channel->tls, channel->fd);
    ssl.ERR_clear_error();
}

static bool expect_name(SSL *tls, const char *name)
{
    X509_VERIFY_PARAM *checks = ssl.SSL_get0_param(tls);
    return ssl.X509_VERIFY_PARAM_set1_ip_asc(checks, name) ||
           (ssl.X509_VERIFY_PARAM_set1_host(checks, name, 0) &&
            ssl.SSL_set_tlsext_host_name(tls, name));
}

int channel_connect(struct channel *channel, const char *name)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    TRY(openssl_load());
    pthread_once(&once, prepare_client);
    begin_tls(channel, as_client);
    if (expect_name(channel->tls, name) && ssl.SSL_connect(channel->tls) == 1)
        return 0;
    long verdict = ssl.SSL_get_verify_result(channel->tls);
    return verdict == X509_V_OK
               ? fail(-EPROTO, "no TLS with %s: %s", name, openssl_reason())
               : fail(-EPROTO,
                      "the certificate of %s is not trusted: %s. For a private authority, name "
                      "its file in SSL_CERT_FILE when you make the sandbox",
                      name, ssl.X509_verify_cert_error_string(verdict));
}

int channel_accept(struct channel *channel, const char *name)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, prepare_server);
    begin_tls(channel, as_server);
    TRY(authority_certify(channel->tls, name));
    return ssl.SSL_accept(channel->tls) == 1
               ? 0
               : fail(-EPROTO, "no TLS with the client: %s", openssl_reason());
}

static ssize_t await(struct channel *channel, short events)
{
    channel->awaited = (short)(channel->awaited | events);
    return -EAGAIN;
}

static ssize_t plain_result(struct channel *channel, ssize_t result, short events)
{
    return result >= 0       ? result
           : errno == EAGAIN ? await(channel, events)
                             : fail(-ECONNRESET, "the connection was lost");
}

static ssize_t tls_result(struct channel *channel, int result)
{
    if (result > 0)
        return result;
    int error = ssl.SSL_get_error(channel->tls, result);
    if (error == SSL_ERROR_WANT_READ || error == SSL_ERROR_WANT_WRITE)
        return await(channel, error == SSL_ERROR_WANT_READ ? POLLIN : POLLOUT);
    error_set(0, "%s", openssl_reason());
    ssl.ERR_clear_error();
    return error == SSL_ERROR_ZERO_RETURN ? 0 : -ECONNRESET;
}

ssize_t channel_read(struct channel *channel, void *data, size_t size)
{
    return channel->tls ? tls_result(channel, ssl.SSL_read(channel->tls, data, (int)size))
                        : plain_result(channel, recv(channel->fd, data, size, 0), POLLIN);
}

ssize_t channel_write(struct channel *channel, const void *data, size_t size)
{
    ssize_t put = channel->tls
                      ? tls_result(channel, ssl.SSL_write(channel->tls, data, (int)size))
                      : plain_result(channel, send(channel->fd, data, size, MSG_NOSIGNAL), POLLOUT);
    return put ? put : -ECONNRESET;
}

int channel_end(struct channel *channel)
{
    int result = channel->tls ? ssl.SSL_shutdown(channel->tls) : 0;
    if (result < 0 && tls_result(channel, result) == -EAGAIN)
        return -EAGAIN;
    shutdown(channel->fd, SHUT_WR);
    return 0;
}

void channel_free(struct channel *channel)
{
    if (channel->tls)
        ssl.SSL_free(channel->tls);
    channel->tls = NULL;
}
