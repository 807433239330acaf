#include "fs/layer.h"

#include <signal.h>
#include <sys/prctl.h>
#include <sys/resource.h>

#include "base/home.h"
#include "base/host.h"
#include "base/io.h"
#include "fs/copy.h"
#include "store/packs.h"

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

struct layer *layer_new(struct layer *below, struct stash *stash, size_t volume,
                        const struct node *tree)
{
    struct layer layer = {1, layer_hold(below), stash_hold(stash), volume, node_hold(tree), false,
                          0};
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
    stash_release(&layer->stash);
    node_drop(layer->tree);
    place_forget(&layer->place);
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

static int write_layer(struct copy *copy, const struct stash *stash, const struct layer *below,
                       const struct node *tree)
{
    auto_fd int dir = copy->destination = make_dir(stash->dir, volume_name(below->volume));
    TRY(dir);
    copy->layer_prefix = overlay_xattr_prefix();
    int result = copy_tree(copy, below->tree, tree);
    return result < 0 ? fail_context(result, "write a layer") : 0;
}

int layer_reach(struct layer **layer, const struct node *tree, struct stash *base, int parent)
{
    struct layer *below = layer_for(*layer, tree), *reached;
    if (below->tree == tree) {
        reached = layer_hold(below);
    } else {
        auto_stash struct stash *stash = NULL;
        struct copy copy = {.walk.base = base};
        TRY(stash_create(parent, &stash));
        TRY(write_layer(&copy, stash, below, tree));
        stash_add_bytes(stash, copy.bytes);
        reached = layer_new(below, stash, below->volume, tree);
        reached->thin = copy.walk.cost <= THIN_COST;
    }
    layer_release(layer);
    *layer = reached;
    return 0;
}

static _Noreturn void merge_in_child(const struct merge *merge, struct stash *base, int report,
                                     int writing)
{
    struct copy copy = {.walk.base = base};
    stash_close_others((int[]){report, writing}, 2);
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    setpriority(PRIO_PROCESS, 0, 10);
    if (write_layer(&copy, merge->stash, bottom(merge->layer), merge->layer->tree) == 0)
        write_all(report, &copy.bytes, sizeof copy.bytes);
    _exit(0);
}

void merge_start(struct merge *merge, struct layer *layer, struct stash *base, int parent)
{
    int ends[2];
    if (merge->layer || layer_depth(layer) < LAYERS_MERGED_AT || pipe2(ends, O_CLOEXEC) < 0)
        return;
    auto_fd int report = ends[1];
    auto_fd int writing = home_begin_writing(host.store);
    *merge = (struct merge){.layer = layer_hold(layer), .done = ends[0]};
    if (stash_create(parent, &merge->stash) == 0 && fork() == 0)
        merge_in_child(merge, base, report, writing);
}

void merge_finish(struct merge *merge)
{
    struct layer *layer = merge->layer;
    uint64_t bytes;
    if (read(merge->done, &bytes, sizeof bytes) == sizeof bytes) {
        struct layer *base = layer_hold(bottom(layer));
        layer_release(&layer->below);
        stash_release(&layer->stash);
        stash_add_bytes(merge->stash, bytes);
        layer->below = base;
        layer->stash = stash_hold(merge->stash);
        layer->thin = false;
        place_forget(&layer->place);
    }
    merge_abandon(merge);
}

void merge_abandon(struct merge *merge)
{
    if (merge->layer)
        close_fd(&merge->done);
    layer_release(&merge->layer);
    stash_release(&merge->stash);
}
