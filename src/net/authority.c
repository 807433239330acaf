#include "net/authority.h"

#include <arpa/inet.h>
#include <pthread.h>
#include <sys/random.h>

#include "base/io.h"
#include "net/openssl.h"

#define AUTHORITY_FILE "authority.pem"
#define DAY (24L * 3600)
#define LIFETIME (20L * 365 * DAY)

struct identity {
    char *name;
    EVP_PKEY *key;
    X509 *certificate;
};

static struct identity authority;
static VEC(struct identity) issued; /* one for each host of a secret, at most */
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

static void free_bio(BIO **bio)
{
    ssl.BIO_free(*bio);
}

static void identity_free(struct identity *identity)
{
    ssl.EVP_PKEY_free(identity->key);
    ssl.X509_free(identity->certificate);
}

static bool extend(X509 *certificate, X509 *issuer, const char *name, const char *value)
{
    X509V3_CTX context = {0};
    ssl.X509V3_set_ctx(&context, issuer, certificate, NULL, NULL, 0);
    X509_EXTENSION *extension = ssl.X509V3_EXT_nconf(NULL, &context, name, value);
    bool is_added = extension && ssl.X509_add_ext(certificate, extension, -1);
    ssl.X509_EXTENSION_free(extension);
    return is_added;
}

/* Strict verifiers, such as Python's from 3.13, want the key identifiers and the key usage. */
static bool add_extensions(X509 *own, X509 *issuer, const char *name)
{
    if (!extend(own, issuer, "subjectKeyIdentifier", "hash"))
        return false;
    if (!name)
        return extend(own, issuer, "basicConstraints", "critical,CA:TRUE,pathlen:0") &&
               extend(own, issuer, "keyUsage", "critical,keyCertSign");
    bool is_address = strchr(name, ':') || inet_pton(AF_INET, name, &(struct in_addr){0}) == 1;
    bool is_local = strcmp(name, "localhost") == 0 || strcmp(name, "127.0.0.1") == 0;
    auto_free char *names = is_local ? copy_string("DNS:localhost,IP:127.0.0.1")
                                     : format_string("%s:%s", is_address ? "IP" : "DNS", name);
    return extend(own, issuer, "authorityKeyIdentifier", "keyid") &&
           extend(own, issuer, "keyUsage", "critical,digitalSignature") &&
           extend(own, issuer, "extendedKeyUsage", "serverAuth") &&
           extend(own, issuer, "subjectAltName", names);
}

/* Without a name, it is an authority that signs itself. */
static int issue(const char *name, struct identity *made)
{
    const struct identity *issuer = name ? &authority : made;
    uint64_t serial = 0;
    X509 *own = made->certificate = must(ssl.X509_new());
    made->key = ssl.EVP_PKEY_Q_keygen(NULL, NULL, "EC", "P-256");
    bool is_made =
        made->key && getrandom(&serial, sizeof serial, 0) == sizeof serial &&
        ssl.X509_set_version(own, X509_VERSION_3) &&
        ssl.ASN1_INTEGER_set_uint64(ssl.X509_get_serialNumber(own), serial | 1) &&
        ssl.X509_gmtime_adj(ssl.X509_getm_notBefore(own), -2 * DAY) &&
        ssl.X509_gmtime_adj(ssl.X509_getm_notAfter(own), LIFETIME) &&
        ssl.X509_NAME_add_entry_by_txt(
            ssl.X509_get_subject_name(own), "CN", MBSTRING_ASC,
            (const uint8_t *)SHORT_TEXT("deltabox %s %lx", name ? "proxy" : "CA", serial), -1, -1,
            0) &&
        ssl.X509_set_issuer_name(own, ssl.X509_get_subject_name(issuer->certificate)) &&
        ssl.X509_set_pubkey(own, made->key) && add_extensions(own, issuer->certificate, name) &&
        ssl.X509_sign(own, issuer->key, ssl.EVP_sha256());
    return is_made ? 0 : fail(-EIO, "cannot make a certificate: %s", openssl_reason());
}

static int to_pem(const struct identity *identity, bool with_key, buffer *text)
{
    scoped(free_bio) BIO *bio = must(ssl.BIO_new(ssl.BIO_s_mem()));
    char *data;
    if ((with_key &&
         !ssl.PEM_write_bio_PrivateKey(bio, identity->key, NULL, NULL, 0, NULL, NULL)) ||
        !ssl.PEM_write_bio_X509(bio, identity->certificate))
        return fail(-EIO, "cannot write a certificate: %s", openssl_reason());
    long size = ssl.BIO_get_mem_data(bio, &data);
    buffer_add(text, data, (size_t)size);
    return 0;
}

/* Of proxies that start together, the first to link its file wins. */
static int create(int store)
{
    scoped(identity_free) struct identity made = {0};
    auto_vec buffer text = {0};
    const char *draft = SHORT_TEXT(AUTHORITY_FILE ".%d", getpid());
    TRY(issue(NULL, &made));
    TRY(to_pem(&made, true, &text));
    auto_fd int fd = open_at(store, draft, O_WRONLY | O_CREAT | O_TRUNC);
    TRY(fd);
    int result = write_all(fd, text.at, text.count);
    if (result == 0 &&
        (fsync(fd) < 0 || (linkat(store, draft, store, AUTHORITY_FILE, 0) < 0 && errno != EEXIST)))
        result = fail_errno("write " AUTHORITY_FILE);
    unlinkat(store, draft, 0);
    return result;
}

int authority_open(const char *store, buffer *certificate)
{
    auto_vec buffer text = {0};
    auto_fd int dir = open_dir(AT_FDCWD, store);
    TRY(dir);
    TRY(openssl_load());
    if (faccessat(dir, AUTHORITY_FILE, F_OK, 0) < 0)
        TRY(create(dir));
    TRY(read_file(dir, AUTHORITY_FILE, &text));
    scoped(free_bio) BIO *bio = must(ssl.BIO_new_mem_buf(text.at, (int)text.count));
    if (!(authority.key = ssl.PEM_read_bio_PrivateKey(bio, NULL, NULL, "")) ||
        !(authority.certificate = ssl.PEM_read_bio_X509(bio, NULL, NULL, "")))
        return fail(-EBADMSG, "%s/" AUTHORITY_FILE " is damaged; remove it to get a new one",
                    store);
    return to_pem(&authority, false, certificate);
}

static int find_or_issue(const char *name, struct identity *found)
{
    vec_each(each, &issued)
        if (strcmp(each->name, name) == 0)
            return *found = *each, 0;
    int result = issue(name, found);
    if (result < 0)
        return identity_free(found), result;
    found->name = copy_string(name);
    vec_push(&issued, *found);
    return 0;
}

int authority_certify(SSL *connection, const char *name)
{
    struct identity identity = {0};
    pthread_mutex_lock(&lock);
    int result = find_or_issue(name, &identity);
    pthread_mutex_unlock(&lock);
    TRY(result);
    return ssl.SSL_use_certificate(connection, identity.certificate) == 1 &&
                   ssl.SSL_use_PrivateKey(connection, identity.key) == 1
               ? 0
               : fail(-EIO, "cannot use a certificate: %s", openssl_reason());
}
