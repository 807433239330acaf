#include "fs/hide/mask.h"

#include <sys/stat.h>

#include "base/host.h"
#include "base/io.h"
#include "base/view.h"
#include "fs/copy/copy.h"
#include "fs/hide/front_update.h"
#include "fs/hide/home_front.h"
#include "fs/hide/ssh_settings.h"

/* What the rules hide of home now, for where home has no front to keep later entries out. */
static void list_hidden(const struct volume_set *volumes, const char *path, string_list *hidden)
{
    struct home_rules rules = volumes->view.home;
    rules.home = volumes->home;
    if (volumes->view.has_home_rules && rules.home[0] && rules.home[1] &&
        path_below(rules.home, path))
        home_list_hidden(&rules, rules.home, hidden);
}

static void hide_within(const string_list *hidden, const char *path, struct blob_dir *blob_dir)
{
    vec_each(each, hidden) {
        const char *rest = path_below(*each, path);
        if (rest && *rest)
            vec_push(&blob_dir->hidden, copy_string(rest));
    }
}

void mask_blob_dir(const struct volume_set *volumes, const char *path, struct blob_dir *blob_dir)
{
    auto_strings string_list in_home = {0};
    list_hidden(volumes, path, &in_home);
    hide_within(&volumes->view.hidden, path, blob_dir);
    hide_within(&in_home, path, blob_dir);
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

static bool has_front(const struct volume_set *volumes)
{
    return volumes->view.has_home_rules && volumes->bases[HOME_VOLUME].is_hosts;
}

static int write_mask(struct volume_set *volumes, size_t index)
{
    struct base *base = &volumes->bases[index];
    auto_node struct node *tree =
        base->parts.front ? node_hold(base->parts.front) : node_new(".", S_IFDIR | 0755);
    hide_within(&volumes->view.hidden, base->path, base->blob_dir);
    /* A directory above another volume can be renamed, which would uncover the host's. */
    for (size_t i = 1; index == 0 && !volumes->view.is_flat && i < volumes->mounted; i++)
        vec_push(&base->blob_dir->hidden, copy_string(volumes->bases[i].path));
    vec_each(path, &base->blob_dir->hidden)
        if (index || !view_lacks(*path))
            add_whiteout(tree, base->blob_dir->dir, *path);
    if (!tree->children.count && !base->parts.front)
        return 0;
    if (!volumes->masks)
        TRY(blob_dir_create(volumes->store, &volumes->masks));
    auto_fd int dir = make_dir(volumes->masks->dir, volume_name(index));
    TRY(dir);
    vec_push(&base->fixed_layers, copy_string(ENTRY_PATH(volumes->masks->dir, volume_name(index))));
    return copy_into_empty(&(struct copy){.destination = dir}, tree);
}

static bool is_read_only(const struct volume_set *volumes, const char *path)
{
    const char *rest;
    size_t volume = volume_of(volumes, path, &rest);
    vec_each(shown, &volumes->view.read_only)
        if (strcmp(*shown, path) == 0)
            return false; /* asked for by name */
    return path_below_any(path, &volumes->view.read_only) ||
           (!volumes->bases[volume].is_snapshot && path_below_any(path, &volumes->shared)) ||
           (volume == 0 && volumes_share_system(volumes));
}

int mask_volumes(struct volume_set *volumes)
{
    if (has_front(volumes))
        TRY(home_front_plan(volumes, &volumes->bases[HOME_VOLUME]));
    else if (!volumes->view.image.count && !volumes_have_snapshot_of(volumes, volumes->home))
        list_hidden(volumes, "/", &volumes->view.hidden);
    for (size_t i = 0; i < volumes->count; i++)
        if (volumes->bases[i].is_hosts)
            TRY(write_mask(volumes, i));
    if (volumes_share_system(volumes))
        TRY(ssh_settings_copy(volumes));
    vec_each(path, &volumes->view.hidden)
        if (is_read_only(volumes, *path))
            vec_push(&volumes->covered, copy_string(*path));
    return 0;
}

bool mask_refresh(struct volume_set *volumes)
{
    struct base *home = &volumes->bases[HOME_VOLUME];
    if (!has_front(volumes) || !front_is_stale(home))
        return false;
    scoped(home_front_free) struct base earlier = *home;
    if (home_front_plan(volumes, home) < 0) {
        struct base failed = *home;
        *home = earlier;
        earlier = failed;
        return false;
    }
    vec_each(path, &home->blob_dir->hidden)
        add_whiteout(home->parts.front, home->blob_dir->dir, *path);
    auto_fd int dir = open_dir(volumes->masks->dir, volume_name(HOME_VOLUME));
    return front_update(dir, &earlier, home);
}

void mask_list(const struct volume_set *volumes, string_list *paths)
{
    auto_strings string_list all = {0};
    struct stat status;
    vec_each(path, &volumes->view.hidden)
        vec_push(&all, copy_string(*path));
    if (!volumes->view.image.count)
        list_hidden(volumes, "/", &all);
    string_list_sort(&all);
    vec_each(path, &all) {
        bool is_shown = string_list_has(&volumes->view.read_only, *path) ||
                        (path_below_any(*path, &volumes->view.read_only) &&
                         !string_list_has(&volumes->view.hidden, *path));
        if (!is_shown && !path_below_any(*path, paths) && lstat(*path, &status) == 0)
            vec_push(paths, copy_string(*path));
    }
}
