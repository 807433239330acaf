#include "fs/volume/reuse.h"

#include "base/fault.h"
#include "base/io.h"
#include "fs/volume/drift.h"
#include "fs/volume/kept_bases.h"
#include "fs/volume/nest.h"
#include "store/hash.h"

/* A copy that costs no more is made in a few milliseconds. */
enum { WORTH_KEEPING = 500 };

struct reuse {
    const struct volume_set *volumes;
    const char *path;
    struct copy *copy;
    struct node **times;
    int all;
    uint64_t key;
    struct drift drift; /* from the base that was last looked at */
};

static uint64_t key_for(const struct volume_set *volumes, const char *path,
                        const string_list *hidden)
{
    uint64_t key = checksum(path, strlen(path), volumes->nests ? nest_hash_dirs(volumes, path) : 0);
    vec_each(each, hidden)
        key = checksum(*each, strlen(*each), key);
    return key | 1;
}

static bool is_worth_keeping(const struct walk *source)
{
    auto_node struct node *nothing = node_new(".", 0);
    return change_cost(source->base, nothing, NULL, WORTH_KEEPING) > WORTH_KEEPING;
}

/* Opens the workspace's copy in a base. The directories above it are renewed if they may be. */
static int open_copy(const struct reuse *reuse, const struct kept_base *base)
{
    auto_fd int layer = make_dir(reuse->all, SHORT_TEXT("%s/" KEPT_LAYER, base->name));
    TRY(layer);
    return (base->is_used ? nest_open_snapshot : nest_make_dirs)(reuse->volumes, layer,
                                                                 reuse->path);
}

static int compare(struct reuse *reuse, const struct kept_base *base)
{
    auto_vec stamp_list known = {0};
    TRY(kept_base_read_stamps(reuse->all, base, &known));
    int dir = open_copy(reuse, base);
    TRY(dir);
    auto_blob_dir struct blob_dir *copy = blob_dir_adopt(NULL, dir);
    return drift_find(&reuse->drift, &reuse->copy->walk, copy, &known);
}

static int fill(struct reuse *reuse, struct kept_base *base)
{
    struct copy *copy = reuse->copy;
    auto_fd int dir = copy->destination = open_copy(reuse, base);
    TRY(dir);
    TRY(kept_base_remove_record(reuse->all, base));
    TRY(base->is_whole ? drift_update(&reuse->drift, copy)
                       : drift_copy_anew(&reuse->drift, copy, reuse->volumes->dir));
    fault_wait("hold-kept-base");
    base->has_links |= copy->linked;
    base->bytes = reuse->drift.bytes;
    return kept_base_write_record(reuse->all, base, &reuse->drift.stamps);
}

/* An update has one process, and a new copy one for each core. */
static bool is_worth_updating(const struct drift *drift)
{
    return drift->changed_cost <= WORTH_KEEPING || drift->changed_cost <= drift->cost / 2;
}

/* Returns whether the base now equals the workspace. Where it fails, a new copy may not. */
static bool make_equal(struct reuse *reuse, struct kept_base *base)
{
    const struct drift *drift = &reuse->drift;
    if (compare(reuse, base) < 0)
        return false;
    if (!drift->tree)
        return !drift->new_stamps || kept_base_write_record(reuse->all, base, &drift->stamps) == 0;
    if (base->is_used)
        return (*reuse->times = drift_as_times(drift, reuse->copy->walk.base)) != NULL;
    return is_worth_updating(drift) && fill(reuse, base) == 0;
}

/* It tries the one that was last taken, and then the last that nobody uses. */
static const struct kept_base *find_equal(struct reuse *reuse, const kept_base_list *list)
{
    bool is_first = true;
    vec_each(base, list) {
        if (!base->is_whole || (base->is_used && !is_first))
            continue;
        if (make_equal(reuse, base))
            return base;
        if (!base->is_used)
            break;
        is_first = false;
    }
    return NULL;
}

static int take(const struct reuse *reuse, const struct kept_base *base)
{
    reuse->copy->linked = base->has_links;
    TRY(kept_base_use(reuse->all, base, reuse->volumes->dir, reuse->volumes->count));
    return 1;
}

static int take_any(struct reuse *reuse)
{
    auto_vec kept_base_list list = {0};
    auto_fd int lock = kept_bases_lock(reuse->all, reuse->key);
    TRY(lock);
    TRY(kept_bases_list(reuse->all, reuse->key, &list));
    const struct kept_base *equal = find_equal(reuse, &list);
    if (equal)
        return take(reuse, equal);
    if (!is_worth_keeping(&reuse->copy->walk))
        return 0;
    struct kept_base base;
    TRY(kept_base_create(reuse->all, reuse->key, &base));
    TRY(fill(reuse, &base));
    return take(reuse, &base);
}

int reuse_kept_base(const struct volume_set *volumes, const char *path, struct copy *copy,
                    struct node **times)
{
    if (!stamps_work_in(copy->walk.base->dir))
        return 0;
    auto_fd int all = kept_bases_open();
    TRY(all);
    struct reuse reuse = {volumes, path, copy,
                          times,   all,  .key = key_for(volumes, path, &copy->walk.base->hidden)};
    int result = take_any(&reuse);
    drift_free(&reuse.drift);
    return result;
}
