#include "base/host.h"

#include <sched.h>
#include <sys/mount.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>

#include "base/io.h"
#include "base/resources.h"
#include "base/subordinate.h"
#include "base/system.h"
#include "base/text.h"

struct host host;

#define ALL_IDS "4294967295"
/* Carries the user's ids over the exec below. */
#define ENTERED "DELTABOX_ENTERED_AS"

/* Memory belongs to the user namespace of its exec, and only capabilities there reach a process
 * that is not dumpable. So the program starts over inside. */
static int enter_user_namespace(char *const argv[])
{
    int spare = unshare_with_subordinate_ids(CLONE_NEWUSER | CLONE_NEWNS, host.uid, host.gid);
    TRY(spare);
    if (!spare) {
        TRY(write_file(AT_FDCWD, "/proc/self/setgroups", "deny"));
        TRY(write_file(AT_FDCWD, "/proc/self/uid_map", SHORT_TEXT("0 %u 1", host.uid)));
        TRY(write_file(AT_FDCWD, "/proc/self/gid_map", SHORT_TEXT("0 %u 1", host.gid)));
    }
    setenv(ENTERED, SHORT_TEXT("%u %u %d", host.uid, host.gid, spare), true);
    execv("/proc/self/exe", argv);
    return fail_errno("start over");
}

/* Root of a user namespace, as in a rootless container, has no more power than a user. */
static bool is_real_root(void)
{
    auto_vec buffer map = {0};
    return host.uid == 0 && read_file(AT_FDCWD, "/proc/self/uid_map", &map) == 0 &&
           strstr(map.at, ALL_IDS);
}

static int enter_namespaces(char *const argv[])
{
    char *ids = getenv(ENTERED);
    host.uid = ids ? (uid_t)strtoul(ids, &ids, 10) : geteuid();
    host.gid = ids ? (gid_t)strtoul(ids, &ids, 10) : getegid();
    host.spare_ids = ids ? (unsigned)strtoul(ids, NULL, 10) : 0;
    host.privileged = !ids && is_real_root() && unshare(CLONE_NEWNS) == 0;
    if (!ids && !host.privileged)
        return enter_user_namespace(argv);
    return mount(NULL, "/", NULL, MS_REC | MS_SLAVE, NULL) < 0 ? fail_errno("mount") : 0;
}

static void find_epoch(void)
{
    auto_vec buffer boot = {0};
    auto_vec buffer disk = {0};
    struct stat store = {0};
    stat(host.store, &store);
    const char *device =
        SHORT_TEXT("/sys/dev/block/%u:%u", major(store.st_dev), minor(store.st_dev));
    if (read_file(AT_FDCWD, SHORT_TEXT("%s/diskseq", device), &disk) < 0)
        read_file(AT_FDCWD, SHORT_TEXT("%s/../diskseq", device), &disk);
    if (read_file(AT_FDCWD, "/proc/sys/kernel/random/boot_id", &boot) < 0)
        random_hex(host.epoch, 32);
    else
        format_into(host.epoch, sizeof host.epoch, "%s%lx %s", boot.at, store.st_dev,
                    disk.count ? disk.at : "");
    format_into(host.boot, sizeof host.boot, "%.36s", boot.count ? boot.at : "");
}

int host_open_in_store(const char *name, int (*how)(int dir, const char *name))
{
    auto_fd int store = open_dir(AT_FDCWD, host.store);
    TRY(store);
    return how(store, name);
}

int host_enter(const char *store, char *const argv[])
{
    host.store = store;
    int result = enter_namespaces(argv);
    if (result < 0)
        return system_blame_namespaces(result);
    find_epoch();
    host.memory = (uint64_t)sysconf(_SC_PHYS_PAGES) * (uint64_t)getpagesize();
    resources_shed();
    host.open_files = (int)sysconf(_SC_OPEN_MAX);
    return 0;
}

static int map_ids(pid_t pid, const char *file, unsigned id)
{
    return write_file(AT_FDCWD, SHORT_TEXT("/proc/%d/%s", pid, file),
                      host.privileged ? "0 0 " ALL_IDS
                      : host.root_inside
                          ? SHORT_TEXT(host.spare_ids ? "0 0 1\n1 1 %u" : "0 0 1", host.spare_ids)
                          : SHORT_TEXT("%u 0 1", id));
}

int host_map_ids(pid_t pid)
{
    /* Dropping a group can open a file that the group is barred from. */
    if (host.spare_ids && !host.root_inside)
        TRY(write_file(AT_FDCWD, SHORT_TEXT("/proc/%d/setgroups", pid), "deny"));
    TRY(map_ids(pid, "uid_map", host.uid));
    return map_ids(pid, "gid_map", host.gid);
}

/* The sum of two fields of /proc/meminfo, in bytes. UINT64_MAX if it has not both. */
static uint64_t sum_of_memory(const char *first, const char *second)
{
    auto_vec buffer text = {0};
    if (read_file(AT_FDCWD, "/proc/meminfo", &text) < 0)
        return UINT64_MAX;
    const char *one = strstr(text.at, first), *other = strstr(text.at, second);
    if (!one || !other)
        return UINT64_MAX;
    return (strtoull(one + strlen(first), NULL, 10) + strtoull(other + strlen(second), NULL, 10))
           << 10;
}

uint64_t host_memory_of_processes(void)
{
    return sum_of_memory("AnonPages:", "Shmem:");
}

int host_check_room(uint64_t bytes)
{
    enum { WORTH_ASKING = 64 << 20 };
    uint64_t room = bytes < WORTH_ASKING ? UINT64_MAX : sum_of_memory("MemAvailable:", "SwapFree:");
    return bytes <= room ? 0
                         : fail(-ENOMEM, "it takes %s of memory, and the machine has %s left",
                                SIZE_TEXT(bytes), SIZE_TEXT(room));
}
