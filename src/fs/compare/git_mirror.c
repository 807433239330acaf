#include "fs/compare/git_mirror.h"

#include <fnmatch.h>

#include "base/home.h"
#include "base/host.h"
#include "base/io.h"
#include "fs/tree/content.h"
#include "fs/tree/walk.h"

/* Patterns within a git directory. All but the first set match names one by one. */
static const char *const of_refs[] = {"/refs/*", "/reftable/*", NULL};
static const char *const of_heads[] = {"/HEAD",
                                       "/packed-refs",
                                       "/logs/refs/stash",
                                       "/shallow",
                                       "/worktrees/*/HEAD",
                                       "/rebase-*/head-name",
                                       "/worktrees/*/rebase-*/head-name",
                                       "/worktrees/*/reftable/*",
                                       NULL};
static const char *const of_index[] = {"/index", "/sharedindex.*", "/worktrees/*/index",
                                       "/worktrees/*/sharedindex.*", NULL};
static const char *const of_objects[] = {"/objects/[0-9a-f][0-9a-f]/*", "/objects/pack/*.pack",
                                         "/objects/pack/*.idx", "/lfs/objects/*/*/*", NULL};
static const char *const ref_dirs[] = {"/refs",
                                       "/reftable",
                                       "/logs",
                                       "/logs/refs",
                                       "/worktrees",
                                       "/worktrees/*",
                                       "/rebase-*",
                                       "/worktrees/*/rebase-*",
                                       "/worktrees/*/reftable",
                                       NULL};
static const char *const object_dirs[] = {
    "/objects", "/objects/*", "/lfs", "/lfs/objects", "/lfs/objects/*", "/lfs/objects/*/*", NULL};

static bool matches(const char *const *patterns, const char *path)
{
    int flags = patterns == of_refs ? 0 : FNM_PATHNAME;
    while (*patterns && fnmatch(*patterns, path, flags) != 0)
        patterns++;
    return *patterns;
}

static bool holds_refs(const char *path)
{
    return matches(of_refs, path) || matches(of_heads, path);
}

bool is_git_dir(const struct tree_view *view, const char *path)
{
    auto_node struct node *head = view_entry(view, path, "HEAD");
    auto_node struct node *objects = head->mode ? view_entry(view, path, "objects") : NULL;
    auto_node struct node *refs = objects ? view_entry(view, path, "refs") : NULL;
    return objects && objects->mode && node_is_dir(refs);
}

struct mirror {
    struct walk walk;
    const struct volume_set *volumes;
    const char *git_dir; /* within its volume */
    int dir;
    bool with_index, for_objects;
};

/* A nested snapshot lies below the top of its layer. */
static char *path_in_store(const struct volume_set *volumes, const struct blob_dir *blobs,
                           const char *path)
{
    const struct base *home = &volumes->bases[HOME_VOLUME];
    const char *within = "";
    for (size_t i = 0; i < home->parts.nested_count; i++)
        if (home->parts.nested[i].blob_dir == blobs)
            within = home->parts.nested[i].path;
    return format_string("%s/" HOME_VOLUME_SETS "/%s/%s%s/%s", host.store, volumes->id, blobs->name,
                         within, path);
}

/* An object that lies in the store already is not copied: a pack can be large. */
static int write_file_of(const struct mirror *mirror, const char *path, const struct node *node)
{
    auto_fd int parent = make_parents_in_root(mirror->dir, path);
    TRY(parent);
    if (mirror->for_objects && node->source && !node->content) {
        auto_free char *target = path_in_store(mirror->volumes, node->source, node->source_path);
        return symlinkat(target, parent, node->name) < 0 ? fail_errno("link to %s", path) : 0;
    }
    auto_fd int fd = open_at(parent, node->name, O_WRONLY | O_CREAT | O_EXCL);
    TRY(fd);
    return content_fill(fd, node);
}

static int visit(struct walk *walk, struct pair *pair)
{
    const struct mirror *mirror = (struct mirror *)walk;
    const char *path = path_below(pair->path, mirror->git_dir);
    if (!path || !*path)
        return path_below(mirror->git_dir, pair->path) ? walk_children(walk, pair) : 0;
    bool is_wanted = mirror->for_objects
                         ? matches(of_objects, path)
                         : holds_refs(path) || (mirror->with_index && matches(of_index, path));
    if (S_ISREG(pair->to->mode) && is_wanted)
        return write_file_of(mirror, path, pair->to);
    bool may_hold = mirror->for_objects ? matches(object_dirs, path)
                                        : matches(ref_dirs, path) || matches(of_refs, path);
    return node_is_dir(pair->to) && may_hold ? walk_children(walk, pair) : 0;
}

static int write_objects(struct mirror *mirror, const struct node *tree)
{
    auto_free char *objects = format_string("%s/objects\n", mirror->git_dir);
    auto_free char *line = path_in_store(mirror->volumes, mirror->walk.base, objects);
    *strrchr(objects, '\n') = 0;
    auto_fd int info = make_parents_in_root(mirror->dir, "objects/info/alternates");
    TRY(info);
    bool has_snapshot = faccessat(mirror->walk.base->dir, objects + 1, F_OK, 0) == 0;
    TRY(write_file(info, "alternates", has_snapshot ? line : ""));
    mirror->for_objects = true;
    return walk_trees(&mirror->walk, NULL, tree);
}

static int write_mirror(const struct tree_view *view, const char *path, int parent, bool is_new,
                        bool with_index)
{
    struct mirror mirror = {.volumes = view->volumes, .with_index = with_index};
    size_t volume = volume_of(view->volumes, path, &mirror.git_dir);
    mirror.walk = (struct walk){.base = view->bases[volume], .visit = visit};
    auto_fd int dir = mirror.dir = make_dir(parent, is_new ? "new" : "old");
    TRY(dir);
    auto_node struct node *nothing = node_new(".", 0);
    TRY(walk_trees(&mirror.walk, nothing, view->trees[volume]));
    return is_new ? write_objects(&mirror, view->trees[volume]) : 0;
}

static bool needs_mirror(const change_list *changes, size_t index, bool with_index)
{
    const struct change *repository = &changes->at[index];
    for (const struct change *each = repository + 1; each < changes->at + changes->count; each++) {
        const char *path = path_below(each->path, repository->path);
        if (!path)
            break;
        if (holds_refs(path) || (with_index && matches(of_index, path)))
            return true;
    }
    return false;
}

int git_mirror_write(const char *path, const struct tree_view *old, const struct tree_view *new,
                     bool with_index, int dir, const char *name)
{
    if (!is_git_dir(new, path))
        return 0;
    auto_fd int both = make_dir(dir, name);
    int result = both < 0 ? both : write_mirror(old, path, both, false, with_index);
    if (result == 0)
        result = write_mirror(new, path, both, true, with_index);
    return result < 0 ? fail_context(result, "read the repository %s", path) : 0;
}

int git_mirrors_write(const change_list *changes, const struct tree_view *old,
                      const struct tree_view *new, bool with_index, int dir)
{
    for (size_t i = 0; i < changes->count; i++)
        if (changes->at[i].kind == CHANGE_REPOSITORY && needs_mirror(changes, i, with_index))
            TRY(git_mirror_write(changes->at[i].path, old, new, with_index, dir,
                                 SHORT_TEXT("git-%zu", i)));
    return 0;
}
