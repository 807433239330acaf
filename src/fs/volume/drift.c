#include "fs/volume/drift.h"

#include <malloc.h>
#include <signal.h>
#include <sys/mman.h>
#include <time.h>

#include "base/index.h"
#include "base/io.h"
#include "fs/copy/parallel.h"
#include "fs/tree/base.h"
#include "fs/tree/versions.h"

struct finder {
    struct drift *drift;
    const struct walk *source;
    struct blob_dir *copy; /* NULL while the first is being made */
    struct timespec began; /* before anything was read */
    struct stamped top;
    struct index known;
    struct index relinked; /* the inodes with several names of which one is to be copied */
    bool has_kept_links;   /* some name of such an inode has been found unchanged */
    buffer path;           /* of the entry at hand */
    sighandler_t on_sigio;
};

static struct finder finder_begin(struct drift *drift, const struct walk *source,
                                  struct blob_dir *copy)
{
    struct finder finder = {drift, source, copy, .on_sigio = signal(SIGIO, SIG_IGN)};
    buffer_add(&finder.path, "", 0);
    clock_gettime(CLOCK_REALTIME_COARSE, &finder.began);
    return finder;
}

/* What stayed in the heap would slow each fork of the keeper. */
static void finder_end(struct finder *finder)
{
    signal(SIGIO, finder->on_sigio);
    stamped_free(&finder->top);
    index_free(&finder->known);
    index_free(&finder->relinked);
    vec_free(&finder->path);
    malloc_trim(0);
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

/* For a first copy, the copier looks for writers. */
static bool can_keep_stamp(const struct finder *finder, const struct stamped *entry)
{
    if (!entry->is_settled || !S_ISREG(entry->mode) || !finder->copy)
        return entry->is_settled;
    auto_fd int fd = open_in_root(finder->source->base->dir, finder->path.at, O_NONBLOCK);
    return file_has_no_writer(fd);
}

static void count(struct finder *finder, const struct stamped *entry, bool is_known)
{
    struct drift *drift = finder->drift;
    if (is_known || can_keep_stamp(finder, entry)) {
        vec_push(&drift->stamps, entry->stamp);
        drift->new_stamps += !is_known;
    }
    drift->bytes += entry->bytes;
    drift->cost += entry_cost(entry->size);
}

/* Returns 1 if the copy has the same, but for what a directory holds. */
static int is_as_copied(const struct finder *finder, const struct stamped *entry)
{
    auto_node struct node *old = NULL;
    auto_node struct node *now = NULL;
    TRY(base_entry(finder->copy, finder->path.at, &old));
    TRY(base_entry(finder->source->base, finder->path.at, &now));
    if (old->mode != entry->mode || !node_same_attributes(old, now) || old->link_group)
        return 0;
    return same_content(old, now);
}

/* The copier links only the names that it writes itself, so those of one inode go together. */
static bool keeps_link(struct finder *finder, uint64_t inode, bool is_known)
{
    if (!is_known || index_get(&finder->relinked, inode))
        return index_put(&finder->relinked, inode, true), false;
    return finder->has_kept_links = true;
}

/* Puts the copy's version of the entry at hand among the changes of its directory. */
static int note_change(const struct finder *finder, struct node *changes, const struct node *below)
{
    struct node *old = NULL;
    TRY(base_entry(finder->copy, finder->path.at, &old));
    if (below)
        node_share_children(old, below);
    node_put(changes, old->name, old);
    return 0;
}

static int find_removed(struct finder *finder, const struct stamped *dir, int copy,
                        struct node *changes)
{
    auto_strings string_list names = {0};
    auto_vec string_list present = {0};
    TRY(list_dir(copy, &names));
    vec_each(child, &dir->children)
        vec_push(&present, child->name);
    string_list_sort(&present);
    vec_each(name, &names) {
        if (present.count &&
            bsearch(name, present.at, present.count, sizeof *name, compare_strings))
            continue;
        size_t length = enter(&finder->path, *name);
        TRY(note_change(finder, changes, NULL));
        leave(&finder->path, length);
    }
    return 0;
}

/* `changes` is NULL where the copy has no such directory. */
static int find(struct finder *finder, const struct stamped *entry, struct node *changes);

static int find_in_children(struct finder *finder, const struct stamped *dir, struct node *changes)
{
    struct drift *drift = finder->drift;
    size_t first = drift->stamps.count, new_before = drift->new_stamps;
    vec_each(child, &dir->children) {
        size_t length = enter(&finder->path, child->name);
        TRY(find(finder, child, changes));
        leave(&finder->path, length);
    }
    if (finder->path.count && drift->new_stamps > new_before)
        vec_push(&drift->dirs, (struct stamped_dir){copy_string(finder->path.at),
                                                    dir->is_settled ? dir->stamp : 0, first,
                                                    drift->stamps.count});
    return 0;
}

/* A directory whose stamp is known has the same names as its copy. */
static int find_below(struct finder *finder, const struct stamped *dir, bool is_known,
                      struct node *changes)
{
    auto_fd int copy =
        changes && !is_known ? open_in_root(finder->copy->dir, finder->path.at, O_DIRECTORY) : -1;
    if (!changes || is_known)
        return find_in_children(finder, dir, changes);
    if (copy == -ENOENT || copy == -ENOTDIR || copy == -ELOOP)
        return find_in_children(finder, dir, NULL);
    TRY(copy < 0 ? copy : find_removed(finder, dir, copy, changes));
    close_fd(&copy);
    return find_in_children(finder, dir, changes);
}

static int find(struct finder *finder, const struct stamped *entry, struct node *changes)
{
    bool is_known = changes && index_get(&finder->known, entry->stamp);
    count(finder, entry, is_known);
    int is_same = entry->inode           ? keeps_link(finder, entry->inode, is_known)
                  : is_known || !changes ? is_known
                                         : is_as_copied(finder, entry);
    TRY(is_same);
    auto_node struct node *below = changes && S_ISDIR(entry->mode) ? node_new("", S_IFDIR) : NULL;
    if (S_ISDIR(entry->mode))
        TRY(find_below(finder, entry, is_known, below));
    if (is_same && !(below && below->children.count))
        return 0;
    finder->drift->changed_cost += entry_cost(entry->size);
    return changes ? note_change(finder, changes, below) : 0;
}

static int find_all(struct finder *finder)
{
    auto_node struct node *changes = finder->copy ? node_new("", S_IFDIR) : NULL;
    drift_free(finder->drift);
    TRY(find(finder, &finder->top, changes));
    finder->drift->tree = node_hold(node_child(changes, "."));
    return 0;
}

/* Entries are read by their paths, which lead elsewhere while a directory is moved away. */
static void drop_below_changed_dirs(struct drift *drift, const struct walk *source)
{
    vec_each(each, &drift->dirs) {
        struct stat status;
        auto_fd int dir = open_in_root(source->base->dir, each->path, O_PATH);
        if (fstat(dir, &status) < 0 || stamp_of(each->path, &status) != each->stamp)
            for (size_t i = each->first; i < each->end; i++)
                drift->stamps.at[i] = 0;
    }
}

int drift_find(struct drift *drift, const struct walk *source, struct blob_dir *copy,
               const stamp_list *known)
{
    scoped(finder_end) struct finder finder = finder_begin(drift, source, copy);
    TRY(stamped_read(&finder.top, source, finder.began));
    vec_each(stamp, known)
        if (*stamp)
            index_put(&finder.known, *stamp, true);
    TRY(find_all(&finder));
    if (finder.relinked.count && finder.has_kept_links)
        TRY(find_all(&finder));
    if (!drift->tree)
        drop_below_changed_dirs(drift, source);
    return 0;
}

static struct node *with_hosts_times(struct blob_dir *source, const char *path,
                                     const struct node *old)
{
    auto_node struct node *now = NULL;
    if (!node_is_dir(old) || base_entry(source, path, &now) < 0)
        return NULL;
    auto_node struct node *dir = node_copy(old, old->name);
    dir->mtime = now->mtime;
    if (!node_same_attributes(dir, now))
        return NULL;
    vec_each(child, &old->children) {
        auto_free char *below = format_string("%s/%s", path, (*child)->name);
        struct node *retimed = with_hosts_times(source, below, *child);
        if (!retimed)
            return NULL;
        node_put(dir, retimed->name, retimed);
    }
    return node_hold(dir);
}

struct node *drift_as_times(const struct drift *drift, struct blob_dir *source)
{
    return with_hosts_times(source, "", drift->tree);
}

int drift_update(struct drift *drift, struct copy *copy)
{
    TRY(copy_tree(copy, drift->tree, NULL));
    drop_below_changed_dirs(drift, &copy->walk);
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
    bool is_quiet = file_has_no_writer(fd);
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
    struct finder *finder = witness->finder;
    witness->result = stamped_read(&finder->top, finder->source, finder->began);
    if (witness->result == 0)
        witness->result = find_all(finder);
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
        drop_below_changed_dirs(drift, &copy->walk);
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
