/* A layout is a process's mappings, each of which is called an area. It is immutable, and is
 * shared for as long as /proc/PID/maps has the same text. So most checkpoints neither parse nor
 * store one, and a rewind between equal layouts is a comparison of pointers. */
#pragma once

#include <sys/stat.h>

#include "proc/ptrace/plan.h"
#include "store/pages.h"

struct file_stamp {
    int64_t size, seconds, nanoseconds;
};

struct area {
    remote_address start, end;
    uint64_t offset;
    int protection;
    bool shared;
    bool may_write; /* a shared one whose file was open for writing */
    enum {
        AREA_ANONYMOUS,
        AREA_STACK,
        AREA_FILE,
        AREA_NAMELESS, /* of a file with no name; it comes back with the descriptors */
        AREA_SYSV,
        AREA_AIO,
        AREA_KERNEL,
        AREA_UNSAVABLE,
    } kind;
    unsigned advice; /* see advice.h */
    dev_t device;    /* of a live one */
    ino_t inode;
    struct file_stamp stamp; /* of its file, when it was first seen */
    const char *path;
};

struct layout {
    unsigned references;
    struct store *store; /* once it has a place */
    uint64_t place;
    VEC(struct area) areas; /* in order, without the stub */
    remote_address vdso;
    enum {
        ADVICE_KNOWN,
        ADVICE_GUESSED, /* new areas may have flags from mmap, which only help them to merge */
        ADVICE_STALE,
    } advice;
    bool has_stub, has_nameless, has_sysv, has_aio;
    buffer text;
    char *strings;
};

/* Brings `*layout`, which may be NULL, up to date from an open /proc/PID/maps. With
 * `was_advised` it is a new one whatever that says. */
int layout_read(int proc_dir, int maps, bool was_advised, struct layout **layout);
struct layout *layout_hold(struct layout *layout);
void layout_drop(struct layout *layout);
/* The area that starts there, or NULL. */
const struct area *layout_find(const struct layout *layout, remote_address start);
struct file_stamp file_stamp_of(const struct stat *status);
struct file_stamp file_stamp_at(int dir, const char *path);
extern const struct object_type layout_type;
int layout_check_savable(const struct layout *layout);

/* Whether a process can have a mapping there. */
static inline bool range_is_usable(remote_address start, remote_address end)
{
    return start < end && end <= USER_SPACE_END && (start | end) % PAGE_BYTES == 0 &&
           (end <= STUB_START || start >= STUB_END);
}

static inline bool area_is_anonymous(const struct area *area)
{
    return area->kind == AREA_ANONYMOUS || area->kind == AREA_STACK;
}

/* Whether it is mapped by the code that makes what lies behind it. */
static inline bool area_comes_with_object(const struct area *area)
{
    return area->kind == AREA_NAMELESS || area->kind == AREA_SYSV || area->kind == AREA_AIO;
}

/* Whether a rewind may map some of its areas anew, although nothing has changed. */
static inline bool layout_has_objects(const struct layout *layout)
{
    return layout->has_nameless || layout->has_sysv;
}

/* Whether both are of one file, and the second follows the first. */
static inline bool area_continues(const struct area *first, const struct area *second)
{
    return first->inode && first->inode == second->inode && first->end == second->start &&
           !first->shared && !second->shared;
}

/* Whether the area can have pages of its own. */
static inline bool area_is_private(const struct area *area)
{
    return !area->shared && area->kind != AREA_KERNEL;
}

/* Plans mapping an area at an address, with the given protection. */
void area_plan_map(struct plan *plan, const struct area *area, remote_address at, int protection);
/* Plans the calls that turn `from` into `to`, and clears from `pages` what they discard. */
int layout_plan_change(struct plan *plan, const struct layout *from, const struct layout *to,
                       struct pages **pages);
