#include "jail/setup.h"

#include <linux/capability.h>
#include <net/if.h>
#include <sched.h>
#include <sys/ioctl.h>
#include <sys/mount.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/syscall.h>

#include "base/home.h"
#include "base/host.h"
#include "base/io.h"
#include "base/secret.h"
#include "base/view.h"
#include "jail/filter.h"

enum { INERT = MOUNT_ATTR_NOSUID | MOUNT_ATTR_NODEV | MOUNT_ATTR_NOEXEC };

static int attach(int mount, int root, const char *path)
{
    auto_fd int point = open_in_root(root, path, O_PATH);
    TRY(point);
    if (move_mount(mount, "", point, "", MOVE_MOUNT_F_EMPTY_PATH | MOVE_MOUNT_T_EMPTY_PATH) < 0)
        return fail_errno("mount %s", path);
    return 0;
}

static int bind_with(unsigned flags, int dir, const char *source, int root, const char *path)
{
    auto_fd int tree = open_tree(dir, source, OPEN_TREE_CLONE | OPEN_TREE_CLOEXEC | AT_RECURSIVE);
    struct mount_attr attributes = {.attr_set = flags | MOUNT_ATTR_NOSUID,
                                    .propagation = MS_PRIVATE};
    if (tree < 0 ||
        mount_setattr(tree, "", AT_EMPTY_PATH | AT_RECURSIVE, &attributes, sizeof attributes) < 0)
        return fail_errno("share %s", path);
    return attach(tree, root, path);
}

static int bind_read_only(int dir, const char *source, int root, const char *path)
{
    return bind_with(MOUNT_ATTR_RDONLY, dir, source, root, path);
}

static int mount_new(const char *type, const char *key, const char *value, unsigned attributes,
                     int root, const char *path)
{
    auto_fd int context = fsopen(type, FSOPEN_CLOEXEC);
    auto_fd int mount = -1;
    if (context < 0 || (key && fsconfig(context, FSCONFIG_SET_STRING, key, value, 0) < 0) ||
        fsconfig(context, FSCONFIG_CMD_CREATE, NULL, NULL, 0) < 0 ||
        (mount = fsmount(context, FSMOUNT_CLOEXEC, attributes)) < 0)
        return fail_errno("mount %s on %s", type, path);
    return attach(mount, root, path);
}

static int keep_bare(int mount, int *bare)
{
    *bare = open_tree(mount, "", OPEN_TREE_CLONE | OPEN_TREE_CLOEXEC | AT_EMPTY_PATH);
    return *bare < 0 ? fail_errno("keep a handle on a volume") : 0;
}

/* Through an overlay, a socket or a FIFO of the host leads nowhere. It needs a second layer, and
 * cannot be had of a directory with mounts below it. */
static int share_inert(int host_root, const char *name, int root)
{
    auto_fd int dir = open_at(host_root, name, O_PATH);
    auto_fd int empty = open_at(root, "sys", O_PATH);
    auto_fd int context = fsopen("overlay", FSOPEN_CLOEXEC);
    auto_fd int mount = -1;
    if (fsconfig(context, FSCONFIG_SET_STRING, "lowerdir+", FD_PATH(dir), 0) < 0 ||
        fsconfig(context, FSCONFIG_SET_STRING, "lowerdir+", FD_PATH(empty), 0) < 0 ||
        fsconfig(context, FSCONFIG_CMD_CREATE, NULL, NULL, 0) < 0 ||
        (mount = fsmount(context, FSMOUNT_CLOEXEC,
                         MOUNT_ATTR_RDONLY | MOUNT_ATTR_NOSUID | MOUNT_ATTR_NODEV)) < 0)
        return bind_read_only(host_root, name, root, name);
    return attach(mount, root, name);
}

static int share_host_dir(int host_root, const char *name, int root)
{
    auto_fd int dir = open_dir(host_root, name);
    auto_strings string_list names = {0};
    if (strcmp(name, "usr") == 0 || strcmp(name, "etc") == 0 || dir < 0 ||
        list_dir(dir, &names) < 0)
        return bind_read_only(host_root, name, root, name);
    return names.count ? share_inert(host_root, name, root) : 0;
}

