#include "fs/volume/stamps.h"

#include <linux/magic.h>
#include <signal.h>
#include <sys/vfs.h>
#include <time.h>

#include "base/host.h"
#include "base/io.h"
#include "fs/tree/versions.h"
#include "store/hash.h"

struct finder {
    struct drift *drift;
    const struct walk *source;
    struct blob_dir *copy;
    struct index known;
    struct index relinked; /* the inodes with several names of which one is to be copied */
    bool has_kept_links;   /* some name of such an inode has been found unchanged */
    struct timespec began;
    dev_t device;
    buffer path;
};

/* One directory. */
struct level {
    struct finder *finder;
    int copy; /* negative if the copy has none here */
    uint64_t seed;
    int depth;
    struct node *changes; /* only its children count */
};

/* On tmpfs, a store into a mapped page that was read first sets no time. Over a network or FUSE,
 * the times are another's. */
bool stamps_work_in(int dir)
{
    struct statfs system;
    struct stat status;
    return fstatfs(dir, &system) == 0 && fstat(dir, &status) == 0 &&
           (host.privileged || status.st_uid == 0) &&
           (system.f_type == EXT4_SUPER_MAGIC || system.f_type == XFS_SUPER_MAGIC ||
            system.f_type == BTRFS_SUPER_MAGIC);
}

static uint64_t hash_status(const struct stat *status, uint64_t seed)
{
    uint64_t facts[] = {status->st_dev,
                        status->st_ino,
                        status->st_mode,
                        status->st_nlink,
                        status->st_uid,
                        status->st_gid,
                        (uint64_t)status->st_size,
                        (uint64_t)status->st_mtim.tv_sec,
                        (uint64_t)status->st_mtim.tv_nsec,
                        (uint64_t)status->st_ctim.tv_sec,
                        (uint64_t)status->st_ctim.tv_nsec};
    return checksum(facts, sizeof facts, seed) | 1;
}

/* A time without a fraction may be from a filesystem that keeps only seconds. */
static bool is_past(struct timespec time, struct timespec now)
{
    return time.tv_sec < now.tv_sec ||
           (time.tv_sec == now.tv_sec && time.tv_nsec && time.tv_nsec < now.tv_nsec);
}

static bool has_no_writer(int dir, const char *name)
{
    auto_fd int fd = open_at(dir, name, O_RDONLY | O_NOFOLLOW | O_NONBLOCK);
    return fd >= 0 && fcntl(fd, F_SETLEASE, F_RDLCK) == 0;
}

/* Notes the entry's stamp if it can have one, and returns whether that was known. */
static bool stamp(const struct level *level, int dir, const char *name, const struct stat *status)
{
    struct finder *finder = level->finder;
    struct drift *drift = finder->drift;
    uint64_t value = hash_status(status, checksum(name, strlen(name), level->seed));
    bool is_known = level->copy >= 0 && index_get(&finder->known, value);
    if (is_known || (status->st_dev == finder->device && is_past(status->st_ctim, finder->began) &&
                     (!S_ISREG(status->st_mode) || has_no_writer(dir, name)))) {
        vec_push(&drift->stamps, value);
        drift->has_new_stamps |= !is_known;
    }
    drift->names++;
    drift->bytes += (uint64_t)status->st_blocks * 512;
    drift->cost += entry_cost(status->st_size);
    return is_known;
}

static bool is_left_out(const struct finder *finder, const struct stat *status)
{
    return walk_skips(finder->source, status) ||
           path_below_any(finder->path.at, &finder->source->base->hidden);
}

/* Returns the length to go back to. */
static size_t enter(buffer *path, const char *name)
{
    size_t length = path->count;
    buffer_add(path, "/", 1);
    buffer_add(path, name, strlen(name));
    return length;
}

static void leave(buffer *path, size_t length)
{
    path->at[path->count = length] = 0;
}

/* Returns 0 for what is not there or is left out, and else 1. */
static int examine(const struct finder *finder, int dir, const char *name, struct stat *status)
{
    if (fstatat(dir, name, status, AT_SYMLINK_NOFOLLOW) < 0)
        return errno == ENOENT ? 0 : fail_errno("examine %s", name);
    return !is_left_out(finder, status);
}

static int note_change(struct level *level, const char *name)
{
    struct node *old = NULL;
    if (level->copy < 0)
        return 0;
    TRY(node_load(level->copy, name, &old));
    node_put(level->changes, name, old);
    return 0;
}

/* Returns 1 if the copy has the same, but for what a directory holds. */
static int is_as_copied(const struct level *level, int dir, const char *name)
{
    const struct finder *finder = level->finder;
    auto_node struct node *old = NULL;
    auto_node struct node *now = NULL;
    if (level->copy < 0)
        return 0;
    TRY(node_load(level->copy, name, &old));
    TRY(node_load(dir, name, &now));
    if (!node_same_attributes(old, now) || old->link_group)
        return 0;
    if (now->unread) {
        node_refer(old, finder->copy, finder->path.at);
        node_refer(now, finder->source->base, finder->path.at);
    }
    return node_is_dir(now) ? 1 : same_content(old, now);
}

/* The copier links only the names that it writes itself, so those of one inode go together. */
static bool keeps_link(struct finder *finder, const struct stat *status, bool is_known)
{
    uint64_t inode = checksum(&status->st_ino, sizeof status->st_ino, status->st_dev) | 1;
    if (!is_known || index_get(&finder->relinked, inode))
        return index_put(&finder->relinked, inode, true), false;
    return finder->has_kept_links = true;
}

