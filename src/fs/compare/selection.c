#include "fs/compare/selection.h"

#include "base/io.h"
#include "fs/compare/git_mirror.h"
#include "fs/tree/content.h"
#include "fs/tree/paths.h"
#include "fs/tree/versions.h"
#include "fs/tree/walk.h"

/* Leaves room for the name of a draft, and for the directory of a layer. */
enum { PATH_LIMIT = PATH_MAX - 64 };

/* What kind of directory an entry lies in. */
enum place { WORKING_TREE, GIT_DIR, GIT_DATA, GIT_SETTINGS, COPIED_WHOLE };

struct collector {
    struct walk walk;
    const struct selection *selection;
    struct ignore from, to;
    const char *prefix;
    change_list *changes;
    buffer *retimed;
    size_t parent;
    enum place place;
};

static bool leads_to_any(const char *dir, const string_list *paths)
{
    vec_each(path, paths)
        if (path_below(*path, dir))
            return true;
    return false;
}

bool selection_leaves_out(const struct selection *selection, const char *path)
{
    const string_list *paths = &selection->paths;
    return path_below_any(path, &selection->excluded) ||
           (paths->count && !path_below_any(path, paths) && !leads_to_any(path, paths));
}

/* Naming `src` does not bring src/__pycache__, and naming `dist` brings all of an ignored dist. */
bool selection_ignores(const struct selection *selection, struct ignore *ignore, const char *path,
                       bool is_dir)
{
    if (selection->with_ignored || !ignore_matches(ignore, path, is_dir) ||
        leads_to_any(path, &selection->paths))
        return false;
    vec_each(named, &selection->paths) {
        const char *rest = path_below(*named, ignore->top);
        if (rest && *rest && path_below(path, *named) && ignore_has_rule(ignore, *named, true))
            return false;
    }
    return true;
}

static bool has_entry(const struct ignore *side, const char *dir, const char *name)
{
    auto_node struct node *node = view_entry(&side->view, dir, name);
    return node->mode;
}

static bool is_repository(const struct collector *collector, const struct pair *pair,
                          const char *path)
{
    return (node_is_dir(pair->from) && is_git_dir(&collector->from.view, path)) ||
           (node_is_dir(pair->to) && is_git_dir(&collector->to.view, path));
}

static bool is_object_store(const struct collector *collector, const char *name)
{
    return collector->place == GIT_DIR &&
           (strcmp(name, "objects") == 0 || strcmp(name, "lfs") == 0);
}

static enum change_kind classify_in_git(const struct collector *collector, const struct pair *pair,
                                        const char *path, enum place *inner)
{
    static const char *const settings[] = {"config",       "config.worktree", "hooks",     "info",
                                           "rebase-merge", "rebase-apply",    "sequencer", NULL};
    static const char *const data[] = {"refs", "logs", "reftable", NULL};
    const char *name = pair->to->name, *suffix = strrchr(name, '.');
    if (collector->place == GIT_DATA)
        return CHANGE_GIT_DATA;
    if (collector->place == GIT_SETTINGS)
        return (suffix && strcmp(suffix, ".sample") == 0) || strcmp(name, "refs") == 0
                   ? CHANGE_GIT_DATA
                   : CHANGE_SETTING;
    if (is_repository(collector, pair, path))
        return CHANGE_REPOSITORY;
    /* A submodule's name can be anything. */
    bool is_module = strcmp(pair->parent->to->name, "modules") == 0;
    *inner = name_is_one_of(name, settings)             ? GIT_SETTINGS
             : name_is_one_of(name, data) && !is_module ? GIT_DATA
                                                        : GIT_DIR;
    return *inner == GIT_SETTINGS ? CHANGE_SETTING : CHANGE_GIT_DATA;
}

