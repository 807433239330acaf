#include "fs/files.h"

#include "base/io.h"
#include "fs/copy.h"
#include "fs/entry.h"
#include "fs/overlay.h"
#include "fs/scan.h"

static void assign(struct file_state *to, const struct file_state *from)
{
    struct file_state old = *to;
    for (size_t i = 0; i < VOLUME_MAX; i++)
        to->trees[i] = node_hold(from->trees[i]);
    file_state_release(&old);
}

/* An overlay's root takes its attributes from the upper directory alone. */
static int make_upper(const struct files *files, size_t index)
{
    auto_node struct node *root = node_hold(files->floor.trees[index]);
    if (!root)
        TRY(node_load(files->family->bases[index].dir, ".", &root));
    auto_fd int upper = make_dir(files->uppers, volume_name(index));
    TRY(upper);
    TRY(entry_finish(upper, NULL, root));
    return take_fd(&upper);
}

static int mount_volume(struct files *files, size_t index, int dir, int layers)
{
    auto_fd int upper = make_upper(files, index);
    TRY(upper);
    auto_fd int work = make_dir(dir, SHORT_TEXT("work-%s", volume_name(index)));
    TRY(work);
    auto_fd int layer = -1;
    if (files->floor.trees[index])
        TRY(layer = open_dir(layers, volume_name(index)));
    struct overlay overlay = {&files->family->bases[index], layer, upper, work, dir};
    return files->mounts[index] = overlay_mount(&overlay);
}

int files_mount(struct files *files, const struct family *family, int dir, const char *id,
                const struct file_state *state)
{
    *files = (struct files){
        .family = family, .mounts = {-1, -1, -1}, .anchors = {-1, -1, -1}, .watch.inotify = -1};
    assign(&files->floor, state);
    assign(&files->now, state);
    TRY(files->uppers = make_dir(dir, "upper"));
    auto_fd int layers = family_layers(family, id, state);
    TRY(layers);
    for (size_t i = 0; i < family->count; i++)
        TRY(mount_volume(files, i, dir, layers));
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
static int lift_links(struct files *files, size_t index)
{
    const struct node *tree = files->floor.trees[index];
    auto_node struct node *apart = tree ? set_links_apart(tree) : NULL;
    struct copy copy = {.destination = files->mounts[index], .base = -1};
    return copy_tree(&copy, apart, tree);
}

/* Our own writes left the volumes as `now` says. */
static int ignore_changes(struct files *files)
{
    TRY(watch_settle(&files->watch));
    watch_clear(&files->watch);
    return 0;
}

int files_start(struct files *files)
{
    for (size_t i = 0; i < files->family->count; i++) {
        auto_fd int handle = take_fd(&files->mounts[i]);
        TRY(files->mounts[i] = open_dir(handle, "."));
        /* A mount that is attached nowhere lasts only as long as the descriptor that made it. */
        files->anchors[i] = take_fd(&handle);
        TRY(lift_links(files, i));
    }
    watch_start(&files->watch, files->uppers, overlay_xattr_prefix());
    return ignore_changes(files);
}

void files_release(struct files *files)
{
    if (!files->family)
        return;
    watch_stop(&files->watch);
    for (size_t i = 0; i < VOLUME_MAX; i++) {
        close_fd(&files->mounts[i]);
        close_fd(&files->anchors[i]);
    }
    close_fd(&files->uppers);
    file_state_release(&files->floor);
    file_state_release(&files->now);
    files->family = NULL;
}

void files_suspect(struct files *files, const char *path)
{
    for (size_t i = files->family->count; i-- > 0;) {
        const char *rest = path_below(path, files->family->bases[i].path);
        if (rest) {
            watch_suspect(&files->watch, volume_name(i), rest);
            return;
        }
    }
}

void files_suspect_all(struct files *files)
{
    files->watch.blind = true;
}

/* On failure the marks stay, and `state` is to be released. */
static int scan_marked(struct files *files, bool read_content, struct file_state *state)
{
    assign(state, &files->now);
    TRY(watch_settle(&files->watch));
    for (size_t i = 0; i < files->family->count; i++) {
        struct scan scan = {files->mounts[i], files->family->bases[i].dir, files->floor.trees[i],
                            read_content};
        TRY(scan_volume(&scan, spot_child(&files->watch.root, volume_name(i)), &state->trees[i]));
    }
    watch_clear(&files->watch);
    return 0;
}

int files_capture(struct files *files, struct file_state *state)
{
    int result = scan_marked(files, true, state);
    if (result < 0)
        return fail_context(result, "save the files");
    assign(&files->now, state);
    return 0;
}

static int rewind_volumes(struct files *files, const struct file_state *state)
{
    scoped(file_state_release) struct file_state found = {0};
    TRY(scan_marked(files, false, &found));
    bool replaced = false;
    for (size_t i = 0; i < files->family->count; i++) {
        struct copy copy = {.destination = files->mounts[i], .base = files->family->bases[i].dir};
        TRY(copy_tree(&copy, found.trees[i], state->trees[i]));
        replaced |= copy.replaced;
    }
    assign(&files->now, state);
    TRY(ignore_changes(files));
    return replaced;
}

int files_rewind(struct files *files, const struct file_state *state)
{
    int result = rewind_volumes(files, state);
    /* Neither `now` nor the marks describe volumes that are half rewound. */
    files->watch.blind |= result < 0;
    return result < 0 ? fail_context(result, "rewind the files") : result;
}