static int share_host_dirs(int host_root, int root)
{
    auto_strings string_list names = {0};
    TRY(list_dir(host_root, &names));
    vec_each(name, &names) {
        /* A directory that is newer than the sandbox has no mount point in it. */
        int result = view_shares_dir(host_root, *name) ? share_host_dir(host_root, *name, root) : 0;
        if (result < 0 && result != -ENOENT)
            return result;
    }
    return 0;
}

static int cover(int root, const char *path)
{
    struct stat status;
    auto_fd int point = open_in_root(root, path, O_PATH);
    if (point < 0 || fstat(point, &status) < 0 || S_ISLNK(status.st_mode))
        return 0;
    return S_ISDIR(status.st_mode)
               ? mount_new("tmpfs", "mode", "0", INERT | MOUNT_ATTR_RDONLY, root, path)
               : bind_read_only(AT_FDCWD, "/dev/null", root, path);
}

static int show(int root, const char *source, const char *path, unsigned flags)
{
    struct stat status;
    if (stat(source, &status) < 0)
        return fail_errno("share %s", path);
    auto_fd int parent = make_parents_in_root(root, path);
    TRY(parent);
    if (S_ISDIR(status.st_mode))
        mkdirat(parent, strrchr(path, '/') + 1, 0755);
    else
        mknodat(parent, strrchr(path, '/') + 1, 0644, 0);
    return bind_with(flags, AT_FDCWD, source, root, path);
}

/* Where the file is missing, resolvers ask 127.0.0.1 by themselves. */
static int adjust_view(int root, const struct jail_spec *spec)
{
    vec_each(path, spec->read_only)
        TRY(show(root, *path, *path, MOUNT_ATTR_RDONLY));
    if (spec->kept)
        TRY(show(root, spec->kept, KEPT_INSIDE, MOUNT_ATTR_NODEV));
    if (spec->proxy_files)
        TRY(show(root, spec->proxy_files, PROXY_INSIDE, MOUNT_ATTR_RDONLY));
    vec_each(path, spec->covered)
        TRY(cover(root, *path));
    char path[PATH_MAX];
    auto_fd int settings = open_following(root, "/etc/resolv.conf", O_PATH);
    if (settings >= 0 && read_link(AT_FDCWD, FD_PATH(settings), path) == 0)
        return bind_read_only(AT_FDCWD, spec->resolver, root, path);
    return 0;
}

static int mount_dev(int root)
{
    for (size_t i = 0; i < COUNT(view_devices); i++) {
        const char *path = SHORT_TEXT("/dev/%s", view_devices[i]);
        TRY(bind_read_only(AT_FDCWD, path, root, path));
    }
    return mount_new("devpts", "ptmxmode", "0666", MOUNT_ATTR_NOSUID | MOUNT_ATTR_NOEXEC, root,
                     "/dev/pts");
}

/* The kernel lets the host's uid 0 write these whatever its capabilities. */
static int guard_proc(int root)
{
    static const char *const paths[] = {"proc/sys",
                                        "proc/sysrq-trigger",
                                        "proc/irq",
                                        "proc/bus",
                                        "proc/fs",
                                        "proc/acpi",
                                        "proc/scsi",
                                        "proc/driver",
                                        "proc/dynamic_debug",
                                        "proc/asound",
                                        "proc/latency_stats"};
    for (size_t i = 0; host.uid == 0 && i < COUNT(paths); i++)
        if (faccessat(root, paths[i], F_OK, 0) == 0)
            TRY(bind_read_only(root, paths[i], root, paths[i]));
    return 0;
}

/* These tell of the host. Most open only for its uid 0. */
static int mask_proc(int root)
{
    static const char *const paths[] = {"proc/keys",        "proc/slabinfo",   "proc/timer_list",
                                        "proc/vmallocinfo", "proc/kpageflags", "proc/kpagecount",
                                        "proc/kpagecgroup", "proc/kcore",      "sys/firmware"};
    for (size_t i = 0; i < (host.uid == 0 ? COUNT(paths) : 1); i++)
        TRY(cover(root, paths[i]));
    return 0;
}

