#include "engine/ops/transfer.h"

#include "base/io.h"
#include "engine/jobs/environment.h"
#include "engine/live/git_stat.h"
#include "engine/live/pause.h"
#include "fs/compare/partial.h"
#include "fs/copy/copy.h"
#include "fs/mount/mount_table.h"
#include "fs/tree/base.h"
#include "fs/tree/paths.h"

/* Up to this cost, a copy takes no longer than a capture and a fork. */
enum { SHORT_COPY = 64 };
/* A capture of more would fill the store, and take as long as the copy itself. */
enum { CAPTURED_MAX = 64 << 20 };

static void end_release(struct transfer_end *end)
{
    blob_dir_release(&end->dir);
    free(end->name);
}

void transfer_release(struct transfer *transfer)
{
    end_release(&transfer->source);
    end_release(&transfer->target);
    node_release(&transfer->tree);
    free(transfer->path);
}

static int open_parent(int root, const char *path, struct transfer_end *end)
{
    auto_free char *copy = copy_string(path);
    for (size_t length = strlen(copy); length > 1 && copy[length - 1] == '/';)
        copy[--length] = 0;
    char *name = strrchr(copy, '/') + 1;
    end->name = copy_string(*name ? name : ".");
    *name = 0;
    int dir = strcmp(end->name, "..") == 0 ? fail(-EINVAL, "a path cannot end in \"..\"")
                                           : open_following(root, copy, O_DIRECTORY);
    TRY(dir);
    end->dir = blob_dir_adopt(NULL, dir);
    return 0;
}

static int open_destination(int root, const char *path, const char *source_name,
                            struct transfer_end *end)
{
    int dir = open_following(root, path, O_DIRECTORY);
    if (dir < 0)
        return open_parent(root, path, end);
    *end = (struct transfer_end){blob_dir_adopt(NULL, dir), copy_string(source_name)};
    return 0;
}

/* Copies are the user's, and carry no privilege. */
static void disarm(struct node *node)
{
    node->uid = node->gid = 0;
    if (!node_is_dir(node))
        node->mode &= ~(mode_t)(S_ISUID | S_ISGID);
    if (node_has_capabilities(node))
        vec_free(&node->xattrs);
    vec_each(child, &node->children)
        disarm(*child);
}

/* `receiver` is the sandbox's instance, if the copy goes in. */
static int write_copy(const struct transfer_end *target, struct node *copied,
                      struct instance *receiver)
{
    auto_node struct node *tree = node_new(".", S_IFDIR);
    disarm(copied);
    if (strcmp(target->name, ".") == 0)
        node_share_children(tree, copied);
    else
        node_put(tree, target->name, node_hold(copied));
    for (size_t i = 0; receiver && i < tree->children.count; i++)
        git_stat_note_copy(receiver, target->dir->dir, tree->children.at[i]);
    struct copy copy = {
        .walk.base = target->dir, .destination = target->dir->dir, .keep_dirs = true};
    return copy_tree(&copy, NULL, tree);
}

static int copy_now(const struct transfer *transfer, const char *from, struct instance *receiver)
{
    auto_node struct node *copied = NULL;
    TRY(tree_load(transfer->source.dir, transfer->source.name, transfer->target.name, &copied));
    if (!copied->mode || S_ISCHR(copied->mode) || S_ISBLK(copied->mode))
        return fail(-ENOENT, "there is no file or directory %s", from);
    return write_copy(&transfer->target, copied, receiver);
}

static bool is_long(const struct transfer_end *source)
{
    auto_node struct node *nothing = node_new(".", 0);
    auto_free char *only = path_resolve("/", source->name);
    struct walk walk = {.base = source->dir,
                        .visit = walk_children,
                        .only = strcmp(source->name, ".") == 0 ? NULL : only,
                        .budget = SHORT_COPY};
    return walk_trees(&walk, nothing, NULL) == -E2BIG;
}

/* Whether a saved state has all that shows at a path. It has no other mount, and does not fix what
 * the host's own directories hold. */
static bool is_all_saved(const struct instance *live, const char *path)
{
    const struct volume_set *volumes = live->files.volumes;
    const char *rest;
    const struct base *base = &volumes->bases[mount_of(volumes, path, &rest)];
    return (volumes_have_snapshot_of(volumes, path) || base->is_image ||
            !base_has(base->blob_dir, rest)) &&
           mount_alone_shows(live->jail.init, base->path, path);
}

/* Returns whether the source is now in a saved tree. */
static bool save_source(struct transfer *transfer, struct instance *live)
{
    char above[PATH_MAX];
    if (read_link(AT_FDCWD, FD_PATH(transfer->source.dir->dir), above) < 0)
        return false;
    auto_free char *path = path_resolve(above, transfer->source.name);
    scoped(file_state_release) struct file_state state = {0};
    if (!is_all_saved(live, path) ||
        files_capture_path(&live->files, path, CAPTURED_MAX, &state) < 0)
        return false;
    const char *rest;
    size_t volume = mount_of(live->files.volumes, path, &rest);
    transfer->base = live->files.volumes->bases[volume].blob_dir;
    transfer->tree = node_hold(state.trees[volume]);
    transfer->path = copy_string(rest);
    return true;
}

int transfer_begin(struct transfer *transfer, struct sandbox *sandbox, int host_root,
                   const char *host_path, const char *path, bool inward)
{
    auto_free char *start = environment_start(sandbox->confinement.policy, sandbox->live);
    auto_free char *inside =
        *path == '/' ? copy_string(path) : format_string("%s/%s", start, *path ? path : ".");
    const char *from = inward ? host_path : inside, *to = inward ? inside : host_path;
    int root = sandbox->live->jail.root;
    scoped(pause_end) struct pause pause;
    pause_begin(&pause, sandbox);
    TRY(open_parent(inward ? host_root : root, from, &transfer->source));
    TRY(open_destination(inward ? root : host_root, to, transfer->source.name, &transfer->target));
    if (!inward && is_long(&transfer->source) && save_source(transfer, sandbox->live))
        return 1;
    return copy_now(transfer, from, inward ? sandbox->live : NULL);
}

int transfer_finish(const struct transfer *transfer)
{
    auto_node struct node *copied = NULL;
    TRY(tree_extract(transfer->base, transfer->tree, transfer->path, transfer->target.name,
                     &copied));
    return write_copy(&transfer->target, copied, NULL);
}
