#include "fs/mount/files.h"

#include <stdio.h>

#include "base/fault.h"
#include "base/io.h"
#include "fs/copy/copy.h"
#include "fs/copy/entry.h"
#include "fs/mount/overlay.h"
#include "fs/track/scan.h"
#include "fs/volume/nest.h"

enum { COPIED_UP_MAX = 64 << 20 };

/* An overlay's root takes its attributes from the upper directory alone. */
static int make_upper(const struct files *files, size_t index)
{
    auto_node struct node *root = node_hold(files->lower.trees[index]);
    if (!root)
        TRY(node_load(files->volumes->bases[index].blob_dir->dir, ".", &root));
    auto_fd int upper = make_dir(files->uppers, volume_name(index));
    TRY(upper);
    if (!files->is_resumed)
        TRY(entry_finish(upper, NULL, root));
    return take_fd(&upper);
}

static int mount_volume(struct files *files, size_t index, int dir)
{
    auto_fd int upper = make_upper(files, index);
    TRY(upper);
    const char *work_name = SHORT_TEXT("work-%s", volume_name(index));
    if (files->is_resumed)
        TRY(remove_tree(dir, work_name));
    auto_fd int work = make_dir(dir, work_name);
    TRY(work);
    const struct layer *top = files->lower.layers[index];
    for (const struct layer *layer = top; layer->below; layer = layer->below)
        vec_push(&files->lowers, blob_dir_hold(layer->blob_dir));
    struct overlay overlay = {&files->volumes->bases[index], top, upper, work, dir,
                              &files->inner[index]};
    return files->mounts[index] = overlay_mount(&overlay);
}

int files_mount(struct files *files, const struct volume_set *volumes, int dir,
                struct file_state *state)
{
    *files = (struct files){.volumes = volumes,
                            .is_resumed = faccessat(dir, FILES_UPPERS, F_OK, 0) == 0,
                            .uppers = -1,
                            .watch.inotify = -1};
    memset(files->mounts, -1, sizeof files->mounts);
    for (size_t i = 0; i < VOLUME_MAX; i++)
        files->inner[i] = INNER_MOUNTS_NONE;
    memset(files->anchors, -1, sizeof files->anchors);
    TRY(file_state_reach(state, volumes));
    file_state_assign(&files->lower, state);
    file_state_assign(&files->now, state);
    TRY(files->uppers = make_dir(dir, FILES_UPPERS));
    for (size_t i = 0; i < volumes->mounted; i++)
        TRY(mount_volume(files, i, dir));
    return 0;
}

/* The same tree, with a node of its own for every name of a hard link. */
static struct node *set_links_apart(const struct node *node)
{
    struct node *copy = node->link_group ? node_copy(node, node->name) : NULL;
    vec_each(child, &node->children) {
        auto_node struct node *apart = set_links_apart(*child);
        if (apart == *child)
            continue;
        if (!copy) {
            copy = node_copy(node, node->name);
            node_share_children(copy, node);
        }
        node_put(copy, apart->name, node_hold(apart));
    }
    return copy ? copy : node_hold(node);
}

/* A hard link in a lower layer splits at its first write, so each is made anew in the upper. */
static int copy_up_links(struct files *files, size_t index)
{
    const struct node *tree = files->lower.trees[index];
    auto_node struct node *apart = tree ? set_links_apart(tree) : NULL;
    struct copy copy = {.destination = files->mounts[index]};
    return copy_tree(&copy, apart, tree);
}

/* Our own writes left the volumes as `now` says. */
static int ignore_changes(struct files *files)
{
    TRY(watch_update(&files->watch));
    watch_clear(&files->watch);
    return 0;
}

void files_reopen_nested(struct files *files, size_t volume)
{
    const char *path = files->volumes->bases[volume].path;
    size_t home = mount_of(files->volumes, path, &path);
    close_fd(&files->mounts[volume]);
    files->mounts[volume] = open_in_root(files->mounts[home], path, O_DIRECTORY);
}

int files_start(struct files *files)
{
    for (size_t i = 0; i < files->volumes->mounted; i++) {
        /* A mount that is attached nowhere lasts only as long as the descriptor that made it. */
        files->anchors[i] = take_fd(&files->mounts[i]);
        TRY(files->mounts[i] = open_dir(files->anchors[i], "."));
        if (!files->is_resumed && !files->was_paused)
            TRY(copy_up_links(files, i));
    }
    /* This copies it up, so that new names in it are heard of from the first. */
    fchownat(files->mounts[0], "tmp", (uid_t)-1, (gid_t)-1, AT_SYMLINK_NOFOLLOW);
    watch_start(&files->watch, files->uppers, overlay_xattr_prefix());
    return files->is_resumed ? 0 : ignore_changes(files);
}

void files_pause(struct files *files)
{
    watch_stop(&files->watch);
    for (size_t i = 0; i < VOLUME_MAX; i++) {
        close_fd(&files->mounts[i]);
        files->mounts[i] = take_fd(&files->anchors[i]);
    }
    files->was_paused = true;
}

void files_release(struct files *files)
{
    if (!files->volumes)
        return;
    watch_stop(&files->watch);
    index_free(&files->merged);
    for (size_t i = 0; i < VOLUME_MAX; i++) {
        close_fd(&files->mounts[i]);
        close_fd(&files->anchors[i]);
        inner_mounts_release(&files->inner[i]);
    }
    close_fd(&files->uppers);
    vec_each(blob_dir, &files->lowers)
        blob_dir_release(blob_dir);
    vec_free(&files->lowers);
    file_state_release(&files->lower);
    file_state_release(&files->now);
    files->volumes = NULL;
}

