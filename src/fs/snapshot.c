#include "fs/snapshot.h"

#include "base/home.h"
#include "base/host.h"
#include "base/io.h"
#include "fs/crew.h"
#include "fs/mask.h"
#include "fs/nest.h"

#include <fcntl.h>
#include <time.h>

enum { WORTH_A_CREW = 500 };

/* Leaves the hard links in a tree, with the directories that lead to them. */
static bool keep_links(struct node *node)
{
    for (size_t i = node->children.count; i-- > 0;)
        if (!keep_links(node->children.at[i]))
            node_put(node, node->children.at[i]->name, NULL);
    return node->link_group || node->children.count;
}

static int start_layers(const struct family *family, size_t index, struct file_state *start)
{
    auto_fd int layer =
        family->nests ? open_dir(family->dir, family->bases[index].stash->name) : -1;
    if (family->nests)
        TRY(nest_add(family, index, layer, start));
    for (size_t i = 0; i < family->mounted; i++) {
        layer_release(&start->layers[i]);
        start->layers[i] = layer_new(NULL, NULL, i, start->trees[i]);
    }
    return 0;
}

static int fill_snapshot(struct family *family, const char *path, struct copy *copy,
                         const struct node *tree, struct file_state *start)
{
    size_t index = family->count;
    const char *name = SHORT_TEXT("base-%zu", index);
    int layer = make_dir(family->dir, name);
    TRY(layer);
    auto_fd int nested = family->nests ? nest_make_dirs(family, layer, path) : -1;
    struct stash *stash = stash_adopt(layer);
    format_into(stash->name, sizeof stash->name, "%s", name);
    family_add_snapshot(family, path, stash);
    struct base *base = &family->bases[index];
    TRY(family->nests ? nested : 0);
    TRY(base->stash->dir);
    copy->destination = base->stash->dir;
    uint64_t cost = tree ? change_cost(NULL, NULL, tree, WORTH_A_CREW)
                         : dir_cost(copy->walk.base->dir, WORTH_A_CREW);
    TRY(cost > WORTH_A_CREW ? crew_copy(copy, tree, family->dir) : copy_into_empty(copy, tree));
    /* With nodes for them, every mount knows which files to link anew. */
    if (copy->linked) {
        TRY(tree_load(base->stash, ".", ".", &start->trees[index]));
        keep_links(start->trees[index]);
    }
    TRY(start_layers(family, index, start));
    return stash_add_hold(base->stash);
}

int snapshot_add(struct family *family, const char *path, const struct node *tree,
                 struct file_state *start)
{
    return fill_snapshot(family, path, &(struct copy){0}, tree, start);
}

int snapshot_take(struct family *family, int root, const char *path, struct file_state *start)
{
    if (strcmp(path, EMPTY_WORKSPACE) == 0) {
        auto_node struct node *empty = node_new(".", S_IFDIR | 01777);
        clock_gettime(CLOCK_REALTIME_COARSE, &empty->mtime);
        return snapshot_add(family, path, empty, start);
    }
    int dir = open_in_root(root, path, O_DIRECTORY);
    TRY(dir);
    auto_stash struct stash *source = stash_adopt(dir);
    mask_stash(family, path, source);
    struct stat store;
    if (stat(host.store, &store) < 0)
        return fail_errno("examine %s", host.store);
    struct progress progress = {"Copying", .total = progress_hook ? dir_cost(dir, 1 << 24) : 0};
    struct copy copy = {.walk = {source, &store}, .progress = &progress};
    int result = fill_snapshot(family, path, &copy, NULL, start);
    return result < 0 ? fail_context(result, "copy %s", path) : 0;
}
