#include "store/blob_dir.h"

#include <sys/file.h>

#include "base/home.h"
#include "base/index.h"
#include "base/io.h"
#include "store/digest.h"
#include "store/hash.h"
#include "store/store.h"

/* Stores of every format have this name on disk. */
#define PREFIX "stash-"

struct blob_dir *blob_dir_adopt(struct store *store, int dir)
{
    struct blob_dir *blob_dir = allocate(1, sizeof *blob_dir);
    *blob_dir = (struct blob_dir){.references = 1, .store = store, .dir = dir};
    if (!store)
        return blob_dir;
    blob_dir->next = store->blob_dirs.first;
    if (blob_dir->next)
        blob_dir->next->previous = blob_dir;
    return store->blob_dirs.first = blob_dir;
}

static int create(struct store *store, int parent, struct blob_dir **ret)
{
    /* A sweep can take the directory before it is locked. */
    for (int tries = 0; tries < 100; tries++) {
        char name[sizeof(*ret)->name] = PREFIX;
        struct stat status;
        random_hex(name + strlen(PREFIX), ID_LENGTH);
        auto_fd int dir = make_dir(parent, name);
        if (dir == -ENOENT)
            continue;
        TRY(dir);
        if (flock(dir, LOCK_SH) < 0 || fstatat(parent, name, &status, 0) < 0)
            continue;
        *ret = blob_dir_adopt(store, take_fd(&dir));
        memcpy((*ret)->name, name, sizeof name);
        return 0;
    }
    return fail(-ENOENT, "the store's directory is gone");
}

int blob_dir_create(struct store *store, struct blob_dir **ret)
{
    return create(store, store->volumes_dir, ret);
}

int blob_dir_create_scratch(int parent, struct blob_dir **ret)
{
    return create(NULL, parent, ret);
}

struct blob_dir *blob_dir_hold(struct blob_dir *blob_dir)
{
    if (blob_dir)
        blob_dir->references++;
    return blob_dir;
}

static void leave_store(struct blob_dir *blob_dir)
{
    struct blob_dirs *all = &blob_dir->store->blob_dirs;
    *(blob_dir->previous ? &blob_dir->previous->next : &all->first) = blob_dir->next;
    if (blob_dir->next)
        blob_dir->next->previous = blob_dir->previous;
    all->bytes -= blob_dir->bytes;
    all->sweep_due |= *blob_dir->name != 0;
    place_forget(blob_dir->store, &blob_dir->place);
}

void blob_dir_release(struct blob_dir **link)
{
    struct blob_dir *blob_dir = *link;
    *link = NULL;
    if (!blob_dir || --blob_dir->references)
        return;
    if (blob_dir->store)
        leave_store(blob_dir);
    close_fd(&blob_dir->dir);
    string_list_free(&blob_dir->hidden);
    free(blob_dir);
}

void blob_dir_add_bytes(struct blob_dir *blob_dir, uint64_t bytes)
{
    blob_dir->bytes += bytes;
    if (blob_dir->store)
        blob_dir->store->blob_dirs.bytes += bytes;
}

void blob_dir_measure(struct blob_dir *blob_dir)
{
    if (!blob_dir->measured)
        blob_dir_add_bytes(blob_dir, disk_used(blob_dir->dir, ".") - blob_dir->bytes);
    blob_dir->measured = true;
}

uint64_t blob_dir_total(const struct store *store)
{
    return store->blob_dirs.bytes;
}

void blob_dirs_list_fds(const struct store *store, fd_list *fds)
{
    for (const struct blob_dir *blob_dir = store->blob_dirs.first; blob_dir;
         blob_dir = blob_dir->next)
        vec_push(fds, blob_dir->dir);
}

static uint64_t key_of(const char *name)
{
    return checksum(name, strlen(name), 0) | 1;
}

int blob_dir_link_mark(const struct blob_dir *blob_dir, const char *name)
{
    if ((mknodat(blob_dir->dir, HOLD_MARK, 0600, 0) < 0 && errno != EEXIST) ||
        (linkat(blob_dir->dir, HOLD_MARK, blob_dir->store->sandbox_dir, name, 0) < 0 &&
         errno != EEXIST))
        return fail_errno("hold %s", blob_dir->name);
    return 0;
}

/* A base is never swept, and has no room for a mark. */
int blob_dir_add_hold(const struct blob_dir *blob_dir)
{
    const char *hold = SHORT_TEXT("%s" HOLD_SUFFIX, blob_dir->name);
    index_put(&blob_dir->store->blob_dirs.trusted, key_of(blob_dir->name), true);
    if (strncmp(blob_dir->name, PREFIX, strlen(PREFIX)) == 0)
        return blob_dir_link_mark(blob_dir, hold);
    return mknodat(blob_dir->store->sandbox_dir, hold, 0600, 0) < 0 && errno != EEXIST
               ? fail_errno("hold %s", blob_dir->name)
               : 0;
}

