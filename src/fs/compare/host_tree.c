#include "fs/compare/host_tree.h"

#include "base/host.h"
#include "base/io.h"
#include "fs/compare/apply.h"
#include "fs/compare/git_mirror.h"
#include "fs/hide/mask.h"
#include "fs/tree/content.h"
#include "fs/tree/paths.h"
#include "fs/tree/versions.h"

struct reader {
    const struct selection *selection;
    const struct base *base;
    struct blob_dir *host;
    struct stat store;
    struct ignore ignore;
    struct blobs blobs;
    struct node **tree;
};

/* One directory of the host, and what the last common version has there. */
struct level {
    const char *path;
    int host, snapshot; /* the second is negative if nothing of the snapshot shows */
    const struct node *known;
    bool in_git, is_known_git;
    int depth;
};

static int read_dir(struct reader *reader, const struct level *level);

static bool is_before(struct timespec a, struct timespec b)
{
    return a.tv_sec < b.tv_sec || (a.tv_sec == b.tv_sec && a.tv_nsec < b.tv_nsec);
}

/* A file whose ctime is older than its copy has not been written, renamed or given a mode since. */
static bool is_as_copied(const struct level *level, const char *name, const struct stat *now)
{
    struct stat copy;
    return !S_ISDIR(now->st_mode) && !node_child(level->known, name) &&
           fstatat(level->snapshot, name, &copy, AT_SYMLINK_NOFOLLOW) == 0 &&
           now->st_mode == copy.st_mode && now->st_size == copy.st_size &&
           memcmp(&now->st_mtim, &copy.st_mtim, sizeof copy.st_mtim) == 0 &&
           is_before(now->st_ctim, copy.st_ctim);
}

static bool is_left_out(struct reader *reader, const struct level *level, const char *path,
                        const struct stat *now)
{
    static const char *const bulk[] = {"objects", "lfs", "logs", NULL};
    const char *name = strrchr(path, '/') + 1;
    if (string_list_has(&reader->host->hidden, path) || is_draft(name) || S_ISCHR(now->st_mode) ||
        S_ISBLK(now->st_mode) ||
        (now->st_dev == reader->store.st_dev && now->st_ino == reader->store.st_ino))
        return true;
    if (level->in_git || strcmp(name, ".git") == 0 || strcmp(name, ".gitignore") == 0)
        return level->is_known_git && name_is_one_of(name, bulk);
    auto_free char *absolute = format_string("%s%s", reader->base->path, path);
    return selection_ignores(reader->selection, &reader->ignore, absolute, S_ISDIR(now->st_mode));
}

static int descend(struct reader *reader, const struct level *level, const char *path,
                   const struct node *known)
{
    const char *name = known->name;
    auto_free char *absolute = format_string("%s%s", reader->base->path, path);
    auto_fd int dir = open_dir(level->host, name);
    auto_fd int snapshot =
        node_is_dir(known) && !known->opaque ? open_dir(level->snapshot, name) : -1;
    TRY(dir);
    bool is_git =
        faccessat(dir, "HEAD", F_OK, 0) == 0 && is_git_dir(&reader->ignore.view, absolute);
    return read_dir(reader, &(struct level){path, dir, snapshot, known, level->in_git || is_git,
                                            is_git && node_is_dir(known), level->depth + 1});
}

static int take(struct reader *reader, const char *path, struct node *now)
{
    now->link_group = 0;
    TRY(version_keep(now, &reader->blobs));
    return tree_put(reader->base->blob_dir, reader->tree, path, now);
}

static int read_entry(struct reader *reader, const struct level *level, const char *name)
{
    struct stat status = {0};
    if (fstatat(level->host, name, &status, AT_SYMLINK_NOFOLLOW) == 0 &&
        is_as_copied(level, name, &status))
        return 0;
    auto_free char *path = format_string("%s/%s", level->path, name);
    if (strlen(path) >= PATH_MAX || is_left_out(reader, level, path, &status))
        return 0;
    auto_node struct node *known = NULL;
    auto_node struct node *now = NULL;
    TRY(tree_entry(reader->base->blob_dir, *reader->tree, path, &known));
    TRY(node_load(level->host, name, &now));
    if (now->unread)
        node_refer(now, reader->host, path);
    int result = version_is_cheap(known) ? versions_alike(known, now) : 0;
    if (result == 0)
        result = take(reader, path, now);
    if (result < 0)
        return fail_context(result, "%s", path + 1);
    return node_is_dir(now) ? descend(reader, level, path, known) : 0;
}

static int read_dir(struct reader *reader, const struct level *level)
{
    if (level->depth > TREE_DEPTH_MAX)
        return fail(-ELOOP, "directories are nested more than %d deep", TREE_DEPTH_MAX);
    auto_strings string_list names = {0};
    TRY(list_dir(level->host, &names));
    if (level->snapshot >= 0)
        TRY(list_dir(level->snapshot, &names));
    TRY(node_list(level->known));
    vec_each(child, &level->known->children)
        vec_push(&names, copy_string((*child)->name));
    string_list_sort(&names);
    for (size_t i = 0; i < names.count; i++)
        if (!i || strcmp(names.at[i], names.at[i - 1]) != 0)
            TRY(read_entry(reader, level, names.at[i]));
    return 0;
}

static int read_top(struct reader *reader, bool is_git)
{
    auto_node struct node *known = NULL;
    TRY(tree_entry(reader->base->blob_dir, *reader->tree, "", &known));
    auto_fd int snapshot = known->opaque ? -1 : open_dir(reader->base->blob_dir->dir, ".");
    if (stat(host.store, &reader->store) < 0)
        return fail_errno("examine %s", host.store);
    return read_dir(reader,
                    &(struct level){"", reader->host->dir, snapshot, known, is_git, is_git, 0});
}

static void view_close(struct tree_view *view)
{
    for (size_t i = 0; i < VOLUME_MAX; i++)
        blob_dir_release(&view->bases[i]);
}

int host_tree_update(const struct volume_set *volumes, int root, const struct selection *selection,
                     size_t volume, struct node **tree)
{
    scoped(view_close) struct tree_view view = {.volumes = volumes};
    for (size_t i = 0; i < volumes->count; i++) {
        if (!volumes->bases[i].is_snapshot)
            continue;
        int dir = open_in_root(root, volumes->bases[i].path, O_DIRECTORY);
        TRY(dir);
        mask_blob_dir(volumes, volumes->bases[i].path,
                      view.bases[i] = blob_dir_adopt(volumes->store, dir));
    }
    struct reader reader = {selection,
                            &volumes->bases[volume],
                            view.bases[volume],
                            .ignore = {view, volumes->workspace, selection->global_ignores, {0}},
                            .blobs.store = volumes->store,
                            .tree = tree};
    int result = read_top(&reader, volume != volumes->count - 1);
    blob_dir_release(&reader.blobs.blob_dir);
    ignore_free(&reader.ignore);
    return result;
}
