#include "fs/track/scan.h"

#include "base/io.h"
#include "fs/tree/base.h"

/* One name, as each of the trees has it. */
struct place {
    const char *name, *path;
    const struct watch_entry *watched; /* NULL: not in the upper directory */
    const struct node *old, *lower;
    bool hides_base;       /* an ancestor is opaque in the new tree */
    bool lower_hides_base; /* in the lower state */
    bool unshared;         /* in the upper directory */
    bool whole;            /* an ancestor is being read in full */
};

/* Inode numbers are reused, so a link group is an inode in one scan. */
static uint64_t link_salt;

static int scan_entry(const struct scan *scan, int dir, const struct place *place,
                      struct node **ret);

static int scan_child(const struct scan *scan, int dir, const struct place *parent,
                      struct node *node, const char *name)
{
    auto_free char *path = format_string("%s/%s", parent->path, name);
    struct place place = {
        .name = name,
        .path = path,
        .watched = watch_entry_child(parent->watched, name),
        .old = node_child(parent->old, name),
        .lower = node_child(parent->lower, name),
        .hides_base = parent->hides_base || node->opaque,
        .lower_hides_base = parent->lower_hides_base || (parent->lower && parent->lower->opaque),
        .unshared = parent->unshared || (parent->watched && parent->watched->is_unshared),
        .whole = parent->whole,
    };
    struct node *child = NULL;
    TRY(scan_entry(scan, dir, &place, &child));
    if (!child->mode && (place.hides_base || !base_has(scan->base, path)))
        node_release(&child);
    node_put(node, name, child);
    return 0;
}

static int scan_whole_dir(const struct scan *scan, int dir, struct place place, struct node *node)
{
    auto_strings string_list names = {0};
    TRY(list_dir(dir, &names));
    node->opaque = place.whole = true;
    vec_each(name, &names)
        TRY(scan_child(scan, dir, &place, node, *name));
    return 0;
}

/* Whether a new upper directory shows just the lower state's directory and its own entries. */
static bool extends_lower(const struct place *place)
{
    return !place->unshared && !place->watched->is_unshared &&
           place->hides_base == place->lower_hides_base;
}

static int scan_dir(const struct scan *scan, int parent, const struct place *place,
                    struct node *node)
{
    if (place->watched && place->watched->is_plain) {
        auto_free char *upper = format_string("%s%s", scan->volume, place->path);
        node_refer(node, scan->sealed, upper);
        return 0;
    }
    TRY(node_list(place->old));
    TRY(node_list(place->lower));
    auto_fd int opened = *place->path ? open_dir(parent, place->name) : -1;
    int dir = *place->path ? opened : parent;
    TRY(dir);
    if (place->whole || (place->watched->replaced && !extends_lower(place)))
        return scan_whole_dir(scan, dir, *place, node);
    const struct node *start = place->watched->replaced ? place->lower : place->old;
    if (start) {
        node->opaque = start->opaque || !node_is_dir(start);
        node_share_children(node, start);
    }
    for (const struct watch_entry *child = place->watched->marked; child;
         child = child->next_marked)
        TRY(scan_child(scan, dir, place, node, child->name));
    return 0;
}

static bool unchanged(const struct node *node, const struct node *old)
{
    return old && S_ISREG(node->mode) && !node->link_group && !old->link_group &&
           node_same_attributes(node, old) && content_same(node, old);
}

static int save_content(const struct scan *scan, int dir, const struct place *place,
                        struct node *node)
{
    bool large = node->size >= CONTENT_LARGE;
    auto_free char *upper = place->watched && (large || scan->sealed)
                                ? format_string("%s%s", scan->volume, place->path)
                                : NULL;
    /* A blob directory is opened by one path, which has a limit that a tree does not. */
    if (scan->sealed && upper && strlen(upper) < PATH_MAX) {
        node_refer(node, scan->sealed, upper);
        blob_dir_add_bytes(scan->sealed, (uint64_t)node->size);
        return 0;
    }
    auto_fd int fd = open_at(dir, node->name, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_NOATIME);
    fd = fd == -EPERM ? open_at(dir, node->name, O_RDONLY | O_NOFOLLOW | O_NONBLOCK) : fd;
    auto_fd int real = upper ? open_in_root(scan->uppers, upper, O_RDONLY | O_NONBLOCK) : -1;
    TRY(fd);
    auto_node struct node *earlier = node_hold(place->old);
    if (large && !earlier)
        earlier = content_in(scan->base, place->path);
    int result = content_save(node, fd, real, earlier, scan->blobs);
    return result < 0 ? fail_context(result, "%s", place->path + 1) : 0;
}

/* The entry stays marked. The scan that reads it can then share content with the last that did. */
static void keep_for_later(struct node *node, const struct node *old)
{
    if (node_is_dir(node) && node_is_dir(old)) {
        node->opaque = old->opaque;
        node_share_children(node, old);
    } else if (node->unread && old && S_ISREG(old->mode)) {
        node->content = pages_hold(old->content);
        if (old->source)
            node_refer(node, old->source, old->source_path);
    }
    node->unread = S_ISREG(node->mode) || node_is_dir(node);
}

static int scan_entry(const struct scan *scan, int dir, const struct place *place,
                      struct node **ret)
{
    auto_node struct node *node = NULL;
    TRY(node_load(dir, place->name, &node));
    /* An overlay can give two names of one copied-up inode different numbers. */
    if (node->link_group)
        node->link_group = link_salt ^ (place->watched ? place->watched->inode : node->link_group);
    if (place->watched && place->watched->is_deferred)
        keep_for_later(node, place->old);
    else if (node_is_dir(node))
        TRY(scan_dir(scan, dir, place, node));
    else if (node->unread && scan->blobs)
        TRY(save_content(scan, dir, place, node));
    *ret = node_hold(unchanged(node, place->old) ? place->old : node);
    return 0;
}

int scan_volume(const struct scan *scan, const struct watch_entry *watched, struct node **tree)
{
    if (!watched || !watched->is_marked)
        return 0;
    link_salt += (uint64_t)1 << 40;
    struct place root = {
        .name = ".", .path = "", .watched = watched, .old = *tree, .lower = scan->lower};
    struct node *scanned = NULL;
    TRY(scan_entry(scan, scan->mount, &root, &scanned));
    node_drop(*tree);
    *tree = scanned;
    return 0;
}
