#include "fs/volume/layer.h"

#include <signal.h>
#include <sys/prctl.h>
#include <sys/resource.h>

#include "base/home.h"
#include "base/host.h"
#include "base/io.h"
#include "fs/copy/copy.h"
#include "store/store.h"

enum { THIN_COST = 64 };

const char *overlay_xattr_prefix(void)
{
    return host.privileged ? "trusted.overlay." : "user.overlay.";
}

const char *volume_name(size_t index)
{
    static const char names[][2] = {"0", "1", "2", "3"};
    return names[index];
}

struct layer *layer_new(struct layer *below, struct blob_dir *blob_dir, size_t volume,
                        const struct node *tree)
{
    struct layer layer = {
        1, layer_hold(below), blob_dir_hold(blob_dir), volume, node_hold(tree), false, 0, NULL};
    return copy_bytes(&layer, sizeof layer);
}

struct layer *layer_hold(struct layer *layer)
{
    if (layer)
        layer->references++;
    return layer;
}

void layer_release(struct layer **link)
{
    struct layer *layer = *link;
    *link = NULL;
    if (!layer || --layer->references)
        return;
    layer_release(&layer->below);
    blob_dir_release(&layer->blob_dir);
    node_drop(layer->tree);
    place_forget(layer->store, &layer->place);
    free(layer);
}

size_t layer_depth(const struct layer *layer)
{
    return layer->below ? 1 + layer_depth(layer->below) : 0;
}

static struct layer *bottom(struct layer *layer)
{
    return layer->below ? bottom(layer->below) : layer;
}

struct layer *layer_for(struct layer *near, const struct node *tree)
{
    if (near->tree == tree)
        return near;
    return layer_depth(near) >= LAYERS_MAX ? bottom(near) : near->thin ? near->below : near;
}

static int write_layer(struct copy *copy, const struct blob_dir *blob_dir,
                       const struct layer *below, const struct node *tree)
{
    auto_fd int dir = copy->destination = make_dir(blob_dir->dir, volume_name(below->volume));
    TRY(dir);
    copy->layer_prefix = overlay_xattr_prefix();
    int result = copy_tree(copy, below->tree, tree);
    return result < 0 ? fail_context(result, "write a layer") : 0;
}

int layer_reach(struct layer **layer, const struct node *tree, struct blob_dir *base,
                struct store *store)
{
    struct layer *below = layer_for(*layer, tree), *reached;
    if (below->tree == tree) {
        reached = layer_hold(below);
    } else {
        auto_blob_dir struct blob_dir *blob_dir = NULL;
        struct copy copy = {.walk.base = base};
        TRY(blob_dir_create(store, &blob_dir));
        TRY(write_layer(&copy, blob_dir, below, tree));
        blob_dir_add_bytes(blob_dir, copy.bytes);
        reached = layer_new(below, blob_dir, below->volume, tree);
        reached->thin = copy.walk.cost <= THIN_COST;
    }
    layer_release(layer);
    *layer = reached;
    return 0;
}

static _Noreturn void merge_in_child(const struct merge *merge, struct blob_dir *base, int report)
{
    struct copy copy = {.walk.base = base};
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    setpriority(PRIO_PROCESS, 0, 10);
    if (write_layer(&copy, merge->blob_dir, bottom(merge->layer), merge->layer->tree) == 0)
        write_all(report, &copy.bytes, sizeof copy.bytes);
    _exit(0);
}

void merge_start(struct merge *merge, struct layer *layer, struct blob_dir *base,
                 struct store *store)
{
    int ends[2];
    if (merge->layer || layer_depth(layer) < LAYERS_MERGED_AT || pipe2(ends, O_CLOEXEC) < 0)
        return;
    auto_fd int report = ends[1];
    auto_fd int writing = home_begin_writing(host.store);
    *merge = (struct merge){.layer = layer_hold(layer), .done = ends[0]};
    if (blob_dir_create(store, &merge->blob_dir) == 0 &&
        store_fork_reader(store, (int[]){report, writing}, 2) == 0)
        merge_in_child(merge, base, report);
}

void merge_finish(struct merge *merge)
{
    struct layer *layer = merge->layer;
    uint64_t bytes;
    if (read(merge->done, &bytes, sizeof bytes) == sizeof bytes) {
        struct layer *base = layer_hold(bottom(layer));
        layer_release(&layer->below);
        blob_dir_release(&layer->blob_dir);
        blob_dir_add_bytes(merge->blob_dir, bytes);
        layer->below = base;
        layer->blob_dir = blob_dir_hold(merge->blob_dir);
        layer->thin = false;
        place_forget(layer->store, &layer->place);
    }
    merge_abandon(merge);
}

void merge_abandon(struct merge *merge)
{
    if (merge->layer)
        close_fd(&merge->done);
    layer_release(&merge->layer);
    blob_dir_release(&merge->blob_dir);
}