/* A bare repository is one too, unless it is a fixture that the project tracks. */
static enum change_kind classify_in_tree(struct collector *collector, const struct pair *pair,
                                         const char *path)
{
    struct ignore *side = pair->to->mode ? &collector->to : &collector->from;
    bool is_dir = node_is_dir(pair->to->mode ? pair->to : pair->from);
    if (strcasecmp(pair->to->name, ".git") == 0)
        return node_is_dir(pair->from) || node_is_dir(pair->to) ? CHANGE_REPOSITORY
               : pair->from->mode && !pair->to->mode            ? CHANGE_GIT_DATA
                                                                : CHANGE_FILE;
    if (selection_ignores(collector->selection, side, path, is_dir))
        return CHANGE_IGNORED;
    return is_repository(collector, pair, path) && !ignore_is_tracked(side, path, true)
               ? CHANGE_REPOSITORY
               : CHANGE_FILE;
}

/* The git directory of a linked worktree is chosen by way of the workspace's .git too. */
static bool is_unchosen(const struct collector *collector, const char *path)
{
    if (!selection_leaves_out(collector->selection, path))
        return false;
    auto_free char *dot_git = path_resolve(collector->to.top, ".git");
    return path_below(path, collector->to.top) ||
           selection_leaves_out(collector->selection, dot_git);
}

static enum change_kind classify(struct collector *collector, const struct pair *pair,
                                 const char *path, enum place *inner)
{
    if (!pair->parent)
        return strcmp(path, collector->to.top) == 0 ? CHANGE_FILE : CHANGE_REPOSITORY;
    if (is_unchosen(collector, path))
        return CHANGE_UNCHOSEN;
    if (strlen(path) > PATH_LIMIT)
        return CHANGE_TOO_LONG;
    if (collector->place == COPIED_WHOLE)
        return CHANGE_FILE;
    enum change_kind kind = collector->place == WORKING_TREE
                                ? classify_in_tree(collector, pair, path)
                                : classify_in_git(collector, pair, path, inner);
    /* The directory of a new worktree has a HEAD, and those that lead to one are needed too. */
    bool is_new_dir = !pair->from->mode && node_is_dir(pair->to) &&
                      !is_object_store(collector, pair->to->name) &&
                      (kind == CHANGE_REPOSITORY || *inner == GIT_DIR);
    if (is_new_dir && collector->selection->copies_new_repositories)
        return *inner = COPIED_WHOLE, CHANGE_FILE;
    return kind;
}

/* Returns 1 for an entry that differs in nothing that the selection asks about. */
static int is_unchanged(struct collector *collector, const struct pair *pair)
{
    const struct node *from = pair->from, *to = pair->to;
    if (S_ISREG(to->mode) && from->link_group == to->link_group && node_same_attributes(from, to) &&
        content_same(from, to))
        return 1;
    if (collector->selection->with_times || node_is_dir(to) || to->unread ||
        !version_is_cheap(from) || !version_is_cheap(to))
        return 0;
    int alike = versions_alike(from, to);
    if (alike > 0 && collector->retimed)
        buffer_add_string(collector->retimed, pair->path);
    return alike;
}

static bool is_too_large(const struct selection *selection, const struct pair *pair)
{
    return selection->size_limit && !node_is_dir(pair->to) &&
           (pair->to->size >= selection->size_limit || pair->from->size >= selection->size_limit);
}

static int find_difference(struct walk *walk, struct pair *pair)
{
    if (node_is_dir(pair->to) && pair->from->mode == pair->to->mode && !pair->to->unread)
        return walk_children(walk, pair);
    return S_ISREG(pair->to->mode) && node_same_attributes(pair->from, pair->to) &&
                   content_same(pair->from, pair->to)
               ? 0
               : -EEXIST;
}

/* Looks into what is ignored only as far as the first change, and reads no file. */
static bool differs(const struct collector *collector, struct pair *pair)
{
    return find_difference(&(struct walk){.base = collector->walk.base, .visit = find_difference},
                           pair) < 0;
}

static int collect_below(struct collector *collector, struct pair *pair, enum place inner)
{
    size_t index = collector->changes->count - 1, parent = collector->parent;
    enum place place = collector->place;
    collector->parent = index;
    collector->place = inner;
    int result = walk_children(&collector->walk, pair);
    collector->parent = parent;
    collector->place = place;
    bool is_idle = collector->changes->count == index + 1 && node_is_dir(pair->to) &&
                   pair->from->mode == pair->to->mode;
    if (is_idle && !collector->selection->with_times)
        changes_drop_last(collector->changes);
    return result;
}

