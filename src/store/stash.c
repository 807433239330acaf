#include "store/stash.h"

#include <sys/file.h>

#include "base/home.h"
#include "base/io.h"

#define PREFIX "stash-"

static struct stash *all;
static uint64_t total;
static bool sweep_due;

struct stash *stash_adopt(int dir)
{
    struct stash *stash = allocate(1, sizeof *stash);
    *stash = (struct stash){.references = 1, .dir = dir, .next = all};
    if (all)
        all->previous = stash;
    return all = stash;
}

int stash_create(int parent, struct stash **ret)
{
    /* A sweep can take the directory before it is locked. */
    for (int tries = 0; tries < 100; tries++) {
        char name[sizeof all->name] = PREFIX;
        struct stat status;
        random_hex(name + strlen(PREFIX), ID_LENGTH);
        auto_fd int dir = make_dir(parent, name);
        if (dir == -ENOENT)
            continue;
        TRY(dir);
        if (flock(dir, LOCK_SH) < 0 || fstatat(parent, name, &status, 0) < 0)
            continue;
        *ret = stash_adopt(take_fd(&dir));
        memcpy((*ret)->name, name, sizeof name);
        return 0;
    }
    return fail(-ENOENT, "the store's directory is gone");
}

struct stash *stash_hold(struct stash *stash)
{
    if (stash)
        stash->references++;
    return stash;
}

void stash_release(struct stash **link)
{
    struct stash *stash = *link;
    *link = NULL;
    if (!stash || --stash->references)
        return;
    *(stash->previous ? &stash->previous->next : &all) = stash->next;
    if (stash->next)
        stash->next->previous = stash->previous;
    total -= stash->bytes;
    sweep_due |= *stash->name != 0;
    close_fd(&stash->dir);
    free(stash);
}

void stash_add_bytes(struct stash *stash, uint64_t bytes)
{
    stash->bytes += bytes;
    total += bytes;
}

static uint64_t disk_used(int parent, const char *name)
{
    struct stat status;
    if (fstatat(parent, name, &status, AT_SYMLINK_NOFOLLOW) < 0)
        return 0;
    uint64_t bytes = (uint64_t)status.st_blocks * 512;
    auto_fd int dir = S_ISDIR(status.st_mode) ? open_dir(parent, name) : -1;
    auto_strings string_list names = {0};
    if (dir >= 0 && list_dir(dir, &names) == 0)
        vec_each(each, &names)
            bytes += disk_used(dir, *each);
    return bytes;
}

void stash_measure(struct stash *stash)
{
    if (!stash->measured)
        stash_add_bytes(stash, disk_used(stash->dir, ".") - stash->bytes);
    stash->measured = true;
}

uint64_t stash_total(void)
{
    return total;
}

void stash_close_others(const int *keep, size_t count)
{
    auto_vec VEC(int) fds = {0};
    for (size_t i = 0; i < count; i++)
        vec_push(&fds, keep[i]);
    for (const struct stash *stash = all; stash; stash = stash->next)
        vec_push(&fds, stash->dir);
    close_others(fds.at, fds.count);
}

bool stash_sweep_due(void)
{
    bool due = sweep_due;
    sweep_due = false;
    return due;
}

void stash_sweep(int parent)
{
    auto_fd int dir = open_dir(parent, ".");
    auto_strings string_list names = {0};
    if (dir < 0 || list_dir(dir, &names) < 0)
        return;
    vec_each(name, &names) {
        auto_fd int stash = strncmp(*name, PREFIX, strlen(PREFIX)) ? -1 : open_dir(dir, *name);
        if (stash >= 0 && flock(stash, LOCK_EX | LOCK_NB) == 0)
            remove_tree(dir, *name);
    }
}
