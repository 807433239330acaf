#include "fs/track/measure.h"

#include "base/io.h"
#include "fs/tree/content.h"
#include "fs/tree/walk.h"

struct meter {
    const struct files *files;
    size_t volume;
    uint64_t cost, limit;
    /* A capture stores only the changed blocks of a large file that it has seen. */
    bool for_capture;
};

static bool was_saved(const struct meter *meter, const char *path)
{
    const struct base *base = &meter->files->volumes->bases[meter->volume];
    const struct node *saved = node_find(meter->files->now.trees[meter->volume], path);
    auto_node struct node *in_base = saved ? NULL : content_in(base->blob_dir, path);
    return in_base || (saved && saved->size >= CONTENT_LARGE);
}

static void measure_listed(struct meter *meter, int dir, const char *path);

static void measure_name(struct meter *meter, int parent, const char *above, const char *name,
                         const struct watch_entry *watched)
{
    struct stat status;
    if (++meter->cost > meter->limit || fstatat(parent, name, &status, AT_SYMLINK_NOFOLLOW) < 0)
        return;
    auto_free char *path = format_string("%s/%s", above, name);
    uint64_t size_cost = entry_cost(status.st_blocks * 512) - 1;
    if (size_cost && !(meter->for_capture && was_saved(meter, path)))
        meter->cost += size_cost;
    auto_fd int dir = S_ISDIR(status.st_mode) ? open_dir(parent, name) : -1;
    if (dir >= 0 && (!watched || watched->replaced))
        measure_listed(meter, dir, path);
    else if (dir >= 0)
        for (watched = watched->marked; watched && meter->cost <= meter->limit;
             watched = watched->next_marked)
            measure_name(meter, dir, path, watched->name, watched);
}

static void measure_listed(struct meter *meter, int dir, const char *path)
{
    /* Counting names is quick, and decides most large cases. */
    auto_strings string_list names = {0};
    if (meter->cost + dir_cost(dir, meter->limit - meter->cost) > meter->limit)
        meter->cost = meter->limit + 1;
    else if (list_dir(dir, &names) == 0)
        vec_each(name, &names)
            measure_name(meter, dir, path, *name, NULL);
}

static uint64_t unsaved_cost(struct files *files, uint64_t limit, bool for_capture)
{
    struct meter meter = {.files = files, .limit = limit, .for_capture = for_capture};
    watch_read(&files->watch);
    if (!files->watch.blind && !files->watch.new_names)
        return files->watch.marks;
    for (; meter.volume < files->volumes->mounted && meter.cost <= limit; meter.volume++) {
        const struct watch_entry *top =
            watch_entry_child(&files->watch.root, volume_name(meter.volume));
        bool unknown = files->watch.blind || !top || top->replaced;
        auto_fd int dir =
            unknown || top->marked ? open_dir(files->uppers, volume_name(meter.volume)) : -1;
        if (dir >= 0 && unknown)
            measure_listed(&meter, dir, "");
        else if (dir >= 0)
            for (const struct watch_entry *watched = top->marked; watched;
                 watched = watched->next_marked)
                measure_name(&meter, dir, "", watched->name, watched);
    }
    return meter.cost;
}

bool files_worth_sealing(struct files *files)
{
    for (size_t i = 0; i < files->volumes->mounted; i++)
        if (layer_depth(files->lower.layers[i]) >= LAYERS_MAX)
            return false;
    return unsaved_cost(files, LARGE_CHANGE, true) > LARGE_CHANGE;
}

/* A rewind would keep the mount's layers on disk, also those that the state has no use for. */
static uint64_t dead_weight(const struct layer *lower, const struct layer *wanted)
{
    uint64_t bytes = 0;
    for (; lower->below; lower = lower->below) {
        for (const struct layer *each = wanted; each; each = each->below)
            if (each == lower)
                return entry_cost((off_t)bytes) - 1;
        bytes += lower->blob_dir->bytes;
    }
    return entry_cost((off_t)bytes) - 1;
}

bool files_rewind_exceeds(struct files *files, const struct file_state *state, uint64_t limit)
{
    uint64_t cost = unsaved_cost(files, limit, false);
    for (size_t i = 0; i < files->volumes->mounted; i++)
        cost += dead_weight(files->lower.layers[i], state->layers[i]);
    for (size_t i = 0; i < files->volumes->mounted && cost <= limit; i++)
        cost += change_cost(files->volumes->bases[i].blob_dir, files->now.trees[i], state->trees[i],
                            limit - cost);
    return cost > limit;
}
