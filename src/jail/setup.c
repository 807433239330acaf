#include "jail/setup.h"

#include <linux/capability.h>
#include <net/if.h>
#include <netinet/in.h>
#include <sched.h>
#include <sys/ioctl.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/syscall.h>

#include "base/host.h"
#include "base/io.h"
#include "base/system.h"
#include "base/view.h"
#include "jail/filter.h"
#include "jail/host_view.h"
#include "jail/mount_point.h"
#include "jail/mounts.h"

static int mount_kernel(const char *type, const char *key, const char *value, unsigned attributes,
                        int root, const char *path)
{
    auto_fd int mount = mount_new(type, key, value, attributes, root, path);
    return mount < 0 ? mount : 0;
}

static int keep_bare(int mount, int *bare)
{
    *bare =
        open_tree(mount, "", OPEN_TREE_CLONE | OPEN_TREE_CLOEXEC | AT_EMPTY_PATH | AT_RECURSIVE);
    return *bare < 0 ? fail_errno("keep a handle on a volume") : 0;
}

static int mount_dev(int root)
{
    for (size_t i = 0; i < COUNT(view_devices); i++) {
        const char *path = SHORT_TEXT("/dev/%s", view_devices[i]);
        TRY(mount_bind_read_only(AT_FDCWD, path, root, path));
    }
    return mount_kernel("devpts", "ptmxmode", "0666", MOUNT_ATTR_NOSUID | MOUNT_ATTR_NOEXEC, root,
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
            TRY(mount_bind_read_only(root, paths[i], root, paths[i]));
    return 0;
}

/* These tell of the host. Most open only for its uid 0. */
static int mask_proc(int root)
{
    static const char *const paths[] = {"proc/keys",        "proc/slabinfo",   "proc/timer_list",
                                        "proc/vmallocinfo", "proc/kpageflags", "proc/kpagecount",
                                        "proc/kpagecgroup", "proc/kcore",      "sys/firmware"};
    for (size_t i = 0; i < (host.uid == 0 ? COUNT(paths) : 1); i++)
        TRY(mount_cover(root, paths[i]));
    return 0;
}

static int show_boot_id(int root)
{
    struct stat status;
    auto_fd int file = open_in_root(root, VIEW_BOOT_ID, O_PATH | O_NOFOLLOW);
    return file >= 0 && fstat(file, &status) == 0 && S_ISREG(status.st_mode)
               ? mount_bind_read_only(root, VIEW_BOOT_ID + 1, root,
                                      "/proc/sys/kernel/random/boot_id")
               : 0;
}

static int mount_kernel_views(int root, const struct jail_spec *spec)
{
    TRY(mount_dev(root));
    int result = mount_kernel("proc", NULL, NULL, MOUNT_INERT, root, "/proc");
    if (result < 0)
        return fail_advice(fail_context(result, "this system's /proc is partly masked"),
                           DOCKER_ADVICE);
    TRY(mount_kernel("sysfs", NULL, NULL, MOUNT_INERT | MOUNT_ATTR_RDONLY, root, "/sys"));
    /* With no user namespace to be had, no namespace of any kind can be made. */
    TRY(write_file(root, "proc/sys/user/max_user_namespaces", "0"));
    /* A closed connection must not hold its ports against the one that a rollback brings back. */
    TRY(write_file(root, "proc/sys/net/ipv4/tcp_max_tw_buckets", "0"));
    /* So ping needs no raw socket. Both ends of the range must be groups that have a number. */
    write_file(root, "proc/sys/net/ipv4/ping_group_range",
               host.privileged ? "0 2147483647" : SHORT_TEXT("%u %u", getgid(), getgid()));
    if (spec->last_pid)
        TRY(write_file(root, "proc/sys/kernel/ns_last_pid", SHORT_TEXT("%d", spec->last_pid)));
    TRY(guard_proc(root));
    TRY(show_boot_id(root));
    return mask_proc(root);
}

/* The host or the sandbox may have taken it away. */
static int share(int root, const char *path)
{
    int result = mount_bind_read_only(AT_FDCWD, path, root, path);
    return result == -ENOENT ? 0 : result;
}

/* Shared directories go on once the last volume that can lie above them is there. */
static int attach_volumes(const struct jail_spec *spec, const int *mounts, int *bare)
{
    int root = mounts[0];
    for (size_t i = 1; i <= spec->count; i++) {
        bool is_past_hosts = i == spec->count || spec->volumes[i].is_snapshot;
        if (is_past_hosts && !spec->volumes[i - 1].is_snapshot)
            vec_each(path, spec->shared)
                TRY(share(root, *path));
        if (i == spec->count)
            break;
        TRY(mount_point_ensure(root, spec->volumes[i].path));
        TRY(mount_attach(mounts[i], root, spec->volumes[i].path));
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
    TRY(mount_attach(root, host_root, "/"));
    TRY(keep_bare(root, &bare[0]));
    if (spec->shares_system)
        TRY(host_view_share_system(host_root, root, spec->covered));
    TRY(attach_volumes(spec, mounts, bare));
    TRY(host_view_adjust(root, spec));
    TRY(mount_kernel_views(root, spec));
    if (fchdir(root) < 0 || syscall(SYS_pivot_root, ".", ".") < 0 || umount2(".", MNT_DETACH) < 0 ||
        chdir("/") < 0)
        return fail_errno("enter the sandbox's root");
    return 0;
}

/* A resolver answers only in the families of which the machine has an address besides loopback's
 * own. Without IPv6 the second step fails, and rightly. */
static void add_addresses(int socket4)
{
    struct ifreq alias = {.ifr_name = "lo:1"};
    struct sockaddr_in second = {AF_INET, .sin_addr.s_addr = htonl(INADDR_LOOPBACK + 1)};
    memcpy(&alias.ifr_addr, &second, sizeof second);
    ioctl(socket4, SIOCSIFADDR, &alias);
    struct {
        struct in6_addr address;
        uint32_t prefix;
        int interface;
    } private = {{.s6_addr = {0xfd, [15] = 1}}, 128, 1};
    auto_fd int socket6 = socket(AF_INET6, SOCK_DGRAM | SOCK_CLOEXEC, 0);
    ioctl(socket6, SIOCSIFADDR, &private);
}

int setup_network(void)
{
    if (unshare(CLONE_NEWNET) < 0)
        return fail_errno("make a network namespace (see the sysctl user.max_net_namespaces)");
    auto_fd int fd = socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0);
    struct ifreq request = {.ifr_name = "lo", .ifr_flags = IFF_UP | IFF_LOOPBACK | IFF_RUNNING};
    if (fd < 0 || ioctl(fd, SIOCSIFFLAGS, &request) < 0)
        return fail_errno("raise loopback");
    add_addresses(fd);
    return 0;
}

int setup_drop_capabilities(void)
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
    if (prctl(PR_SET_DUMPABLE, 0) < 0 || prctl(PR_SET_NAME, "deltabox-init") < 0 || setsid() < 0)
        return fail_errno("set up init");
    return 0;
}
