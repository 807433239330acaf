/* The input is an HTTP request, which gets the key and a token after its first line. The server has
 * one guest, whose sandbox does not exist, and room for no more. So a request is parsed and checked
 * in full, and fails only where it would reach a keeper. */
#include <arpa/inet.h>
#include <signal.h>

#include "base/host.h"
#include "base/io.h"
#include "fuzz.h"
#include "serve/access.h"
#include "serve/guests.h"
#include "serve/http.h"
#include "serve/stream.h"
#include "serve/tokens.h"

static struct server server;
static struct http http;

/* One block of OpenSSL's is lost in a run, however many requests that has. */
// NOLINTBEGIN(bugprone-reserved-identifier)
__attribute__((visibility("default"))) const char *__lsan_default_suppressions(void);
const char *__lsan_default_suppressions(void)
{
    return "leak:CRYPTO_zalloc";
}
// NOLINTEND(bugprone-reserved-identifier)

static void start(void)
{
    fuzz_scratch();
    signal(SIGPIPE, SIG_IGN);
    server = (struct server){.key = "key",
                             .store = copy_string(host.store),
                             .policy = json_pack("{s[sss] sf}", "allow", "*.example.org",
                                                 "[::1]:80", "example.com:22", "disk", 1e6),
                             .longest_life = 1000,
                             .requests = allowance_new(1e9),
                             .strangers = allowance_new(1e9),
                             .lock = PTHREAD_MUTEX_INITIALIZER};
    if (rules_of_policy(server.policy, &server.rules) < 0 || tokens_start(&server) < 0 ||
        http_start(&http, &server, &(struct http_settings){.address = "127.0.0.1:0"}) < 0)
        abort();
}

static int connect_to_server(void)
{
    struct sockaddr_in address = {AF_INET,
                                  htons((uint16_t)strtol(strrchr(http.url, ':') + 1, NULL, 10)),
                                  .sin_addr.s_addr = htonl(INADDR_LOOPBACK)};
    int fd = socket(AF_INET, SOCK_STREAM, 0);
    /* No port is held afterwards. */
    setsockopt(fd, SOL_SOCKET, SO_LINGER, &(struct linger){1, 0}, sizeof(struct linger));
    if (connect(fd, (struct sockaddr *)&address, sizeof address) < 0)
        abort();
    return fd;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    if (!http.url)
        start();
    json_auto_t *record = json_pack("{ss s{ss} s{} sb}", "nonce", "1", "metadata", "a", "b",
                                    "network", "hasImage", true);
    scoped(guest_release) struct guest *guest =
        guest_add(&server, handle_new(server.store, "box"), record);
    auto_free char *headers = format_string(
        "X-API-Key: key\r\nE2b-Sandbox-Id: box-1\r\nX-Access-Token: %s\r\n", guest->token);
    const uint8_t *newline = memchr(data, '\n', size);
    size_t first = newline ? (size_t)(newline - data) + 1 : size;
    auto_vec buffer request = {0};
    buffer_add(&request, data, first);
    buffer_add(&request, headers, strlen(headers));
    buffer_add(&request, data + first, size - first);
    auto_fd int fd = connect_to_server();
    stream_write(fd, request.at, request.count);
    shutdown(fd, SHUT_WR);
    for (char answer[4096]; read(fd, answer, sizeof answer) > 0;)
        ;
    guest_forget(guest);
    return 0;
}