static int mount_kernel_views(int root, const struct jail_spec *spec)
{
    TRY(mount_dev(root));
    int result = mount_new("proc", NULL, NULL, INERT, root, "/proc");
    if (result < 0)
        return fail_context(result, "this system's /proc is partly masked (Docker needs "
                                    "--security-opt systempaths=unconfined)");
    TRY(mount_new("sysfs", NULL, NULL, INERT | MOUNT_ATTR_RDONLY, root, "/sys"));
    /* With no user namespace to be had, no namespace of any kind can be made. */
    TRY(write_file(root, "proc/sys/user/max_user_namespaces", "0"));
    /* A closed connection must not hold its ports against the one that a rollback brings back. */
    TRY(write_file(root, "proc/sys/net/ipv4/tcp_max_tw_buckets", "0"));
    if (spec->last_pid)
        TRY(write_file(root, "proc/sys/kernel/ns_last_pid", SHORT_TEXT("%d", spec->last_pid)));
    TRY(guard_proc(root));
    return mask_proc(root);
}

/* Shared directories go on once the last volume that can lie above them is there. */
static int attach_volumes(const struct jail_spec *spec, const int *mounts, int *bare)
{
    int root = mounts[0];
    for (size_t i = 1; i < spec->count; i++) {
        const struct jail_volume *volume = &spec->volumes[i];
        if (volume->is_snapshot && !spec->volumes[i - 1].is_snapshot)
            vec_each(path, spec->shared)
                TRY(bind_read_only(AT_FDCWD, *path, root, *path));
        TRY(attach(mounts[i], root, volume->path));
        TRY(keep_bare(mounts[i], &bare[i]));
    }
    return 0;
}

static int enter_root(const struct jail_spec *spec, const int *mounts, int *bare)
{
    int root = mounts[0];
    auto_fd int host_root = open_dir(AT_FDCWD, "/");
    TRY(host_root);
    /* A mount on "/" is not crossed by paths that start there, so the host stays in view. */
    TRY(attach(root, host_root, "/"));
    TRY(keep_bare(root, &bare[0]));
    if (spec->shares_system)
        TRY(share_host_dirs(host_root, root));
    TRY(attach_volumes(spec, mounts, bare));
    TRY(adjust_view(root, spec));
    TRY(mount_kernel_views(root, spec));
    if (fchdir(root) < 0 || syscall(SYS_pivot_root, ".", ".") < 0 || umount2(".", MNT_DETACH) < 0 ||
        chdir("/") < 0)
        return fail_errno("enter the sandbox's root");
    return 0;
}

int setup_network(void)
{
    if (unshare(CLONE_NEWNET) < 0)
        return fail_errno("make a network namespace (see the sysctl user.max_net_namespaces)");
    auto_fd int fd = socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0);
    struct ifreq request = {.ifr_name = "lo", .ifr_flags = IFF_UP | IFF_LOOPBACK | IFF_RUNNING};
    return fd < 0 || ioctl(fd, SIOCSIFFLAGS, &request) < 0 ? fail_errno("raise loopback") : 0;
}

static int drop_capabilities(void)
{
    uint64_t keep = capabilities_allowed();
    for (int capability = 0; capability < 64; capability++)
        if (!(keep >> capability & 1) && prctl(PR_CAPBSET_DROP, capability) < 0 && errno != EINVAL)
            return fail_errno("drop capabilities");
    struct __user_cap_header_struct header = {_LINUX_CAPABILITY_VERSION_3, 0};
    struct __user_cap_data_struct sets[2] = {{(uint32_t)keep, (uint32_t)keep, 0}};
    return syscall(SYS_capset, &header, sets) < 0 ? fail_errno("drop capabilities") : 0;
}

/* The daemon's log is a host file. */
static int close_log(void)
{
    auto_fd int null = open_at(AT_FDCWD, "/dev/null", O_RDWR);
    TRY(null);
    for (int fd = 0; fd < 3; fd++)
        dup2(null, fd);
    return 0;
}

int setup_jail(const struct jail_spec *spec, const int *mounts, int *bare)
{
    TRY(enter_root(spec, mounts, bare));
    if (setdomainname(spec->name, strlen(spec->name)) < 0)
        return fail_errno("name the sandbox");
    TRY(close_log());
    /* Init's memory is a copy of the keeper's, which nothing inside may read. */
    if (prctl(PR_SET_DUMPABLE, 0) < 0 || prctl(PR_SET_NAME, "deltabox-init") < 0 || setsid() < 0 ||
        setrlimit(RLIMIT_NOFILE, &host.open_files) < 0)
        return fail_errno("set up init");
    return drop_capabilities();
}
