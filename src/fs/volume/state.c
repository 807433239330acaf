/* The files of a sandbox at one moment: a tree and a layer for each volume. */
#include "base/error.h"
#include "fs/tree/walk.h"
#include "fs/volume/nest.h"
#include "fs/volume/volume_set.h"

void file_state_release(struct file_state *state)
{
    for (size_t i = 0; i < VOLUME_MAX; i++) {
        node_release(&state->trees[i]);
        layer_release(&state->layers[i]);
    }
}

void file_state_assign(struct file_state *to, const struct file_state *from)
{
    struct file_state old = *to;
    for (size_t i = 0; i < VOLUME_MAX; i++) {
        to->trees[i] = node_hold(from->trees[i]);
        to->layers[i] = layer_hold(from->layers[i]);
    }
    file_state_release(&old);
}

void file_state_ground(struct file_state *state, const struct file_state *other)
{
    for (size_t i = 0; i < VOLUME_MAX; i++)
        state->layers[i] = layer_hold(other->layers[i]);
}

int file_state_reach(struct file_state *state, const struct volume_set *volumes)
{
    TRY(nest_put_trees(volumes, state));
    for (size_t i = 0; i < volumes->mounted; i++)
        TRY(layer_reach(&state->layers[i], state->trees[i], volumes->bases[i].blob_dir,
                        volumes->store));
    return 0;
}

uint64_t file_state_reach_cost(const struct file_state *state, const struct volume_set *volumes,
                               uint64_t limit)
{
    uint64_t cost = 0;
    for (size_t i = 0; i < volumes->mounted; i++)
        cost +=
            change_cost(volumes->bases[i].blob_dir,
                        layer_for(state->layers[i], state->trees[i])->tree, state->trees[i], limit);
    return cost;
}
