#include "fs/volume/skeleton.h"

#include <time.h>

#include <sys/utsname.h>

#include "base/home.h"
#include "base/host.h"
#include "base/io.h"
#include "base/view.h"
#include "fs/tree/paths.h"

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
static int add_host_entries(struct node *root, const string_list *hidden)
{
    auto_fd int dir = open_dir(AT_FDCWD, "/");
    auto_strings string_list names = {0};
    TRY(dir);
    TRY(list_dir(dir, &names));
    vec_each(name, &names) {
        char target[PATH_MAX];
        if (view_hides_top(hidden, *name))
            continue;
        if (view_shares_dir(dir, *name))
            add(root, *name, S_IFDIR | 0755);
        else if (read_link(dir, *name, target) == 0)
            add_link(root, *name, target);
    }
    return 0;
}

/* They go in the base, since a delta needs the tree to stay as it came. A missing symlink may be
 * one that the sandbox removed, but no program starts without those to the libraries. */
int skeleton_complete(const struct volume_set *volumes, const struct node *tree)
{
    if (!volumes_share_system(volumes))
        return 0;
    auto_node struct node *hosts = node_new(".", S_IFDIR);
    TRY(add_host_entries(hosts, &volumes->view.hidden));
    int base = volumes->bases[0].blob_dir->dir;
    vec_each(child, &hosts->children) {
        const char *name = (*child)->name, *target = (*child)->target;
        if ((tree && node_child(tree, name)) || (target && strncmp(name, "lib", 3) != 0))
            continue;
        if ((target ? symlinkat(target, base, name) : mkdirat(base, name, 0755)) < 0)
            return fail_errno("add /%s", name);
    }
    return 0;
}

static int add_directory(struct node *root, int base, const char *path, struct node **ret)
{
    auto_free char *parts = copy_string(path + 1);
    struct node *dir = root;
    bool hidden = false;
    for (char *rest = parts, *part; (part = strsep(&rest, "/"));) {
        struct node *next = node_child(dir, part);
        hidden |= dir->opaque;
        auto_free char *parent = must(strndup(path, (size_t)(part - parts)));
        auto_fd int above = next || hidden ? -1 : open_in_root(base, parent, O_PATH | O_DIRECTORY);
        if (above >= 0) {
            TRY(node_load(above, part, &next));
            node_put(dir, part, next);
        }
        dir = node_is_dir(next) ? next : add(dir, part, S_IFDIR | 0755);
    }
    *ret = dir;
    return 0;
}

/* The symlinks on a path that the user knows, for where the sandbox does not show the host's. */
static int add_alias(struct node *root, int base, const char *alias)
{
    auto_free char *path = copy_string(alias);
    for (char *slash; (slash = strrchr(path, '/')); *slash = 0) {
        char target[PATH_MAX];
        if (read_link(AT_FDCWD, path, target) < 0)
            continue;
        *slash = 0;
        auto_free char *above = realpath(path, NULL);
        auto_free char *top = above ? must(strndup(above + 1, strcspn(above + 1, "/"))) : NULL;
        struct node *dir = NULL;
        if (!top || !view_is_private(top))
            continue;
        TRY(add_directory(root, base, above, &dir));
        if (!node_child(dir, slash + 1))
            add_link(dir, slash + 1, target);
    }
    return 0;
}

/* Images leave it to whoever runs them. */
static int add_hosts_file(struct node *root, int base)
{
    struct utsname system;
    uname(&system);
    auto_free char *text =
        format_string("127.0.0.1 localhost %s\n::1 localhost\n", system.nodename);
    struct node *etc;
    TRY(add_directory(root, base, "/etc", &etc));
    struct node *file = add(etc, "hosts", S_IFREG | 0644);
    file->size = (off_t)strlen(text);
    node_set_bytes(file, text);
    return 0;
}

/* The host's are not shown, but an image's are a part of it. */
static int add_scratch(const struct volume_set *volumes, struct node *root, const char *path,
                       mode_t mode)
{
    int base = volumes->bases[0].blob_dir->dir;
    auto_fd int own =
        volumes->view.image.count ? open_in_root(base, path, O_PATH | O_DIRECTORY) : -1;
    auto_free char *above = path_parent(path);
    struct node *dir = root;
    if (own >= 0) {
        TRY(add_directory(root, base, path, &dir));
        dir->mode |= mode;
        return 0;
    }
    if (*above)
        TRY(add_directory(root, base, above, &dir));
    add(dir, basename(path), S_IFDIR | mode);
    return 0;
}

/* An image need not have the directory that it starts in. Symlinks lead to the part that it has. */
static int add_image_start(struct node *root, int base, const char *start)
{
    auto_free char *path = path_resolve("", start);
    auto_free char *above = copy_string(path);
    auto_fd int found = -1;
    while ((found = open_following(base, above, O_PATH)) == -ENOENT && *above)
        *strrchr(above, '/') = 0;
    char real[PATH_MAX];
    if (strcmp(above, path) == 0 || read_link(AT_FDCWD, FD_PATH(found), real) < 0)
        return 0;
    auto_free char *wanted = path_resolve(real, path + strlen(above) + 1);
    return add_directory(root, base, wanted, &(struct node *){NULL});
}

static bool is_within_volume(const struct volume_set *volumes, size_t index)
{
    for (size_t i = 1; i < index; i++)
        if (path_below(volumes->bases[index].path, volumes->bases[i].path))
            return true;
    return false;
}

int skeleton_build(const struct volume_set *volumes, const struct origin *origin,
                   struct node **tree)
{
    struct node *root = *tree = node_new(".", S_IFDIR | 0755);
    clock_gettime(CLOCK_REALTIME_COARSE, &root->mtime);
    if (volumes_share_system(volumes))
        TRY(add_host_entries(root, &volumes->view.hidden));
    add_dev(root);
    add(root, "proc", S_IFDIR | 0555);
    add(root, "sys", S_IFDIR | 0555);
    TRY(add_scratch(volumes, root, "/tmp", 01777));
    TRY(add_scratch(volumes, root, "/run", 0755));
    TRY(add_scratch(volumes, root, "/run/lock", 01777));
    int base = volumes->bases[0].blob_dir->dir;
    struct node *point;
    for (size_t i = 1; i < volumes->count; i++)
        if (!is_within_volume(volumes, i))
            TRY(add_directory(root, base, volumes->bases[i].path, &point));
    if (volumes->view.image.count) {
        TRY(add_image_start(root, base, volumes->view.image_start));
        return add_hosts_file(root, base);
    }
    if (volumes->view.is_impersonal)
        add(add(root, "home", S_IFDIR | 0755), strrchr(GUEST_HOME, '/') + 1, S_IFDIR | 0777);
    for (size_t i = 0; i < COUNT(origin->aliases); i++)
        TRY(add_alias(root, base, origin->aliases[i]));
    return 0;
}
