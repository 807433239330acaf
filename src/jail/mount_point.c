#include "jail/mount_point.h"

#include <mntent.h>
#include <sched.h>
#include <sys/statvfs.h>
#include <sys/wait.h>

#include "base/io.h"
#include "jail/mounts.h"

/* An entry that has gone meanwhile, or cannot be shown, is left out. */
static void show_again(int from, const char *name, int to)
{
    char target[PATH_MAX];
    struct stat status;
    if (read_link(from, name, target) == 0 && symlinkat(target, to, name) == 0)
        return;
    auto_fd int tree = open_tree(
        from, name, OPEN_TREE_CLONE | OPEN_TREE_CLOEXEC | AT_RECURSIVE | AT_SYMLINK_NOFOLLOW);
    if (tree >= 0 && fstat(tree, &status) == 0 &&
        (S_ISDIR(status.st_mode) ? mkdirat(to, name, 0755) : mknodat(to, name, 0644, 0)) == 0)
        mount_move(tree, to, name);
}

/* Covers a read-only directory by one that shows the same entries, and in which `rest` leads to an
 * empty directory. */
static int cover(int dir, const char *name, const char *rest)
{
    auto_strings string_list names = {0};
    auto_fd int listed = open_dir(dir, ".");
    list_dir(listed, &names);
    auto_fd int mount = mount_make("tmpfs", "mode", "755", MOUNT_ATTR_NOSUID | MOUNT_ATTR_NODEV);
    if (mount < 0 || mount_move(mount, dir, "") < 0)
        return fail_errno("mount a tmpfs");
    vec_each(each, &names)
        if (strcmp(*each, name) != 0)
            show_again(dir, *each, mount);
    auto_fd int made = make_parents_in_root(mount, rest);
    TRY(made);
    return mount_set_read_only(mount) < 0 ? fail_errno("make a tmpfs read-only") : 0;
}

/* `rest` begins with the first name that is no directory, and ends with "/.". */
static int make_below(int dir, const char *rest)
{
    auto_free char *name = must(strndup(rest, strcspn(rest, "/")));
    if (unlinkat(dir, name, 0) < 0 && errno != ENOENT)
        return cover(dir, name, rest);
    auto_fd int made = make_parents_in_root(dir, rest);
    return made < 0 ? cover(dir, name, rest) : 0;
}

int mount_point_ensure(int root, const char *path)
{
    auto_fd int dir = open_in_root(root, path, O_PATH | O_DIRECTORY);
    if (dir >= 0)
        return 0;
    auto_free char *whole = format_string("%s/.", path);
    auto_free char *above = copy_string(path);
    for (char *slash; dir < 0 && (slash = strrchr(above, '/'));) {
        *slash = 0;
        dir = open_in_root(root, above, O_PATH | O_DIRECTORY);
    }
    int result = dir < 0 ? dir : make_below(dir, whole + strlen(above) + 1);
    return result < 0
               ? fail_context(result, "%s is gone from the host, and cannot be made inside", path)
               : 0;
}

static bool is_on(int fd, dev_t device)
{
    struct stat status;
    return fstat(fd, &status) == 0 && status.st_dev == device;
}

/* In a read-only directory, so that it is not the sandbox that has moved it. */
static int find_moved(const struct jail *jail, dev_t device)
{
    FILE *mounts = setmntent(SHORT_TEXT("/proc/%d/mounts", jail->init), "re");
    int found = -1;
    for (const struct mntent *each; found < 0 && mounts && (each = getmntent(mounts));) {
        struct statvfs above;
        auto_fd int mount = open_in_root(jail->root, each->mnt_dir, O_PATH);
        auto_fd int parent = open_parent_in_root(jail->root, each->mnt_dir, O_PATH);
        if (is_on(mount, device) && !is_on(parent, device) && fstatvfs(parent, &above) == 0 &&
            above.f_flag & ST_RDONLY)
            found = take_fd(&mount);
    }
    if (mounts)
        endmntent(mounts);
    return found;
}

static int move_back(const struct jail *jail, int mount, const char *path)
{
    if (setns(jail->pidfd, CLONE_NEWNS) < 0)
        return fail_errno("enter the sandbox's mounts");
    TRY(mount_point_ensure(jail->root, path));
    auto_fd int point = open_in_root(jail->root, path, O_PATH);
    return mount_move(mount, point, "");
}

int mount_point_follow(const struct jail *jail, dev_t device, const char *path)
{
    auto_fd int point = open_in_root(jail->root, path, O_PATH);
    auto_fd int mount = is_on(point, device) ? -1 : find_moved(jail, device);
    if (mount < 0)
        return 0;
    int status = 1;
    pid_t child = fork();
    if (child == 0)
        _exit(move_back(jail, mount, path) < 0);
    if (child > 0)
        TEMP_FAILURE_RETRY(waitpid(child, &status, 0));
    return status ? fail(-ESTALE, "the host has renamed %s or a directory above it; move that back",
                         path)
                  : 0;
}
