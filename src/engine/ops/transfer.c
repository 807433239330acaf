/* Copies files between the host and a sandbox, as cp -a would. */
#include "base/io.h"
#include "engine/jobs/environment.h"
#include "engine/live/git_stat.h"
#include "engine/live/pause.h"
#include "engine/ops/ops.h"
#include "fs/copy/copy.h"

/* One side's directory, and a name in it. */
struct end {
    struct blob_dir *dir;
    char *name;
};

static void end_release(struct end *end)
{
    blob_dir_release(&end->dir);
    free(end->name);
}

static int open_parent(int root, const char *path, struct end *end)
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

static int open_destination(int root, const char *path, const char *source_name, struct end *end)
{
    int dir = open_following(root, path, O_DIRECTORY);
    if (dir < 0)
        return open_parent(root, path, end);
    *end = (struct end){blob_dir_adopt(NULL, dir), copy_string(source_name)};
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
static int transfer(int from_root, const char *from, int to_root, const char *to,
                    struct instance *receiver)
{
    scoped(end_release) struct end source = {0};
    scoped(end_release) struct end target = {0};
    auto_node struct node *copied = NULL;
    auto_node struct node *tree = node_new(".", S_IFDIR);
    TRY(open_parent(from_root, from, &source));
    TRY(open_destination(to_root, to, source.name, &target));
    TRY(tree_load(source.dir, source.name, target.name, &copied));
    if (!copied->mode || S_ISCHR(copied->mode) || S_ISBLK(copied->mode))
        return fail(-ENOENT, "there is no file or directory %s", from);
    disarm(copied);
    if (strcmp(target.name, ".") == 0)
        node_share_children(tree, copied);
    else
        node_put(tree, target.name, node_hold(copied));
    for (size_t i = 0; receiver && i < tree->children.count; i++)
        git_stat_note_copy(receiver, target.dir->dir, tree->children.at[i]);
    struct copy copy = {.walk.base = target.dir, .destination = target.dir->dir, .keep_dirs = true};
    return copy_tree(&copy, NULL, tree);
}

int sandbox_transfer(struct sandbox *sandbox, int host_root, const char *host_path,
                     const char *path, bool inward)
{
    auto_free char *start = environment_start(sandbox->confinement.policy, sandbox->live);
    auto_free char *inside =
        *path == '/' ? copy_string(path) : format_string("%s/%s", start, *path ? path : ".");
    int root = sandbox->live->jail.root;
    scoped(pause_end) struct pause pause;
    pause_begin(&pause, sandbox);
    return inward ? transfer(host_root, host_path, root, inside, sandbox->live)
                  : transfer(root, inside, host_root, host_path, NULL);
}