static int collect(struct walk *walk, struct pair *pair)
{
    struct collector *collector = (struct collector *)walk;
    const char *name = pair->to->name;
    bool is_store = is_object_store(collector, name);
    if ((is_store && pair->from->mode) ||
        (!collector->selection->with_git && strcasecmp(name, ".git") == 0))
        return 0;
    int unchanged = is_unchanged(collector, pair);
    if (unchanged)
        return unchanged < 0 ? unchanged : 0;
    auto_free char *path = format_string("%s%s", collector->prefix, pair->path);
    enum place inner = collector->place;
    enum change_kind kind = classify(collector, pair, path, &inner);
    if (kind <= CHANGE_SETTING && is_too_large(collector->selection, pair))
        kind = CHANGE_TOO_LARGE;
    /* A capture leaves only those unread that are left out, unless their rules changed meanwhile.
     */
    if (kind <= CHANGE_SETTING && pair->to->unread)
        kind = CHANGE_IGNORED;
    if (kind == CHANGE_IGNORED && !differs(collector, pair))
        return 0;
    struct change *change =
        changes_add(collector->changes, path, pair->from, pair->to, collector->parent);
    change->kind = kind;
    change->is_checkout =
        kind == CHANGE_FILE && (node_is_dir(pair->from) || node_is_dir(pair->to)) &&
        (has_entry(&collector->to, path, ".git") || has_entry(&collector->from, path, ".git"));
    if (is_store || kind >= CHANGE_IGNORED ||
        (!node_is_dir(pair->from) && !node_is_dir(pair->to)) ||
        (kind == CHANGE_REPOSITORY && (!node_is_dir(pair->to) || !collector->selection->with_git)))
        return 0;
    return collect_below(collector, pair, kind == CHANGE_REPOSITORY ? GIT_DIR : inner);
}

int selection_collect(const struct selection *selection, const struct tree_view *from,
                      const struct tree_view *to, size_t volume, change_list *changes,
                      buffer *retimed)
{
    const struct volume_set *volumes = from->volumes;
    struct collector collector = {
        .walk = {.base = from->bases[volume], .visit = collect},
        .selection = selection,
        .from = {*from, volumes->workspace, selection->global_ignores, {0}},
        .to = {*to, volumes->workspace, selection->global_ignores, {0}},
        .prefix = volumes->bases[volume].path,
        .changes = changes,
        .retimed = retimed,
        .parent = NO_PARENT};
    int result = walk_trees(&collector.walk, from->trees[volume], to->trees[volume]);
    ignore_free(&collector.from);
    ignore_free(&collector.to);
    return result;
}

int outside_depth(size_t volume)
{
    return volume ? 1 : 2;
}

struct outsider {
    struct walk walk;
    const struct volume_set *volumes;
    const char *prefix;
    int depth;
    change_list *changes;
};

static int collect_outside(struct walk *walk, struct pair *pair)
{
    const struct outsider *outsider = (struct outsider *)walk;
    auto_free char *path = format_string("%s%s", outsider->prefix, pair->path);
    bool leads_to_nested = volumes_lead_to_nested(outsider->volumes, path);
    if (leads_to_nested && volumes_have_snapshot_of(outsider->volumes, path))
        return 0;
    if ((pair->depth < outsider->depth || leads_to_nested) && node_is_dir(pair->from) &&
        node_is_dir(pair->to))
        return walk_children(walk, pair);
    changes_add(outsider->changes, path, pair->from, pair->to, NO_PARENT)->kind = CHANGE_OUTSIDE;
    return 0;
}

int outside_collect(const struct tree_view *from, const struct tree_view *to, size_t volume,
                    change_list *changes)
{
    struct outsider outsider = {{.base = from->bases[volume], .visit = collect_outside},
                                from->volumes,
                                volume ? from->volumes->bases[volume].path : "",
                                outside_depth(volume),
                                changes};
    return walk_trees(&outsider.walk, from->trees[volume], to->trees[volume]);
}
