#include "store/stash.h"

#include <sys/file.h>

#include "base/home.h"
#include "base/index.h"
#include "base/io.h"
#include "store/digest.h"
#include "store/hash.h"
#include "store/packs.h"

#define PREFIX "stash-"

static struct stash *all;
static uint64_t total;
static bool sweep_due;
static struct index trusted; /* hashes of the names that this keeper made or checked */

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
    place_forget(&stash->place);
    sweep_due |= *stash->name != 0;
    close_fd(&stash->dir);
    string_list_free(&stash->hidden);
    free(stash);
}

void stash_add_bytes(struct stash *stash, uint64_t bytes)
{
    stash->bytes += bytes;
    total += bytes;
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

static uint64_t key_of(const char *name)
{
    return checksum(name, strlen(name), 0) | 1;
}

int stash_link_mark(const struct stash *stash, const char *name)
{
    if ((mknodat(stash->dir, HOLD_MARK, 0600, 0) < 0 && errno != EEXIST) ||
        (linkat(stash->dir, HOLD_MARK, depot.member, name, 0) < 0 && errno != EEXIST))
        return fail_errno("hold %s", stash->name);
    return 0;
}

/* A base is never swept, and has no room for a mark. */
int stash_add_hold(const struct stash *stash)
{
    const char *hold = SHORT_TEXT("%s" HOLD_SUFFIX, stash->name);
    index_put(&trusted, key_of(stash->name), true);
    if (strncmp(stash->name, PREFIX, strlen(PREFIX)) == 0)
        return stash_link_mark(stash, hold);
    return mknodat(depot.member, hold, 0600, 0) < 0 && errno != EEXIST
               ? fail_errno("hold %s", stash->name)
               : 0;
}

/* One that has no checksum yet was never made durable, and has not left the page cache. */
static int check(int dir, const char *name)
{
    auto_vec buffer sum = {0};
    struct digest digest = {0};
    TRY(read_file(depot.member, SHORT_TEXT("%s" HOLD_SUFFIX, name), &sum));
    if (sum.count)
        TRY(digest_dir(dir, &digest));
    if (sum.count &&
        (sum.count != sizeof digest.sum || memcmp(sum.at, &digest.sum, sum.count) != 0))
        return fail(-EBADMSG, "the store is damaged: the files in %s fail their check", name);
    index_put(&trusted, key_of(name), true);
    return 0;
}

int stash_open(const char *name, struct stash **ret)
{
    if (!*name || *name == '.' || strchr(name, '/') || strlen(name) >= sizeof all->name)
        return fail(-EBADMSG, "the store is damaged: a stash has a bad name");
    for (struct stash *stash = all; stash; stash = stash->next)
        if (strcmp(stash->name, name) == 0)
            return *ret = stash_hold(stash), 0;
    auto_fd int dir = open_dir(depot.family, name);
    TRY(dir);
    if (flock(dir, LOCK_SH) < 0)
        return fail_errno("lock %s", name);
    if (!index_get(&trusted, key_of(name)))
        TRY(check(dir, name));
    *ret = stash_adopt(take_fd(&dir));
    memcpy((*ret)->name, name, strlen(name) + 1);
    return 0;
}

int stash_keep_holds(const string_list *names)
{
    auto_strings string_list holds = {0};
    TRY(list_dir(depot.member, &holds));
    vec_each(hold, &holds) {
        const char *name = SHORT_TEXT("%.*s", (int)strcspn(*hold, "."), *hold);
        if (strncmp(*hold, PREFIX, strlen(PREFIX)) == 0 &&
            !(names->count &&
              bsearch(&name, names->at, names->count, sizeof name, compare_strings)))
            sweep_due |= unlinkat(depot.member, *hold, 0) == 0;
    }
    return 0;
}

static void visit(struct codec *codec, void **object)
{
    struct stash *stash = *object;
    char *name = stash ? stash->name : NULL;
    uint64_t bytes = stash ? stash->bytes : 0;
    codec_string(codec, &name);
    codec_field(codec, bytes);
    if (stash) {
        codec_try(codec, stash_add_hold(stash));
        return;
    }
    if (codec_require(codec, name) && codec_try(codec, stash_open(name, &stash)) && stash &&
        !stash->bytes)
        stash_add_bytes(stash, bytes);
    *object = stash;
    free(name);
}

static void hold_object(void *stash)
{
    stash_hold(stash);
}

static void drop_object(const struct object_type *type, void *object)
{
    (void)type;
    stash_release(&(struct stash *){object});
}

static uint64_t *place_of(void *stash)
{
    return &((struct stash *)stash)->place;
}

const struct object_type stash_type = {RECORD_STASH, visit, hold_object, drop_object, place_of};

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
        struct stat mark;
        if (stash >= 0 && (fstatat(stash, HOLD_MARK, &mark, 0) < 0 || mark.st_nlink == 1) &&
            flock(stash, LOCK_EX | LOCK_NB) == 0)
            remove_tree(dir, *name);
    }
}
