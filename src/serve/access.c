#include "serve/access.h"

#include "base/fields.h"
#include "base/io.h"
#include "net/base64.h"
#include "net/openssl.h"
#include "serve/guests.h"
#include "serve/tokens.h"

/* In a time that does not tell where they differ. */
static bool is_same_secret(const char *given, const char *right)
{
    return strlen(given) == strlen(right) && ssl.CRYPTO_memcmp(given, right, strlen(right)) == 0;
}

int access_check_key(const struct rpc *rpc)
{
    return is_same_secret(field_text(rpc->headers, "x-api-key"), rpc->server->key)
               ? 0
               : fail(-EKEYREJECTED, "the API key is missing or wrong");
}

static bool has_signed(const struct rpc *rpc, const char *token)
{
    const json_t *query = rpc->query;
    const char *expiry = field_text(query, "signature_expiration");
    auto_free char *text =
        format_string("%s:%s:%s:%s%s%s", field_text(query, "path"),
                      strcmp(rpc->method, "GET") == 0 ? "read" : "write",
                      field_text(query, "username"), token, *expiry ? ":" : "", expiry);
    unsigned char digest[SHA256_DIGEST_LENGTH];
    auto_vec buffer signature = {0};
    must(ssl.SHA256((const unsigned char *)text, strlen(text), digest));
    buffer_add(&signature, "v1_", 3);
    base64_encode(digest, sizeof digest, &signature);
    *strchrnul(signature.at, '=') = 0;
    return is_same_secret(field_text(query, "signature"), signature.at);
}

static int check_signature(const struct rpc *rpc, char **id)
{
    const char *expiry = field_text(rpc->query, "signature_expiration");
    scoped(guests_release) guest_list all = {0};
    guests_hold_all(rpc->server, &all);
    vec_each(guest, &all) {
        if (!has_signed(rpc, (*guest)->token))
            continue;
        if (*expiry && strtod(expiry, NULL) < wall_seconds())
            return fail(-EKEYREJECTED, "signature is already expired");
        *id = copy_string((*guest)->id);
        return 0;
    }
    return fail(-EKEYREJECTED, "the signature is wrong, or its sandbox has ended");
}

/* The code interpreter's SDK sends only the second header with some requests. */
int access_check_token(const struct rpc *rpc, char **id)
{
    const char *named = field_text(rpc->headers, "e2b-sandbox-id");
    char token[DIGEST_TEXT_SIZE];
    if (!*named && *field_text(rpc->query, "signature") && !strcmp(rpc->path, "/files"))
        return check_signature(rpc, id);
    token_of(rpc->server, named, token);
    if (!is_same_secret(field_text(rpc->headers, "x-access-token"), token) &&
        !is_same_secret(field_text(rpc->headers, "e2b-traffic-access-token"), token))
        return fail(-EKEYREJECTED, "the sandbox's access token is missing or wrong");
    *id = copy_string(named);
    return 0;
}

struct allowance allowance_new(double rate)
{
    return (struct allowance){PTHREAD_MUTEX_INITIALIZER, rate, rate, monotonic_ns()};
}

static bool take_one(struct allowance *allowance)
{
    auto_locked(&allowance->lock);
    int64_t now = monotonic_ns();
    double left = allowance->left + allowance->rate * (double)(now - allowance->filled_at) / 1e9;
    left = left < allowance->rate ? left : allowance->rate;
    allowance->filled_at = now;
    allowance->left = left - (left >= 1);
    return left >= 1;
}

int access_count(struct server *server, int result)
{
    struct allowance *allowance = result < 0 ? &server->strangers : &server->requests;
    return take_one(allowance) ? result
                               : fail(-EUSERS, "there are more than %.0f %srequests a second",
                                      allowance->rate, result < 0 ? "refused " : "");
}
