#include "fs/oci/libarchive.h"

#include <dlfcn.h>
#include <stdbool.h>

#include "base/error.h"
#include "base/library.h"

#define FIND(name) found &= (libarchive.name = dlsym(handle, #name)) != NULL;

struct libarchive libarchive;

int libarchive_load(void)
{
    void *handle = library_open("libarchive.so.13");
    bool found = handle;
    if (handle) {
        LIBARCHIVE_FUNCTIONS(FIND)
    }
    return found ? 0 : fail(-ELIBACC, "images need libarchive (the package libarchive13)");
}
