#include "fs/mask.h"

#include <sys/stat.h>

#include "base/host.h"
#include "base/io.h"
#include "fs/copy.h"

void mask_stash(const struct family *family, const char *path, struct stash *stash)
{
    vec_each(hidden, &family->view.hidden) {
        const char *rest = path_below(*hidden, path);
        if (rest && *rest)
            vec_push(&stash->hidden, copy_string(rest));
    }
}

/* Adds a whiteout, if its directory exists. The directories above it show the host's attributes. */
static void add_whiteout(struct node *tree, int base, const char *path)
{
    auto_fd int parent = open_parent_in_root(base, path, O_PATH);
    auto_free char *parts = copy_string(path + 1);
    for (char *rest = parts, *part;
         parent >= 0 && node_is_dir(tree) && (part = strsep(&rest, "/"));) {
        struct node *next = rest ? node_child(tree, part) : node_new(part, S_IFCHR);
        auto_free char *above = must(strndup(path, (size_t)(part - parts)));
        auto_fd int dir = next ? -1 : open_in_root(base, above, O_PATH);
        if (!next && node_load(dir, part, &next) < 0)
            return;
        if (next != node_child(tree, part))
            node_put(tree, part, next);
        tree = next;
    }
}

static int write_mask(struct family *family, size_t index)
{
    struct base *base = &family->bases[index];
    auto_node struct node *tree = node_new(".", S_IFDIR | 0755);
    mask_stash(family, base->path, base->stash);
    vec_each(path, &base->stash->hidden)
        add_whiteout(tree, base->stash->dir, *path);
    if (!tree->children.count)
        return 0;
    if (!family->masks)
        TRY(stash_create(family->dir, &family->masks));
    auto_fd int dir = make_dir(family->masks->dir, volume_name(index));
    TRY(dir);
    vec_push(&base->fixed_layers, copy_string(ENTRY_PATH(family->masks->dir, volume_name(index))));
    return copy_into_empty(&(struct copy){.destination = dir}, tree);
}

static bool is_read_only(const struct family *family, const char *path)
{
    const char *rest;
    size_t volume = family_volume_of(family, path, &rest);
    vec_each(shown, &family->view.read_only)
        if (path_below(*shown, path))
            return false; /* asked for by name */
    return path_below_any(path, &family->view.read_only) ||
           (!family->bases[volume].is_snapshot && path_below_any(path, &family->shared)) ||
           (volume == 0 && family_shares_system(family));
}

int mask_family(struct family *family)
{
    for (size_t i = 0; i < family->count; i++)
        if (family->bases[i].is_hosts)
            TRY(write_mask(family, i));
    vec_each(path, &family->view.hidden)
        if (is_read_only(family, *path) && !path_below_any(*path, &family->covered))
            vec_push(&family->covered, copy_string(*path));
    return 0;
}