/* One that has no checksum yet was never made durable, and has not left the page cache. */
static int check(struct store *store, int dir, const char *name)
{
    auto_vec buffer sum = {0};
    struct digest digest = {0};
    TRY(read_file(store->sandbox_dir, SHORT_TEXT("%s" HOLD_SUFFIX, name), &sum));
    if (sum.count)
        TRY(digest_dir(dir, &digest));
    if (sum.count &&
        (sum.count != sizeof digest.sum || memcmp(sum.at, &digest.sum, sum.count) != 0))
        return fail(-EBADMSG, "the store is damaged: the files in %s fail their check", name);
    index_put(&store->blob_dirs.trusted, key_of(name), true);
    return 0;
}

int blob_dir_find(int volumes_dir, const char *name)
{
    return open_at(volumes_dir, name, O_RDONLY | O_DIRECTORY);
}

int blob_dir_open(struct store *store, const char *name, struct blob_dir **ret)
{
    if (!*name || *name == '.' || strchr(name, '/') || strlen(name) >= sizeof(*ret)->name)
        return fail(-EBADMSG, "the store is damaged: a stash has a bad name");
    for (struct blob_dir *blob_dir = store->blob_dirs.first; blob_dir; blob_dir = blob_dir->next)
        if (strcmp(blob_dir->name, name) == 0)
            return *ret = blob_dir_hold(blob_dir), 0;
    auto_fd int dir = blob_dir_find(store->volumes_dir, name);
    TRY(dir);
    if (flock(dir, LOCK_SH) < 0)
        return fail_errno("lock %s", name);
    if (!index_get(&store->blob_dirs.trusted, key_of(name)))
        TRY(check(store, dir, name));
    *ret = blob_dir_adopt(store, take_fd(&dir));
    memcpy((*ret)->name, name, strlen(name) + 1);
    return 0;
}

int blob_dir_keep_holds(int sandbox_dir, const string_list *names)
{
    auto_strings string_list holds = {0};
    int removed = 0;
    TRY(list_dir(sandbox_dir, &holds));
    vec_each(hold, &holds) {
        const char *name = SHORT_TEXT("%.*s", (int)strcspn(*hold, "."), *hold);
        if (strncmp(*hold, PREFIX, strlen(PREFIX)) == 0 &&
            !(names->count &&
              bsearch(&name, names->at, names->count, sizeof name, compare_strings)))
            removed += unlinkat(sandbox_dir, *hold, 0) == 0;
    }
    return removed;
}

static void visit(struct codec *codec, void **object)
{
    struct blob_dir *blob_dir = *object;
    char *name = blob_dir ? blob_dir->name : NULL;
    uint64_t bytes = blob_dir ? blob_dir->bytes : 0;
    codec_string(codec, &name);
    codec_field(codec, bytes);
    if (blob_dir) {
        codec_try(codec, blob_dir_add_hold(blob_dir));
        return;
    }
    if (codec_require(codec, name) &&
        codec_try(codec, blob_dir_open(codec->store, name, &blob_dir)) && blob_dir &&
        !blob_dir->bytes)
        blob_dir_add_bytes(blob_dir, bytes);
    *object = blob_dir;
    free(name);
}

static void hold_object(struct store *store, void *blob_dir)
{
    (void)store;
    blob_dir_hold(blob_dir);
}

static void drop_object(struct store *store, const struct object_type *type, void *object)
{
    (void)store, (void)type;
    blob_dir_release(&(struct blob_dir *){object});
}

static uint64_t *place_of(struct store *store, void *blob_dir)
{
    (void)store;
    return &((struct blob_dir *)blob_dir)->place;
}

const struct object_type blob_dir_type = {RECORD_BLOB_DIR, visit, hold_object, drop_object,
                                          place_of};

bool blob_dir_sweep_due(struct store *store)
{
    bool due = store->blob_dirs.sweep_due;
    store->blob_dirs.sweep_due = false;
    return due;
}

bool blob_dir_sweep(int parent)
{
    auto_fd int dir = open_dir(parent, ".");
    auto_strings string_list names = {0};
    if (dir < 0 || list_dir(dir, &names) < 0)
        return false;
    bool has_deleted = false;
    vec_each(name, &names) {
        auto_fd int blob_dir = strncmp(*name, PREFIX, strlen(PREFIX)) ? -1 : open_dir(dir, *name);
        struct stat mark;
        if (blob_dir >= 0 && (fstatat(blob_dir, HOLD_MARK, &mark, 0) < 0 || mark.st_nlink == 1) &&
            flock(blob_dir, LOCK_EX | LOCK_NB) == 0)
            has_deleted |= remove_tree(dir, *name) == 0;
    }
    return has_deleted;
}
