#include "fs/volume/snapshot.h"

#include "base/home.h"
#include "base/host.h"
#include "base/io.h"
#include "fs/copy/parallel.h"
#include "fs/hide/mask.h"
#include "fs/volume/image_workspace.h"
#include "fs/volume/nest.h"
#include "fs/volume/reuse.h"

#include <fcntl.h>
#include <time.h>

/* Leaves the hard links in a tree, with the directories that lead to them. */
static bool keep_links(struct node *node)
{
    for (size_t i = node->children.count; i-- > 0;)
        if (!keep_links(node->children.at[i]))
            node_put(node, node->children.at[i]->name, NULL);
    return node->link_group || node->children.count;
}

static int start_layers(const struct volume_set *volumes, size_t index, struct file_state *start)
{
    auto_fd int layer =
        volumes->nests ? blob_dir_find(volumes->dir, volumes->bases[index].blob_dir->name) : -1;
    if (volumes->nests)
        TRY(nest_add(volumes, index, layer, start));
    for (size_t i = 0; i < volumes->mounted; i++) {
        layer_release(&start->layers[i]);
        start->layers[i] = layer_new(NULL, NULL, i, start->trees[i]);
    }
    return 0;
}

/* Makes the next volume's snapshot in the volume set's own directory. */
static int write_snapshot(const struct volume_set *volumes, const char *path, struct copy *copy,
                          const struct node *tree)
{
    auto_fd int layer = make_dir(volumes->dir, SHORT_TEXT(SNAPSHOT_NAME, volumes->count));
    TRY(layer);
    auto_fd int dir = copy->destination = nest_make_dirs(volumes, layer, path);
    TRY(dir);
    return parallel_copy(copy, tree, volumes->dir);
}

static int add_volume(struct volume_set *volumes, const char *path, bool has_links,
                      struct file_state *start)
{
    size_t index = volumes->count;
    const char *name = SHORT_TEXT(SNAPSHOT_NAME, index);
    int layer = blob_dir_find(volumes->dir, name);
    TRY(layer);
    struct blob_dir *blob_dir = blob_dir_adopt(volumes->store, layer);
    format_into(blob_dir->name, sizeof blob_dir->name, "%s", name);
    volumes_add_snapshot(volumes, path, blob_dir);
    TRY(blob_dir->dir);
    /* With nodes for them, every mount knows which files to link anew. */
    if (has_links) {
        TRY(tree_load(blob_dir, ".", ".", &start->trees[index]));
        keep_links(start->trees[index]);
    }
    TRY(start_layers(volumes, index, start));
    return blob_dir_add_hold(blob_dir);
}

int snapshot_add(struct volume_set *volumes, const char *path, const struct node *tree,
                 struct file_state *start)
{
    struct copy copy = {0};
    TRY(write_snapshot(volumes, path, &copy, tree));
    return add_volume(volumes, path, copy.linked, start);
}

int snapshot_take_from_image(struct volume_set *volumes, struct file_state *start)
{
    char path[PATH_MAX];
    TRY(image_workspace_resolve(volumes, path));
    int has_links = image_workspace_link(volumes, path);
    int result = has_links < 0 ? has_links : add_volume(volumes, path, has_links, start);
    return result < 0 ? fail_context(result, "copy %s of its image", path) : 0;
}

int snapshot_take(struct volume_set *volumes, int root, const char *path, struct file_state *start,
                  struct file_state *times)
{
    if (strcmp(path, EMPTY_WORKSPACE) == 0) {
        auto_node struct node *empty = node_new(".", S_IFDIR | 01777);
        clock_gettime(CLOCK_REALTIME_COARSE, &empty->mtime);
        return snapshot_add(volumes, path, empty, start);
    }
    int dir = open_in_root(root, path, O_DIRECTORY);
    TRY(dir);
    auto_blob_dir struct blob_dir *source = blob_dir_adopt(NULL, dir);
    mask_blob_dir(volumes, path, source);
    struct stat store;
    if (stat(host.store, &store) < 0)
        return fail_errno("examine %s", host.store);
    struct copy copy = {.walk = {source, &store},
                        .progress = &(struct progress){.what = "Copying"}};
    int result = reuse_kept_base(volumes, path, &copy, &times->trees[volumes->count]);
    if (result == 0)
        result = write_snapshot(volumes, path, &copy, NULL);
    if (result >= 0)
        result = add_volume(volumes, path, copy.linked, start);
    return result < 0 ? fail_context(result, "copy %s", path) : 0;
}

/* The directories of `times`, with what `tree` has in them. `tree` may be NULL. */
static struct node *with_times(const struct node *tree, const struct node *times)
{
    struct node *dir = node_copy(times, times->name);
    if (tree)
        node_share_children(dir, tree);
    vec_each(child, &times->children)
        node_put(dir, (*child)->name, with_times(node_child(tree, (*child)->name), *child));
    return dir;
}

int snapshots_set_times(const struct volume_set *volumes, const struct file_state *times,
                        struct file_state *start)
{
    for (size_t i = 0; i < volumes->count; i++) {
        if (!times->trees[i])
            continue;
        auto_node struct node *old = start->trees[i];
        start->trees[i] = with_times(old, times->trees[i]);
    }
    return nest_put_trees(volumes, start);
}
