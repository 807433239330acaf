/* OpenSSL, which is loaded only by what needs it: a server, an export of an image, or a proxy once
 * it has TLS to speak. Its macros work too, as in `ssl.SSL_CTX_set_mode(...)`, since each begins
 * with the name of a function. */
#pragma once

#include <openssl/err.h>
#include <openssl/hmac.h>
#include <openssl/pem.h>
#include <openssl/ssl.h>
#include <openssl/x509v3.h>

// clang-format off
#define OPENSSL_FUNCTIONS(each) \
    each(ASN1_INTEGER_set_uint64) each(BIO_ctrl) each(BIO_free) each(BIO_new) \
    each(BIO_new_mem_buf) each(BIO_s_mem) each(CRYPTO_memcmp) each(HMAC) each(SHA256) \
    each(ERR_clear_error) each(ERR_peek_error) \
    each(ERR_reason_error_string) each(EVP_PKEY_Q_keygen) each(EVP_PKEY_free) each(EVP_sha256) \
    each(PEM_read_bio_PrivateKey) each(PEM_read_bio_X509) each(PEM_write_bio_PrivateKey) \
    each(PEM_write_bio_X509) each(SSL_CTX_ctrl) each(SSL_CTX_load_verify_dir) \
    each(SSL_CTX_load_verify_file) each(SSL_CTX_new) each(SSL_CTX_set_ciphersuites) \
    each(SSL_CTX_set_options) each(SSL_CTX_set_verify) \
    each(SSL_accept) each(SSL_connect) each(SSL_ctrl) each(SSL_free) each(SSL_get0_param) \
    each(SSL_get_error) each(SSL_get_verify_result) each(SSL_new) each(SSL_read) each(SSL_set_fd) \
    each(SSL_shutdown) each(SSL_use_PrivateKey) each(SSL_use_certificate) each(SSL_write) \
    each(TLS_method) each(X509V3_EXT_nconf) each(X509V3_set_ctx) each(X509_EXTENSION_free) \
    each(X509_NAME_add_entry_by_txt) each(X509_VERIFY_PARAM_set1_host) \
    each(X509_VERIFY_PARAM_set1_ip_asc) each(X509_add_ext) each(X509_free) \
    each(X509_get_serialNumber) each(X509_get_subject_name) each(X509_getm_notAfter) \
    each(X509_getm_notBefore) each(X509_gmtime_adj) each(X509_new) each(X509_set_issuer_name) \
    each(X509_set_pubkey) each(X509_set_version) each(X509_sign) each(X509_verify_cert_error_string)
// clang-format on
#define OPENSSL_DECLARE(name) __typeof__(name) *name;

extern struct openssl {
    OPENSSL_FUNCTIONS(OPENSSL_DECLARE)
} ssl;

int openssl_load(void);
/* Why the last call of this thread failed. */
const char *openssl_reason(void);