static int find_in_leaf(struct level *level, int dir, const char *name, const struct stat *status)
{
    bool is_known = stamp(level, dir, name, status);
    int is_same = status->st_nlink > 1 ? keeps_link(level->finder, status, is_known)
                  : is_known           ? 1
                                       : is_as_copied(level, dir, name);
    if (is_same)
        return is_same;
    level->finder->drift->changed_cost += entry_cost(status->st_size);
    return note_change(level, name);
}

static int find_removed(struct level *level, int dir)
{
    auto_strings string_list names = {0};
    TRY(list_dir(level->copy, &names));
    vec_each(name, &names) {
        struct stat status;
        size_t length = enter(&level->finder->path, *name);
        int is_there = examine(level->finder, dir, *name, &status);
        leave(&level->finder->path, length);
        TRY(is_there ? is_there : note_change(level, *name));
    }
    return 0;
}

static int find_in_entry(void *context, int dir, const struct dirent64 *entry);

static int find_below(struct level *level, int dir, const struct stat *status)
{
    struct drift *drift = level->finder->drift;
    size_t first = drift->stamps.count;
    if (level->depth > TREE_DEPTH_MAX)
        return fail(-ELOOP, "directories are nested more than %d deep", TREE_DEPTH_MAX);
    TRY(each_name(dir, find_in_entry, level));
    if (level->depth > 1)
        vec_push(&drift->dirs,
                 (struct stamped_dir){copy_string(level->finder->path.at), hash_status(status, 0),
                                      first, drift->stamps.count});
    return 0;
}

static int find_in_dir(struct level *above, int parent, const char *name)
{
    struct stat status;
    auto_fd int dir = open_dir(parent, name);
    TRY(dir);
    if (fstat(dir, &status) < 0)
        return fail_errno("examine %s", name);
    auto_fd int copy = above->copy < 0 ? -ENOENT : open_dir(above->copy, name);
    if (copy != -ENOENT && copy != -ENOTDIR && copy != -ELOOP)
        TRY(copy);
    auto_node struct node *changes = node_new(name, S_IFDIR);
    struct level level = {above->finder, copy, checksum(name, strlen(name), above->seed),
                          above->depth + 1, changes};
    bool is_known = stamp(above, parent, name, &status);
    int is_same = copy < 0 ? 0 : is_known ? 1 : is_as_copied(above, parent, name);
    TRY(is_same);
    TRY(find_below(&level, dir, &status));
    if (copy >= 0 && !is_known)
        TRY(find_removed(&level, dir));
    if (above->copy < 0 || (is_same && !changes->children.count))
        return 0;
    TRY(note_change(above, name));
    node_share_children(node_child(above->changes, name), changes);
    return 0;
}

static int find_in_entry(void *context, int dir, const struct dirent64 *entry)
{
    struct level *level = context;
    struct stat status;
    size_t length = enter(&level->finder->path, entry->d_name);
    int result = examine(level->finder, dir, entry->d_name, &status);
    if (result > 0)
        result = S_ISDIR(status.st_mode) ? find_in_dir(level, dir, entry->d_name)
                                         : find_in_leaf(level, dir, entry->d_name, &status);
    leave(&level->finder->path, length);
    return result;
}

static int find_all(struct finder *finder)
{
    auto_node struct node *changes = node_new("", S_IFDIR);
    struct level top = {finder, finder->copy ? finder->copy->dir : -1, .changes = changes};
    drift_free(finder->drift);
    clock_gettime(CLOCK_REALTIME_COARSE, &finder->began);
    TRY(find_in_dir(&top, finder->source->base->dir, "."));
    finder->drift->tree = node_hold(node_child(changes, "."));
    return 0;
}

int drift_find(struct drift *drift, const struct walk *source, struct blob_dir *copy,
               const stamp_list *known)
{
    struct stat top;
    if (fstat(source->base->dir, &top) < 0)
        return fail_errno("examine the directory");
    struct finder finder = {drift, source, copy, .device = top.st_dev};
    buffer_add(&finder.path, "", 0);
    vec_each(value, known)
        if (*value)
            index_put(&finder.known, *value, true);
    /* That is how the kernel tells of a writer that comes while we hold a lease. */
    sighandler_t before = signal(SIGIO, SIG_IGN);
    int result = find_all(&finder);
    if (result == 0 && finder.relinked.count && finder.has_kept_links)
        result = find_all(&finder);
    signal(SIGIO, before);
    index_free(&finder.known);
    index_free(&finder.relinked);
    vec_free(&finder.path);
    return result;
}

void drift_confirm(struct drift *drift, int source)
{
    vec_each(each, &drift->dirs) {
        struct stat status;
        auto_fd int dir = open_in_root(source, each->path, O_PATH);
        if (fstat(dir, &status) < 0 || hash_status(&status, 0) != each->status)
            for (size_t i = each->first; i < each->end; i++)
                drift->stamps.at[i] = 0;
    }
}

void drift_free(struct drift *drift)
{
    node_release(&drift->tree);
    vec_free(&drift->stamps);
    vec_each(dir, &drift->dirs)
        free(dir->path);
    vec_free(&drift->dirs);
    *drift = (struct drift){0};
}
