#include "fs/mount/evict.h"

#include <stdio.h>

#include "base/fault.h"
#include "base/io.h"
#include "fs/volume/nest.h"

/* In the blob directory, directory N is KEPT, and ORIGIN is a symlink to its path in the upper
 * directories.
 */
#define KEPT(number) SHORT_TEXT("dir-%zu", number)
#define ORIGIN(number) SHORT_TEXT("origin-%zu", number)
#define PASSAGE(blob_dir) SHORT_TEXT(".deltabox-%s", blob_dir)

/* The overlay must see a name come and go, and cannot rename out of itself. So the directory passes
 * through a new one, which is filled or emptied from beneath. */
static int move(const struct files *files, const struct blob_dir *blob_dir,
                const struct evicted *dir, bool out)
{
    const char *name = strrchr(dir->path, '/') + 1, *kept = dir->node->source_path;
    auto_free char *in_upper = format_string("%s%s", volume_name(dir->volume), dir->path);
    auto_fd int parent = open_parent_in_root(files->mounts[dir->volume], dir->path, O_RDONLY);
    auto_fd int upper = open_parent_in_root(files->uppers, in_upper, O_PATH);
    const char *passage = PASSAGE(blob_dir->name);
    const char *within = SHORT_TEXT("%s/dir", passage);
    struct stat before;
    if (parent < 0 || upper < 0 || fstat(parent, &before) < 0 || mkdirat(parent, passage, 0700) < 0)
        return -EIO;
    int result =
        out ? renameat(parent, name, parent, within) : renameat(blob_dir->dir, kept, upper, within);
    fault_point("evict-in-passage");
    if (result == 0)
        result = out ? renameat(upper, within, blob_dir->dir, kept)
                     : renameat(parent, within, parent, name);
    if (result < 0 && out)
        renameat(parent, within, parent, name);
    unlinkat(parent, passage, AT_REMOVEDIR);
    futimens(parent, (struct timespec[]){before.st_atim, before.st_mtim});
    return result;
}

struct search {
    struct files *files;
    const struct file_state *state;
    struct eviction *eviction;
    inode_list plain;
    size_t volume;
};

static void take(const struct search *search, const char *path)
{
    struct eviction *eviction = search->eviction;
    struct evicted dir = {search->volume, (char *)path, NULL};
    auto_fd int parent = open_parent_in_root(search->files->mounts[dir.volume], path, O_PATH);
    auto_free char *origin = format_string("%s%s", volume_name(dir.volume), path);
    const char *note = ORIGIN(eviction->dirs.count);
    unlinkat(eviction->blob_dir->dir, note, 0);
    if (symlinkat(origin, eviction->blob_dir->dir, note) < 0 ||
        node_load(parent, strrchr(path, '/') + 1, &dir.node) < 0)
        return;
    node_refer(dir.node, eviction->blob_dir, KEPT(eviction->dirs.count));
    if (move(search->files, eviction->blob_dir, &dir, true) < 0) {
        node_drop(dir.node);
        return;
    }
    dir.path = copy_string(path);
    vec_push(&eviction->dirs, dir);
}

static void search_dir(const struct search *search, int parent, const char *name, const char *path)
{
    struct stat status;
    auto_strings string_list names = {0};
    auto_fd int dir = open_dir(parent, name);
    if (dir < 0 || fstat(dir, &status) < 0)
        return;
    if (plain_dirs_have(&search->plain, status.st_ino) &&
        !node_is_dir(node_find(search->state->trees[search->volume], path))) {
        take(search, path);
        return;
    }
    /* A plain one that stays can hold others, but they are not listed. */
    if (!plain_dirs_have(&search->plain, status.st_ino))
        list_subdirs(dir, &names);
    vec_each(each, &names) {
        auto_free char *below = format_string("%s/%s", path, *each);
        search_dir(search, dir, *each, below);
    }
}

void files_evict(struct files *files, const struct file_state *state, struct eviction *eviction)
{
    struct search search = {files, state, eviction, {0}, 0};
    size_t names = plain_dirs_find(files->uppers, overlay_xattr_prefix(), &search.plain);
    for (; search.plain.count && search.volume < files->volumes->mounted; search.volume++)
        search_dir(&search, files->uppers, volume_name(search.volume), "");
    if (eviction->dirs.count)
        blob_dir_add_bytes(eviction->blob_dir, names * PAGE_BYTES); /* until it is measured */
    vec_free(&search.plain);
}

/* The directories above it were touched by its leaving, so the tree has them. */
static struct node *attach(const struct node *tree, const char *path, const struct node *dir)
{
    auto_free char *name = format_string("%.*s", (int)strcspn(path + 1, "/"), path + 1);
    const char *rest = path + 1 + strlen(name);
    struct node *copy = node_copy(tree, tree->name);
    node_share_children(copy, tree);
    node_put(copy, name, *rest ? attach(must(node_child(tree, name)), rest, dir) : node_hold(dir));
    return copy;
}

void eviction_attach(const struct volume_set *volumes, const struct eviction *eviction,
                     struct file_state *state)
{
    vec_each(dir, &eviction->dirs) {
        auto_node struct node *without = state->trees[dir->volume];
        state->trees[dir->volume] = attach(without, dir->path, dir->node);
    }
    nest_take_trees(volumes, state);
}

void eviction_put_back(const struct files *files, struct eviction *eviction)
{
    vec_each(dir, &eviction->dirs)
        move(files, eviction->blob_dir, dir, false);
    eviction_free(eviction);
}

static void recover(int blob_dir, const char *blob_dir_name, const char *kept, int uppers,
                    const char *origin)
{
    const char *name = strrchr(origin, '/') + 1, *passage = PASSAGE(blob_dir_name);
    const char *within = SHORT_TEXT("%s/dir", passage);
    auto_fd int parent = open_parent_in_root(uppers, origin, O_PATH);
    bool is_in_passage = faccessat(parent, within, F_OK, AT_SYMLINK_NOFOLLOW) == 0;
    if (faccessat(blob_dir, kept, F_OK, 0) == 0) {
        unlinkat(parent, name, 0); /* a whiteout */
        renameat(blob_dir, kept, parent, name);
    } else if (is_in_passage) {
        unlinkat(parent, name, 0);
        renameat(parent, within, parent, name);
    }
    unlinkat(parent, passage, AT_REMOVEDIR);
}

void eviction_recover(int blob_dir, const char *blob_dir_name, int uppers)
{
    char origin[PATH_MAX];
    for (size_t i = 0; read_link(blob_dir, ORIGIN(i), origin) == 0 && strchr(origin, '/'); i++)
        recover(blob_dir, blob_dir_name, KEPT(i), uppers, origin);
}

void eviction_free(struct eviction *eviction)
{
    vec_each(dir, &eviction->dirs) {
        free(dir->path);
        node_drop(dir->node);
    }
    vec_free(&eviction->dirs);
    blob_dir_release(&eviction->blob_dir);
}
