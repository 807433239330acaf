#include "serve/tokens.h"

#include <stdio.h>

#include "base/io.h"
#include "net/openssl.h"

static void sign(const char *key, const char *text, char to[DIGEST_TEXT_SIZE])
{
    unsigned char digest[SHA256_DIGEST_LENGTH];
    must(ssl.HMAC(ssl.EVP_sha256(), key, (int)strlen(key), (const unsigned char *)text,
                  strlen(text), digest, NULL));
    for (size_t i = 0; i < SHA256_DIGEST_LENGTH; i++)
        snprintf(to + 2 * i, 3, "%02x", digest[i]);
}

int tokens_start(struct server *server)
{
    TRY(openssl_load());
    auto_free char *policy = must(json_dumps(server->policy, JSON_SORT_KEYS));
    sign(server->key, policy, server->identity);
    server->identity[16] = 0;
    return 0;
}

void token_of(const struct server *server, const char *id, char token[DIGEST_TEXT_SIZE])
{
    auto_free char *text = format_string("token %s", id);
    sign(server->key, text, token);
}
