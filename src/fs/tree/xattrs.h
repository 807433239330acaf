/* The extended attributes that a checkpoint keeps. In a buffer each is its name, a NUL, a 32-bit
 * size and its value. */
#pragma once

#include "base/scope.h"

bool xattr_is_saved(const char *name);
void xattrs_add(buffer *xattrs, const char *key, const void *value, size_t size);
int xattrs_read(int dir, const char *name, buffer *xattrs);

struct xattr {
    const char *key, *value;
    uint32_t size;
};

/* Reads the one at `*at`, and moves that on. Returns false at the end. */
bool xattrs_next(const buffer *xattrs, size_t *at, struct xattr *xattr);

/* A path for calls that take no directory handle. */
#define ENTRY_PATH(dir, name)                                                                      \
    format_into((char[NAME_MAX + 32]){0}, NAME_MAX + 32, "/proc/self/fd/%d/%s", dir, name)
