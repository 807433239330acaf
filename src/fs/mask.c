#include "fs/mask.h"

#include <sys/stat.h>

#include "base/host.h"
#include "base/io.h"
#include "base/view.h"
#include "fs/copy.h"
#include "fs/home_front.h"
#include "fs/ssh_settings.h"

/* What the rules hide of home now, for where home has no front to keep later entries out. */
static void list_hidden(const struct family *family, const char *path, string_list *hidden)
{
    struct home_rules rules = family->view.home;
    rules.home = family->home;
    if (family->view.has_home_rules && rules.home[0] && rules.home[1] &&
        path_below(rules.home, path))
        home_list_hidden(&rules, rules.home, hidden);
}

static void hide_within(const string_list *hidden, const char *path, struct stash *stash)
{
    vec_each(each, hidden) {
        const char *rest = path_below(*each, path);
        if (rest && *rest)
            vec_push(&stash->hidden, copy_string(rest));
    }
}

void mask_stash(const struct family *family, const char *path, struct stash *stash)
{
    auto_strings string_list in_home = {0};
    list_hidden(family, path, &in_home);
    hide_within(&family->view.hidden, path, stash);
    hide_within(&in_home, path, stash);
}

/* The directories above it show the host's attributes. One that the host lacks is made, so that
 * the path stays hidden when it comes. */
static void add_whiteout(struct node *tree, int base, const char *path)
{
    auto_free char *parts = copy_string(path + 1);
    for (char *rest = parts, *part; node_is_dir(tree) && (part = strsep(&rest, "/"));) {
        if (tree->opaque && !node_child(tree, part))
            return;
        struct node *next = rest ? node_child(tree, part) : node_new(part, S_IFCHR);
        auto_free char *above = must(strndup(path, (size_t)(part - parts)));
        auto_fd int dir = next ? -1 : open_in_root(base, above, O_PATH);
        if (dir >= 0 && node_load(dir, part, &next) < 0)
            return;
        if (!next || !next->mode) {
            node_drop(next);
            next = node_new(part, S_IFDIR | 0755);
        }
        if (rest && !node_is_dir(next) && next != node_child(tree, part))
            return node_drop(next);
        if (next != node_child(tree, part))
            node_put(tree, part, next);
        tree = next;
    }
}

static bool has_front(const struct family *family)
{
    return family->view.has_home_rules && family->bases[HOME_VOLUME].is_hosts;
}

static int write_mask(struct family *family, size_t index)
{
    struct base *base = &family->bases[index];
    auto_node struct node *tree =
        base->parts.front ? node_hold(base->parts.front) : node_new(".", S_IFDIR | 0755);
    hide_within(&family->view.hidden, base->path, base->stash);
    /* A directory above another volume can be renamed, which would uncover the host's. */
    for (size_t i = 1; index == 0 && !family->view.is_flat && i < family->mounted; i++)
        vec_push(&base->stash->hidden, copy_string(family->bases[i].path));
    vec_each(path, &base->stash->hidden)
        if (index || !view_lacks(*path))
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
        if (strcmp(*shown, path) == 0)
            return false; /* asked for by name */
    return path_below_any(path, &family->view.read_only) ||
           (!family->bases[volume].is_snapshot && path_below_any(path, &family->shared)) ||
           (volume == 0 && family_shares_system(family));
}

int mask_family(struct family *family)
{
    if (has_front(family))
        TRY(home_front_plan(family, &family->bases[HOME_VOLUME]));
    else if (!family->view.image.count && !family_has_snapshot_of(family, family->home))
        list_hidden(family, "/", &family->view.hidden);
    for (size_t i = 0; i < family->count; i++)
        if (family->bases[i].is_hosts)
            TRY(write_mask(family, i));
    if (family_shares_system(family))
        TRY(ssh_settings_copy(family));
    vec_each(path, &family->view.hidden)
        if (is_read_only(family, *path))
            vec_push(&family->covered, copy_string(*path));
    return 0;
}

void mask_list(const struct family *family, string_list *paths)
{
    auto_strings string_list all = {0};
    struct stat status;
    vec_each(path, &family->view.hidden)
        vec_push(&all, copy_string(*path));
    if (!family->view.image.count)
        list_hidden(family, "/", &all);
    string_list_sort(&all);
    vec_each(path, &all) {
        bool is_shown = string_list_has(&family->view.read_only, *path) ||
                        (path_below_any(*path, &family->view.read_only) &&
                         !string_list_has(&family->view.hidden, *path));
        if (!is_shown && !path_below_any(*path, paths) && lstat(*path, &status) == 0)
            vec_push(paths, copy_string(*path));
    }
}
