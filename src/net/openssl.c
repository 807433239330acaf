#include "net/openssl.h"

#include <dlfcn.h>
#include <pthread.h>

#include "base/io.h"
#include "base/library.h"

#define FIND(name) is_loaded &= (ssl.name = dlsym(handle, #name)) != NULL;

struct openssl ssl;
static bool is_loaded;

static void load(void)
{
    void *handle = library_open("libssl.so.3");
    is_loaded = handle;
    if (handle) {
        OPENSSL_FUNCTIONS(FIND)
    }
}

int openssl_load(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, load);
    return is_loaded ? 0 : fail(-ELIBACC, "this needs OpenSSL 3 (the package libssl3)");
}

const char *openssl_reason(void)
{
    const char *reason = ssl.ERR_reason_error_string(ssl.ERR_peek_error());
    return reason ? reason : "the connection was lost or timed out";
}
