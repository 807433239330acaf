#include "fs/hide/home_front.h"

#include <mntent.h>

#include "base/host.h"
#include "base/io.h"
#include "base/secret_scan.h"

enum {
    FILE_COPIED_MAX = 1 << 20, /* a larger one is shown read-only */
    ALL_COPIED_MAX = 8 << 20,
    SEARCHED_MAX = 2000, /* entries that are looked at for other groups */
    SEARCH_DEPTH = 2,
};

struct planner {
    struct volume_set *volumes;
    struct base *home;
    string_list mounts; /* below home */
    size_t copied, searched;
};

static int list_mounts(struct planner *planner)
{
    FILE *table = setmntent("/proc/self/mounts", "re");
    if (!table)
        return fail_errno("list the mounts");
    for (const struct mntent *mount; (mount = getmntent(table));) {
        const char *rest = path_below(mount->mnt_dir, planner->home->path);
        if (rest && *rest)
            vec_push(&planner->mounts, copy_string(mount->mnt_dir));
    }
    endmntent(table);
    return 0;
}

static bool is_script(const char *name)
{
    return strstr(name, "sh") || strstr(name, "profile") || strstr(name, "login");
}

/* Returns whether there was room for it. */
static bool copy_file(struct planner *planner, int dir, struct node *node, bool is_settings)
{
    auto_vec buffer content = {0};
    if (node->size > FILE_COPIED_MAX || planner->copied + (size_t)node->size > ALL_COPIED_MAX ||
        read_file(dir, node->name, &content) < 0)
        return false;
    if (is_settings)
        drop_secrets(&content, is_script(node->name));
    planner->copied += content.count;
    node->size = (off_t)content.count;
    node->unread = false;
    node->link_group = 0;
    node_set_bytes(node, content.at);
    return true;
}

/* Rootless, overlayfs cannot copy up an entry of a group that has no number here, and so nothing
 * below it can be written. One in the front has the user's own group. Returns whether `node` is
 * such, or leads to one. */
static bool take_other_groups(struct planner *planner, int parent, struct node *node, int depth)
{
    bool is_other = node->gid != 0 && node->uid == 0;
    if (!node_is_dir(node))
        return is_other && (S_ISLNK(node->mode) ||
                            (S_ISREG(node->mode) && copy_file(planner, parent, node, false)));
    auto_fd int dir = is_other || depth < SEARCH_DEPTH ? open_dir(parent, node->name) : -1;
    auto_strings string_list names = {0};
    if (dir >= 0)
        (is_other ? list_dir : list_subdirs)(dir, &names);
    for (size_t i = 0; i < names.count && planner->searched++ < SEARCHED_MAX; i++) {
        auto_node struct node *child = NULL;
        if (node_load(dir, names.at[i], &child) == 0 &&
            take_other_groups(planner, dir, child, depth + 1))
            node_put(node, child->name, node_hold(child));
    }
    return is_other || node->children.count;
}

static void note_source(const struct planner *planner, const char *path)
{
    struct stat status;
    if (lstat(path, &status) == 0)
        vec_push(&planner->home->sources,
                 (struct front_source){copy_string(path_below(path, planner->home->path)),
                                       status.st_ino, status.st_ctim});
}

static int plan_dir(struct planner *planner, int parent, const char *path, struct node *node);

/* Returns 1 if the entry belongs in the front. */
static int plan_entry(struct planner *planner, int dir, const char *path, struct node *node,
                      enum visibility visibility)
{
    struct volume_set *volumes = planner->volumes;
    const char *within = path_below(path, planner->home->path);
    bool is_closed = within[1] == '.' || path_below_any(path, &volumes->view.home.closed);
    if (S_ISLNK(node->mode))
        return 1;
    if (S_ISREG(node->mode) && visibility == PATH_SHOWN) {
        note_source(planner, path);
        if (!copy_file(planner, dir, node, is_closed)) {
            node->size = 0;
            node->unread = false;
            vec_push(&volumes->shared, copy_string(path));
        }
        return 1;
    }
    if (!node_is_dir(node))
        return 0;
    /* A layer shows no mount below it, and rootless may not have one. A bind would cover a nested
     * workspace. */
    bool is_in_mount = path_below_any(path, &planner->mounts);
    if (visibility == PATH_PARTLY_SHOWN || (is_in_mount ? volumes_lead_to_nested(volumes, path)
                                                        : path_holds_any(path, &planner->mounts)))
        return plan_dir(planner, dir, path, node) < 0 ? 0 : 1;
    if (is_in_mount) {
        node->opaque = true;
        vec_push(&volumes->shared, copy_string(path));
        return 1;
    }
    if (!host.privileged && (!is_closed || node->gid != 0))
        take_other_groups(planner, dir, node, 1);
    vec_push(&planner->home->grafts, copy_string(within));
    return 1;
}

static int plan_dir(struct planner *planner, int parent, const char *path, struct node *node)
{
    const struct view *view = &planner->volumes->view;
    struct home_rules rules = view->home;
    rules.home = planner->home->path;
    auto_fd int dir = open_dir(parent, parent == AT_FDCWD ? path : node->name);
    auto_strings string_list names = {0};
    TRY(dir);
    note_source(planner, path);
    TRY(list_dir(dir, &names));
    node->opaque = true;
    vec_each(name, &names) {
        auto_free char *below = format_string("%s/%s", path, *name);
        auto_node struct node *child = NULL;
        enum visibility visibility = home_visibility(&rules, below);
        if (visibility != PATH_HIDDEN && !string_list_has(&view->hidden, below) &&
            !volumes_have_snapshot_of(planner->volumes, below) &&
            node_load(dir, *name, &child) == 0 &&
            plan_entry(planner, dir, below, child, visibility))
            node_put(node, *name, node_hold(child));
    }
    return 0;
}

/* Where something is mounted below what is hidden. */
static void add_mount_point(const struct base *home, const char *path)
{
    const char *within = path_below(path, home->path);
    auto_free char *parts = copy_string(within && *within ? within + 1 : "");
    struct node *dir = home->parts.front;
    struct stat status;
    for (char *rest = parts, *part; *parts && dir->opaque && (part = strsep(&rest, "/"));) {
        if (!node_child(dir, part)) {
            bool is_dir = rest || stat(path, &status) < 0 || S_ISDIR(status.st_mode);
            node_put(dir, part, node_new(part, is_dir ? S_IFDIR | 0755 : S_IFREG | 0644));
            node_child(dir, part)->opaque = is_dir;
        }
        dir = node_child(dir, part);
    }
}

int home_front_plan(struct volume_set *volumes, struct base *home)
{
    struct planner planner = {volumes, home, {0}, 0, 0};
    string_list_free(&volumes->shared);
    home->parts.front = NULL;
    home->grafts = (string_list){0};
    memset(&home->sources, 0, sizeof home->sources);
    int result = list_mounts(&planner);
    if (result == 0)
        result = node_load(home->blob_dir->dir, ".", &home->parts.front);
    if (result == 0)
        result = plan_dir(&planner, AT_FDCWD, home->path, home->parts.front);
    string_list_free(&planner.mounts);
    TRY(result);
    vec_each(path, &volumes->view.read_only)
        add_mount_point(home, *path);
    for (size_t i = 0; i < volumes->mounted; i++)
        add_mount_point(home, volumes->bases[i].path);
    home->blob_dir->parts = &home->parts;
    return 0;
}

void home_front_free(struct base *home)
{
    node_release(&home->parts.front);
    string_list_free(&home->grafts);
    vec_each(source, &home->sources)
        free(source->path);
    vec_free(&home->sources);
}
