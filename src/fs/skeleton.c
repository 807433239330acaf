#include "fs/skeleton.h"

#include <time.h>

#include "base/host.h"
#include "base/io.h"
#include "base/view.h"

static struct node *add(struct node *dir, const char *name, mode_t mode)
{
    struct node *node = node_new(name, mode);
    node->opaque = S_ISDIR(mode);
    clock_gettime(CLOCK_REALTIME_COARSE, &node->mtime);
    node_put(dir, name, node);
    return node;
}

static void add_link(struct node *dir, const char *name, const char *target)
{
    add(dir, name, S_IFLNK | 0777)->target = copy_string(target);
}

static void add_dev(struct node *root)
{
    struct node *dev = add(root, "dev", S_IFDIR | 0755);
    for (size_t i = 0; i < COUNT(view_devices); i++)
        add(dev, view_devices[i], S_IFREG | 0666);
    add(dev, "pts", S_IFDIR | 0755);
    add(dev, "shm", S_IFDIR | 01777);
    add_link(dev, "ptmx", "pts/ptmx");
    add_link(dev, "fd", "/proc/self/fd");
    add_link(dev, "stdin", "/proc/self/fd/0");
    add_link(dev, "stdout", "/proc/self/fd/1");
    add_link(dev, "stderr", "/proc/self/fd/2");
}

/* Rootless, the host's top-level directories are mounted one by one. */
static int add_host_entries(struct node *root)
{
    auto_fd int dir = open_dir(AT_FDCWD, "/");
    auto_strings string_list names = {0};
    TRY(dir);
    TRY(list_dir(dir, &names));
    vec_each(name, &names) {
        char target[PATH_MAX];
        if (view_shares_dir(dir, *name))
            add(root, *name, S_IFDIR | 0755);
        else if (read_link(dir, *name, target) == 0)
            add_link(root, *name, target);
    }
    return 0;
}

static int add_mount_point(struct node *root, int base, const char *path)
{
    auto_free char *parts = copy_string(path + 1);
    struct node *dir = root;
    bool hidden = false;
    for (char *rest = parts, *part; (part = strsep(&rest, "/"));) {
        struct node *next = node_child(dir, part);
        hidden |= dir->opaque;
        if (!next && !hidden) {
            auto_free char *parent = must(strndup(path, (size_t)(part - parts)));
            auto_fd int above = open_in_root(base, parent, O_PATH | O_DIRECTORY);
            TRY(above);
            TRY(node_load(above, part, &next));
            node_put(dir, part, next);
        }
        dir = node_is_dir(next) ? next : add(dir, part, S_IFDIR | 0755);
    }
    return 0;
}

int skeleton_build(const struct family *family, struct node **tree)
{
    struct node *root = *tree = node_new(".", S_IFDIR | 0755);
    clock_gettime(CLOCK_REALTIME_COARSE, &root->mtime);
    if (!host.privileged)
        TRY(add_host_entries(root));
    add_dev(root);
    add(root, "proc", S_IFDIR | 0555);
    add(root, "sys", S_IFDIR | 0555);
    add(root, "tmp", S_IFDIR | 01777);
    add(add(root, "run", S_IFDIR | 0755), "lock", S_IFDIR | 01777);
    for (size_t i = 1; i < family->count; i++)
        TRY(add_mount_point(root, family->bases[0].dir, family->bases[i].path));
    return 0;
}
