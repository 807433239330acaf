#include "fs/volume/snapshot.h"

#include "base/home.h"
#include "base/host.h"
#include "base/io.h"
#include "fs/copy/parallel.h"
#include "fs/hide/mask.h"
#include "fs/volume/nest.h"

#include <fcntl.h>
#include <time.h>

enum { WORTH_WORKERS = 500 };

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
        volumes->nests ? open_dir(volumes->dir, volumes->bases[index].blob_dir->name) : -1;
    if (volumes->nests)
        TRY(nest_add(volumes, index, layer, start));
    for (size_t i = 0; i < volumes->mounted; i++) {
        layer_release(&start->layers[i]);
        start->layers[i] = layer_new(NULL, NULL, i, start->trees[i]);
    }
    return 0;
}

static int fill_snapshot(struct volume_set *volumes, const char *path, struct copy *copy,
                         const struct node *tree, struct file_state *start)
{
    size_t index = volumes->count;
    const char *name = SHORT_TEXT("base-%zu", index);
    int layer = make_dir(volumes->dir, name);
    TRY(layer);
    auto_fd int nested = volumes->nests ? nest_make_dirs(volumes, layer, path) : -1;
    struct blob_dir *blob_dir = blob_dir_adopt(volumes->store, layer);
    format_into(blob_dir->name, sizeof blob_dir->name, "%s", name);
    volumes_add_snapshot(volumes, path, blob_dir);
    struct base *base = &volumes->bases[index];
    TRY(volumes->nests ? nested : 0);
    TRY(base->blob_dir->dir);
    copy->destination = base->blob_dir->dir;
    uint64_t cost = tree ? change_cost(NULL, NULL, tree, WORTH_WORKERS)
                         : dir_cost(copy->walk.base->dir, WORTH_WORKERS);
    TRY(cost > WORTH_WORKERS ? parallel_copy(copy, tree, volumes->dir)
                             : copy_into_empty(copy, tree));
    /* With nodes for them, every mount knows which files to link anew. */
    if (copy->linked) {
        TRY(tree_load(base->blob_dir, ".", ".", &start->trees[index]));
        keep_links(start->trees[index]);
    }
    TRY(start_layers(volumes, index, start));
    return blob_dir_add_hold(base->blob_dir);
}

int snapshot_add(struct volume_set *volumes, const char *path, const struct node *tree,
                 struct file_state *start)
{
    return fill_snapshot(volumes, path, &(struct copy){0}, tree, start);
}

int snapshot_take(struct volume_set *volumes, int root, const char *path, struct file_state *start)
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
    struct progress progress = {"Copying", .total = progress_hook ? dir_cost(dir, 1 << 24) : 0};
    struct copy copy = {.walk = {source, &store}, .progress = &progress};
    int result = fill_snapshot(volumes, path, &copy, NULL, start);
    return result < 0 ? fail_context(result, "copy %s", path) : 0;
}