void files_suspect(struct files *files, const char *path)
{
    size_t index = mount_of(files->volumes, path, &path);
    watch_suspect(&files->watch, volume_name(index), path);
}

void files_suspect_all(struct files *files)
{
    files->watch.blind = true;
}

int files_find_upper(const struct files *files, size_t volume, const char *path)
{
    auto_free char *in_upper = format_string("%s%s", volume_name(volume), path);
    return open_in_root(files->uppers, in_upper, O_PATH);
}

bool files_copy_up(struct files *files, const char *path)
{
    bool is_snapshot = volumes_have_snapshot_of(files->volumes, path);
    size_t index = mount_of(files->volumes, path, &path);
    if (!is_snapshot && !node_find(files->now.trees[index], path))
        return false;
    auto_fd int upper = files_find_upper(files, index, path);
    auto_fd int file = upper >= 0 ? -1 : open_in_root(files->mounts[index], path, O_PATH);
    struct stat status;
    if (file < 0 || fstat(file, &status) < 0 || !S_ISREG(status.st_mode) ||
        status.st_size > COPIED_UP_MAX)
        return false;
    auto_fd int copied = reopen(file, O_WRONLY | O_NONBLOCK);
    return copied >= 0;
}

/* On failure the marks stay, and `state` is to be released. */
static int scan_marked(struct files *files, struct scan scan, struct file_state *state)
{
    file_state_assign(state, &files->now);
    TRY(scan.blobs ? watch_update(&files->watch) : watch_update_names(&files->watch));
    for (size_t i = 0; i < files->volumes->mounted; i++) {
        scan.mount = files->mounts[i];
        scan.uppers = files->uppers;
        scan.volume = volume_name(i);
        scan.base = files->volumes->bases[i].blob_dir;
        scan.lower = files->lower.trees[i];
        TRY(scan_volume(&scan, watch_entry_child(&files->watch.root, scan.volume),
                        &state->trees[i]));
    }
    nest_take_trees(files->volumes, state);
    (scan.blobs ? watch_clear : watch_keep_marks)(&files->watch);
    return 0;
}

static int capture(struct files *files, struct blob_dir *sealed, struct file_state *state)
{
    struct blobs blobs = {.store = files->volumes->store};
    int result = scan_marked(files, (struct scan){.blobs = &blobs, .sealed = sealed}, state);
    blob_dir_release(&blobs.blob_dir);
    return result < 0 ? fail_context(result, "save the files") : 0;
}

int files_capture(struct files *files, struct file_state *state)
{
    TRY(fault_error("capture-files"));
    TRY(capture(files, NULL, state));
    file_state_assign(&files->now, state);
    return 0;
}

void uppers_move_back(int blob_dir, int uppers)
{
    for (size_t i = 0; i < VOLUME_MAX; i++)
        renameat(blob_dir, volume_name(i), uppers, volume_name(i));
}

static int move_uppers(struct files *files, const struct blob_dir *blob_dir,
                       const struct file_state *state)
{
    for (size_t i = 0; i < files->volumes->mounted; i++) {
        const char *name = volume_name(i);
        if (state->trees[i] == files->lower.trees[i] ||
            renameat(files->uppers, name, blob_dir->dir, name) == 0)
            continue;
        int result = fail_errno("keep an upper directory");
        uppers_move_back(blob_dir->dir, files->uppers);
        return result;
    }
    return 0;
}

int files_seal(struct files *files, struct blob_dir *blob_dir, struct file_state *state)
{
    TRY(fault_error("seal-files"));
    auto_vec inode_list plain = {0};
    size_t names = plain_dirs_find(files->uppers, overlay_xattr_prefix(), &plain);
    files->watch.plain = &plain;
    int result = capture(files, blob_dir, state);
    if (result == 0)
        result = move_uppers(files, blob_dir, state);
    fault_point("amid-seal");
    files->watch.plain = NULL;
    files->watch.blind |= result < 0;
    TRY(result);
    blob_dir_add_bytes(blob_dir, names * PAGE_BYTES); /* until it is measured */
    for (size_t i = 0; i < files->volumes->mounted; i++) {
        struct layer *lower = files->lower.layers[i];
        layer_release(&state->layers[i]);
        state->layers[i] = state->trees[i] == files->lower.trees[i]
                               ? layer_hold(lower)
                               : layer_new(lower, blob_dir, i, state->trees[i]);
    }
    file_state_assign(&files->now, state);
    return 0;
}

static int rewind_volumes(struct files *files, const struct file_state *state, uint64_t budget)
{
    scoped(file_state_release) struct file_state found = {0};
    TRY(scan_marked(files, (struct scan){0}, &found));
    bool replaced = false;
    for (size_t i = 0; i < files->volumes->mounted; i++) {
        struct copy copy = {.walk = {.base = files->volumes->bases[i].blob_dir, .budget = budget},
                            .destination = files->mounts[i]};
        TRY(copy_tree(&copy, found.trees[i], state->trees[i]));
        fault_point("amid-rewind");
        TRY(fault_error("half-rewound"));
        replaced |= copy.replaced;
    }
    file_state_assign(&files->now, state);
    TRY(ignore_changes(files));
    return replaced;
}

int files_rewind(struct files *files, const struct file_state *state, uint64_t budget)
{
    int result = rewind_volumes(files, state, budget);
    /* Neither `now` nor the marks describe volumes that are half rewound. */
    files->watch.blind |= result < 0;
    return result < 0 ? fail_context(result, "rewind the files") : result;
}
