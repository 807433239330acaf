#include "fs/compare/partial.h"

#include "base/io.h"
#include "fs/compare/git_mirror.h"
#include "fs/tree/paths.h"

struct chooser {
    const struct volume_set *volumes;
    const struct selection *selection;
    struct ignore ignore;
};

/* Returns how many names lie below the volume's, which is the child of the root. */
static int add_names(const struct watch_entry *watched, buffer *path,
                     const struct watch_entry **volume)
{
    if (!watched->parent->parent)
        return *volume = watched, 0;
    int depth = add_names(watched->parent, path, volume);
    buffer_add(path, "/", 1);
    buffer_add(path, watched->name, strlen(watched->name));
    return depth + 1;
}

static bool is_in_bare_repository(const struct chooser *chooser, const char *path)
{
    auto_free char *dir = path_parent(path);
    return path_below(dir, chooser->volumes->workspace) &&
           (is_git_dir(&chooser->ignore.view, dir) || is_in_bare_repository(chooser, dir));
}

/* What decides whether a path is ignored is always read. */
static bool is_left_out(struct chooser *chooser, const struct watch_entry *watched,
                        const char *within, off_t size)
{
    off_t limit = watched->is_dir ? 0 : chooser->selection->size_limit;
    if (strcmp(watched->name, ".gitignore") == 0 || strcmp(watched->name, ".git") == 0 ||
        strstr(within, "/.git/"))
        return false;
    auto_free char *path = format_string("%s%s", chooser->volumes->workspace, within);
    return (selection_leaves_out(chooser->selection, path) || (limit && size >= limit) ||
            selection_ignores(chooser->selection, &chooser->ignore, path, watched->is_dir)) &&
           !is_in_bare_repository(chooser, path);
}

/* Where a watched entry lies. */
struct spot {
    char *path; /* inside; NULL for the top of a mount, and for what is in none */
    size_t mount;
    int depth;
};

static struct spot spot_of(const struct volume_set *volumes, const struct watch_entry *watched)
{
    auto_vec buffer names = {0};
    const struct watch_entry *top = NULL;
    int depth = watched->parent ? add_names(watched, &names, &top) : 0;
    size_t mount = 0;
    while (depth && mount < volumes->mounted && strcmp(top->name, volume_name(mount)) != 0)
        mount++;
    if (!depth || mount == volumes->mounted)
        return (struct spot){0};
    return (struct spot){format_string("%s%s", mount ? volumes->bases[mount].path : "", names.at),
                         mount, depth};
}

static bool defers(void *context, const struct watch_entry *watched, off_t size)
{
    struct chooser *chooser = context;
    const struct volume_set *volumes = chooser->volumes;
    struct spot spot = spot_of(volumes, watched);
    auto_free char *path = spot.path;
    if (!path)
        return false;
    const char *within = path_below(path, volumes->bases[spot.mount].path);
    size_t volume = spot.mount == HOME_VOLUME ? volume_of(volumes, path, &within) : spot.mount;
    if (volumes->bases[volume].is_snapshot)
        return volume == volumes->count - 1 && *within &&
               is_left_out(chooser, watched, within, size);
    return !volumes_lead_to_nested(volumes, path) &&
           (!watched->is_dir || spot.depth >= outside_depth(volume));
}

static int capture_but(struct files *files,
                       bool (*defers_entry)(void *, const struct watch_entry *, off_t),
                       void *context, struct file_state *state)
{
    files->watch.defers = defers_entry;
    files->watch.context = context;
    int result = files_capture(files, state);
    files->watch.defers = NULL;
    files->watch.context = NULL;
    return result;
}

struct path_chooser {
    const struct volume_set *volumes;
    const char *path;
    off_t room;
};

static bool defers_beside_path(void *context, const struct watch_entry *watched, off_t size)
{
    struct path_chooser *chooser = context;
    auto_free char *path = spot_of(chooser->volumes, watched).path;
    if (!path || volumes_lead_to_nested(chooser->volumes, path) ||
        (watched->is_dir && path_below(chooser->path, path)))
        return false;
    if (!path_below(path, chooser->path))
        return true;
    if (chooser->room >= 0)
        chooser->room -= size;
    return chooser->room < 0;
}

int files_capture_path(struct files *files, const char *path, off_t most, struct file_state *state)
{
    struct path_chooser chooser = {files->volumes, path, most};
    TRY(capture_but(files, defers_beside_path, &chooser, state));
    return chooser.room < 0 ? fail(-E2BIG, "too much of it is unsaved") : 0;
}

int files_capture_selected(struct files *files, const struct selection *selection,
                           struct file_state *state)
{
    const struct volume_set *volumes = files->volumes;
    struct blob_dir mounts[VOLUME_MAX];
    struct chooser chooser = {
        volumes,
        selection,
        {view_of_mounts(files, mounts), volumes->workspace, selection->global_ignores, {0}}};
    int result = capture_but(files, defers, &chooser, state);
    ignore_free(&chooser.ignore);
    return result;
}

struct tree_view view_of_mounts(struct files *files, struct blob_dir room[VOLUME_MAX])
{
    struct tree_view view = {.volumes = files->volumes};
    for (size_t i = 0; i < files->volumes->count; i++) {
        if (i >= files->volumes->mounted)
            files_reopen_nested(files, i);
        room[i] = (struct blob_dir){.references = 1, .dir = files->mounts[i]};
        view.bases[i] = &room[i];
    }
    return view;
}
