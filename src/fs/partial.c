#include "fs/partial.h"

#include "base/io.h"
#include "fs/git_mirror.h"
#include "fs/paths.h"

struct chooser {
    const struct family *family;
    const struct selection *selection;
    struct ignore ignore;
};

/* Returns how many names lie below the volume's, which is the child of the root. */
static int add_names(const struct spot *spot, buffer *path, const struct spot **volume)
{
    if (!spot->parent->parent)
        return *volume = spot, 0;
    int depth = add_names(spot->parent, path, volume);
    buffer_add(path, "/", 1);
    buffer_add(path, spot->name, strlen(spot->name));
    return depth + 1;
}

static bool is_in_bare_repository(const struct chooser *chooser, const char *path)
{
    auto_free char *dir = path_parent(path);
    return path_below(dir, chooser->family->workspace) &&
           (is_git_dir(&chooser->ignore.view, dir) || is_in_bare_repository(chooser, dir));
}

/* What decides whether a path is ignored is always read. */
static bool is_left_out(struct chooser *chooser, const struct spot *spot, const char *within,
                        off_t size)
{
    off_t limit = spot->is_dir ? 0 : chooser->selection->size_limit;
    if (strcmp(spot->name, ".gitignore") == 0 || strcmp(spot->name, ".git") == 0 ||
        strstr(within, "/.git/"))
        return false;
    auto_free char *path = format_string("%s%s", chooser->family->workspace, within);
    return (selection_leaves_out(chooser->selection, path) || (limit && size >= limit) ||
            selection_ignores(chooser->selection, &chooser->ignore, path, spot->is_dir)) &&
           !is_in_bare_repository(chooser, path);
}

static bool defers(void *context, const struct spot *spot, off_t size)
{
    struct chooser *chooser = context;
    const struct family *family = chooser->family;
    auto_vec buffer names = {0};
    const struct spot *top = NULL;
    int depth = spot->parent ? add_names(spot, &names, &top) : 0;
    size_t mount = 0;
    while (depth && mount < family->mounted && strcmp(top->name, volume_name(mount)) != 0)
        mount++;
    if (!depth || mount == family->mounted)
        return false;
    auto_free char *path = format_string("%s%s", mount ? family->bases[mount].path : "", names.at);
    const char *within = names.at;
    size_t volume = mount == HOME_VOLUME ? family_volume_of(family, path, &within) : mount;
    if (family->bases[volume].is_snapshot)
        return volume == family->count - 1 && *within && is_left_out(chooser, spot, within, size);
    return !family_leads_to_nested(family, path) &&
           (!spot->is_dir || depth >= outside_depth(volume));
}

int files_capture_selected(struct files *files, const struct selection *selection,
                           struct file_state *state)
{
    const struct family *family = files->family;
    struct stash mounts[VOLUME_MAX];
    struct chooser chooser = {
        family,
        selection,
        {view_of_mounts(files, mounts), family->workspace, selection->global_ignores, {0}}};
    files->watch.defers = defers;
    files->watch.context = &chooser;
    int result = files_capture(files, state);
    files->watch.defers = NULL;
    files->watch.context = NULL;
    ignore_free(&chooser.ignore);
    return result;
}

struct tree_view view_of_mounts(struct files *files, struct stash room[VOLUME_MAX])
{
    struct tree_view view = {.family = files->family};
    for (size_t i = 0; i < files->family->count; i++) {
        if (i >= files->family->mounted)
            files_reopen_nested(files, i);
        room[i] = (struct stash){.references = 1, .dir = files->mounts[i]};
        view.bases[i] = &room[i];
    }
    return view;
}
