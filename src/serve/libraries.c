#include "serve/libraries.h"

#include <dlfcn.h>

#include "base/io.h"
#include "base/library.h"

#define FIND(name) is_loaded = is_loaded && (lib.name = dlsym(handle, #name));

struct served_libraries lib;

int libraries_load(void)
{
    void *handle = library_open("libmicrohttpd.so.12");
    bool is_loaded = handle;
    HTTP_FUNCTIONS(FIND)
    is_loaded = is_loaded && (handle = library_open("libz.so.1"));
    ZLIB_FUNCTIONS(FIND)
    return is_loaded ? 0
                     : fail(-ELIBACC, "a server needs libmicrohttpd and zlib (the packages "
                                      "libmicrohttpd12 and zlib1g)");
}
