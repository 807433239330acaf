#include "fs/volume/stamps.h"

#include <linux/magic.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/vfs.h>
#include <time.h>

#include "base/host.h"
#include "base/index.h"
#include "base/io.h"
#include "fs/copy/parallel.h"
#include "fs/tree/versions.h"
#include "store/hash.h"

struct finder {
    struct drift *drift;
    const struct walk *source;
    struct blob_dir *copy;
    struct index known;
    struct index relinked; /* the inodes with several names of which one is to be copied */
    bool has_kept_links;   /* some name of such an inode has been found unchanged */
    struct timespec began; /* before anything was read */
    dev_t device;
    buffer path;
    sighandler_t on_sigio;
};

/* One directory. */
struct level {
    struct finder *finder;
    int copy; /* negative if the copy has none here */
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

static uint64_t stamp_of(const char *path, const struct stat *status)
{
    return hash_status(status, checksum(path, strlen(path), 0));
}

static bool has_no_writer(int fd)
{
    return fcntl(fd, F_SETLEASE, F_RDLCK) == 0 && fcntl(fd, F_SETLEASE, F_UNLCK) == 0;
}

/* With no copy to compare with, the copier looks for writers. */
static bool can_stamp(const struct finder *finder, int dir, const char *name,
                      const struct stat *status)
{
    if (status->st_dev != finder->device || !is_past(status->st_ctim, finder->began))
        return false;
    if (!S_ISREG(status->st_mode) || !finder->copy)
        return true;
    auto_fd int fd = open_at(dir, name, O_RDONLY | O_NOFOLLOW | O_NONBLOCK);
    return has_no_writer(fd);
}

/* Notes the entry's stamp if it can have one, and returns whether that was known. */
static bool stamp(const struct level *level, int dir, const char *name, const struct stat *status)
{
    struct finder *finder = level->finder;
    struct drift *drift = finder->drift;
    uint64_t value = stamp_of(finder->path.at, status);
    bool is_known = level->copy >= 0 && index_get(&finder->known, value);
    if (is_known || can_stamp(finder, dir, name, status)) {
        vec_push(&drift->stamps, value);
        drift->has_new_stamps |= !is_known;
    }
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
    uint64_t hash = is_past(status->st_ctim, level->finder->began) ? hash_status(status, 0) : 0;
    if (level->depth > 1)
        vec_push(&drift->dirs, (struct stamped_dir){copy_string(level->finder->path.at), hash,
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
    struct level level = {above->finder, copy, above->depth + 1, changes};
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
    TRY(find_in_dir(&top, finder->source->base->dir, "."));
    finder->drift->tree = node_hold(node_child(changes, "."));
    return 0;
}

/* The kernel tells by SIGIO of a writer that comes while we hold a lease. */
static struct finder finder_begin(struct drift *drift, const struct walk *source,
                                  struct blob_dir *copy)
{
    struct stat top = {0};
    fstat(source->base->dir, &top);
    struct finder finder = {drift, source, copy, .device = top.st_dev,
                            .on_sigio = signal(SIGIO, SIG_IGN)};
    buffer_add(&finder.path, "", 0);
    clock_gettime(CLOCK_REALTIME_COARSE, &finder.began);
    return finder;
}

static void finder_end(struct finder *finder)
{
    signal(SIGIO, finder->on_sigio);
    index_free(&finder->known);
    index_free(&finder->relinked);
    vec_free(&finder->path);
}

int drift_find(struct drift *drift, const struct walk *source, struct blob_dir *copy,
               const stamp_list *known)
{
    scoped(finder_end) struct finder finder = finder_begin(drift, source, copy);
    vec_each(value, known)
        if (*value)
            index_put(&finder.known, *value, true);
    TRY(find_all(&finder));
    return finder.relinked.count && finder.has_kept_links ? find_all(&finder) : 0;
}

/* The copier may have found another directory in the place of one that was moved meanwhile. */
static void drop_below_changed_dirs(struct drift *drift, int source)
{
    vec_each(each, &drift->dirs) {
        struct stat status;
        auto_fd int dir = open_in_root(source, each->path, O_PATH);
        if (fstat(dir, &status) < 0 || hash_status(&status, 0) != each->status)
            for (size_t i = each->first; i < each->end; i++)
                drift->stamps.at[i] = 0;
    }
}

int drift_update(struct drift *drift, struct copy *copy)
{
    TRY(copy_tree(copy, drift->tree, NULL));
    drop_below_changed_dirs(drift, copy->walk.base->dir);
    return 0;
}

enum { WRITTEN_MAX = 1000 };

struct witness {
    struct copy_witness calls;
    struct finder *finder;
    int result;
    /* The stamps of the files that had a writer. All workers share it. */
    struct written {
        _Atomic size_t count;
        uint64_t stamps[WRITTEN_MAX];
    } * written;
};

/* One that has just left may have made the file longer than the copier takes it for. */
static void look_for_writer(struct copy_witness *calls, int fd, const struct pair *pair)
{
    struct written *written = ((struct witness *)calls)->written;
    struct stat status = {0};
    bool is_quiet = has_no_writer(fd);
    if (fstat(fd, &status) < 0)
        written->count += WRITTEN_MAX + 1;
    if (is_quiet && status.st_size == pair->to->size)
        return;
    size_t slot = written->count++;
    if (slot < WRITTEN_MAX)
        written->stamps[slot] = stamp_of(pair->path, &status);
}

static void take_stamps(struct copy_witness *calls)
{
    struct witness *witness = (struct witness *)calls;
    witness->result = find_all(witness->finder);
}

static void drop_written(struct drift *drift, const struct written *written)
{
    scoped(index_free) struct index dropped = {0};
    for (size_t i = 0; i < written->count && i < WRITTEN_MAX; i++)
        index_put(&dropped, written->stamps[i], true);
    vec_each(value, &drift->stamps)
        if (written->count > WRITTEN_MAX || index_get(&dropped, *value))
            *value = 0;
}

int drift_copy_anew(struct drift *drift, struct copy *copy, int scratch)
{
    scoped(finder_end) struct finder finder = finder_begin(drift, &copy->walk, NULL);
    struct witness witness = {{look_for_writer, take_stamps},
                              &finder,
                              .written = allocate_shared(sizeof *witness.written)};
    copy->witness = &witness.calls;
    int result = parallel_copy(copy, NULL, scratch);
    copy->witness = NULL;
    if (result == 0 && witness.result < 0) {
        drift_free(drift);
        drift->bytes = disk_used(copy->destination, ".");
    } else if (result == 0) {
        drop_written(drift, witness.written);
        drop_below_changed_dirs(drift, copy->walk.base->dir);
    }
    munmap(witness.written, sizeof *witness.written);
    return result;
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
