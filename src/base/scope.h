/* Scope-owned resources, allocation and growable arrays. Allocation failure aborts. */
#pragma once

#include <errno.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define COUNT(array) (sizeof(array) / sizeof((array)[0]))
#define scoped(function) __attribute__((cleanup(function)))
#define auto_fd scoped(close_fd)
#define auto_free scoped(free_pointer)

static inline void close_fd(int *fd)
{
    int saved = errno;
    if (*fd >= 0)
        close(*fd);
    *fd = -1;
    errno = saved;
}

static inline int take_fd(int *fd)
{
    int taken = *fd;
    *fd = -1;
    return taken;
}

static inline void free_pointer(void *pointer)
{
    free(*(void **)pointer);
}

static inline void *must(void *allocated)
{
    if (!allocated)
        abort();
    return allocated;
}

static inline void *allocate(size_t count, size_t size)
{
    return must(calloc(count ? count : 1, size));
}

static inline char *copy_string(const char *text)
{
    return must(strdup(text));
}

static inline void *copy_bytes(const void *data, size_t size)
{
    void *copy = must(malloc(size ? size : 1));
    return size ? memcpy(copy, data, size) : copy;
}

static inline void *vec_grow(void *items, size_t *capacity, size_t needed, size_t size)
{
    if (items && needed <= *capacity)
        return items;
    *capacity = needed > 2 * *capacity ? needed + 4 : 2 * *capacity + 4;
    return must(reallocarray(items, *capacity, size));
}

#define VEC(type)                                                                                  \
    struct {                                                                                       \
        type *at;                                                                                  \
        size_t count, capacity;                                                                    \
    }
#define vec_reserve(v, more)                                                                       \
    ((v)->at = vec_grow((v)->at, &(v)->capacity, (v)->count + (more), sizeof *(v)->at))
#define vec_push(v, ...) (vec_reserve(v, 1), (v)->at[(v)->count] = (__VA_ARGS__), (v)->count++)
#define vec_last(v) (&(v)->at[(v)->count - 1])
#define vec_insert(v, index, item)                                                                 \
    (vec_reserve(v, 1),                                                                            \
     memmove((v)->at + (index) + 1, (v)->at + (index),                                             \
             ((v)->count++ - (index)) * sizeof *(v)->at),                                          \
     (v)->at[index] = (item))
#define vec_remove(v, index)                                                                       \
    memmove((v)->at + (index), (v)->at + (index) + 1, (--(v)->count - (index)) * sizeof *(v)->at)
/* Makes `v` a copy, without freeing what it held. */
#define vec_assign(v, from)                                                                        \
    ((v)->at = copy_bytes((from)->at, (from)->count * sizeof *(v)->at),                            \
     (v)->capacity = (v)->count = (from)->count)
#define vec_free(v) (free((v)->at), (v)->at = NULL, (v)->count = (v)->capacity = 0)
#define vec_each(item, v)                                                                          \
    for (__typeof__(*(v)->at) *item = (v)->at; item && item < (v)->at + (v)->count; item++)
/* For a local VEC: its items are the first member. */
#define auto_vec auto_free

typedef VEC(char) buffer;
typedef VEC(char *) string_list;

static inline void buffer_add(buffer *to, const void *data, size_t size)
{
    vec_reserve(to, size + 1);
    if (size)
        memcpy(to->at + to->count, data, size);
    to->count += size;
    to->at[to->count] = 0;
}

static inline void buffer_add_string(buffer *to, const char *text)
{
    buffer_add(to, text, strlen(text) + 1);
}

static inline bool buffers_equal(const buffer *a, const buffer *b)
{
    return a->count == b->count && (!a->count || memcmp(a->at, b->at, a->count) == 0);
}

static inline int compare_strings(const void *a, const void *b)
{
    return strcmp(*(char *const *)a, *(char *const *)b);
}

static inline void string_list_sort(string_list *list)
{
    if (list->count)
        qsort(list->at, list->count, sizeof *list->at, compare_strings);
}

static inline bool string_list_has(const string_list *list, const char *text)
{
    vec_each(each, list)
        if (strcmp(*each, text) == 0)
            return true;
    return false;
}

static inline void string_list_free(string_list *list)
{
    vec_each(item, list)
        free(*item);
    vec_free(list);
}
#define auto_strings scoped(string_list_free)

typedef VEC(int) fd_list;

static inline void fd_list_close(fd_list *list)
{
    vec_each(fd, list)
        close_fd(fd);
    vec_free(list);
}
#define auto_fds scoped(fd_list_close)
