#include "jail/cgroup.h"

#include <mntent.h>
#include <signal.h>
#include <sys/stat.h>

#include "base/io.h"

#define PREFIX "deltabox-"
#define LEAF "deltabox.daemon"

enum { CPU_PERIOD = 100000 };

static const char *const names[] = {"memory", "cpu", "pids"};
static struct {
    char *path; /* NULL if the controller is not to be had */
    bool is_v2;
} parents[CONTROLLERS];

static bool lists(const char *list, const char *name)
{
    for (size_t length; *(list += strspn(list, ", \n")); list += length)
        if ((length = strcspn(list, ", \n")) == strlen(name) && strncmp(list, name, length) == 0)
            return true;
    return false;
}

/* Our cgroup in the v1 hierarchy of a controller, or with NULL in v2. */
static char *find_own(const char *controller)
{
    auto_vec buffer text = {0};
    const char *inside = NULL;
    read_file(AT_FDCWD, "/proc/self/cgroup", &text);
    for (char *rest = text.at, *line; !inside && (line = strsep(&rest, "\n"));) {
        strsep(&line, ":");
        const char *list = strsep(&line, ":");
        inside = line && (controller ? lists(list, controller) : !*list) ? line : NULL;
    }
    FILE *mounts = inside ? setmntent("/proc/self/mounts", "re") : NULL;
    char *path = NULL;
    for (const struct mntent *mount; mounts && !path && (mount = getmntent(mounts));)
        if (strcmp(mount->mnt_type, controller ? "cgroup" : "cgroup2") == 0 &&
            (!controller || hasmntopt(mount, controller)))
            path = format_string("%s%s", mount->mnt_dir, inside);
    if (mounts)
        endmntent(mounts);
    return path;
}

static bool is_ours(pid_t pid)
{
    struct stat theirs, ours;
    return stat(SHORT_TEXT("/proc/%d/exe", pid), &theirs) < 0
               ? errno == ENOENT
               : stat("/proc/self/exe", &ours) == 0 && theirs.st_ino == ours.st_ino &&
                     theirs.st_dev == ours.st_dev;
}

static void move_to_leaf(int dir)
{
    auto_vec buffer pids = {0};
    for (int pass = 0; pass < 2 && read_file(dir, "cgroup.procs", &pids) == 0; pass++) {
        pid_t pid;
        for (char *at = pids.at; (pid = (pid_t)strtol(at, &at, 10)) > 0;) {
            if (!pass && !is_ours(pid))
                return;
            if (pass && (mkdirat(dir, LEAF, 0755) == 0 || errno == EEXIST))
                write_file(dir, LEAF "/cgroup.procs", SHORT_TEXT("%d", pid));
        }
    }
}

void cgroups_prepare(void)
{
    auto_free char *unified = find_own(NULL);
    auto_vec buffer offered = {0};
    if (unified && strcmp(strrchr(unified, '/') + 1, LEAF) == 0)
        *strrchr(unified, '/') = 0;
    auto_fd int dir = unified ? open_dir(AT_FDCWD, unified) : -1;
    if (dir >= 0 && read_file(dir, "cgroup.controllers", &offered) == 0 &&
        lists(offered.at, "pids"))
        move_to_leaf(dir);
    for (int i = 0; i < CONTROLLERS; i++) {
        parents[i].is_v2 = unified && offered.count && lists(offered.at, names[i]);
        parents[i].path = parents[i].is_v2 ? copy_string(unified) : find_own(names[i]);
    }
}

uint64_t cgroups_own_memory(uint64_t most)
{
    const char *path = parents[CGROUP_MEMORY].path,
               *name = parents[CGROUP_MEMORY].is_v2 ? "memory.max" : "memory.limit_in_bytes";
    auto_vec buffer text = {0};
    for (const char *end = path; end && *end;) {
        end = strchrnul(end + 1, '/');
        auto_free char *file = format_string("%.*s/%s", (int)(end - path), path, name);
        uint64_t limit = read_file(AT_FDCWD, file, &text) < 0 ? 0 : strtoull(text.at, NULL, 10);
        most = limit && limit < most ? limit : most;
    }
    return most;
}

/* Those of keepers that were killed. One that still has a process cannot be removed. */
static void sweep(int dir)
{
    auto_strings string_list all = {0};
    list_dir(dir, &all);
    vec_each(name, &all)
        if (strncmp(*name, PREFIX, strlen(PREFIX)) == 0 &&
            kill((pid_t)strtol(*name + strlen(PREFIX), NULL, 10), 0) < 0 && errno == ESRCH)
            unlinkat(dir, *name, AT_REMOVEDIR);
}

static int set_limit(int dir, enum controller controller, const struct limits *limits)
{
    bool is_v2 = parents[controller].is_v2;
    long quota = (long)(limits->cpus * CPU_PERIOD);
    if (controller == CGROUP_PIDS)
        return write_file(dir, "pids.max", SHORT_TEXT("%lu", limits->pids));
    if (controller == CGROUP_CPU)
        return write_file(dir, is_v2 ? "cpu.max" : "cpu.cfs_quota_us",
                          SHORT_TEXT(is_v2 ? "%ld %d" : "%ld", quota, CPU_PERIOD));
    const char *bytes = SHORT_TEXT("%lu", limits->memory),
               *swap = is_v2 ? "memory.swap.max" : "memory.memsw.limit_in_bytes";
    TRY(write_file(dir, is_v2 ? "memory.max" : "memory.limit_in_bytes", bytes));
    if (faccessat(dir, swap, F_OK, 0) == 0)
        return write_file(dir, swap, is_v2 ? "0" : bytes);
    return is_v2 ? 0 : write_file(dir, "memory.swappiness", "0");
}

static int create_one(enum controller controller, const struct limits *limits, const char *name,
                      struct cgroup *cgroup)
{
    bool is_v2 = parents[controller].is_v2;
    auto_fd int parent = parents[controller].path
                             ? open_dir(AT_FDCWD, parents[controller].path)
                             : fail(-ENOTSUP, "there is no such cgroup controller");
    TRY(parent);
    sweep(parent);
    if (is_v2)
        TRY(write_file(parent, "cgroup.subtree_control", SHORT_TEXT("+%s", names[controller])));
    auto_fd int dir = make_dir(parent, name);
    TRY(dir);
    const char *path = cgroup->paths[controller] =
        format_string("%s/%s", parents[controller].path, name);
    bool is_repeat = false;
    for (unsigned i = 0; i < controller; i++)
        is_repeat |= cgroup->paths[i] && strcmp(cgroup->paths[i], path) == 0;
    /* Moving one thread takes no global lock, but only v1 can. */
    if (!is_repeat)
        cgroup->procs_files[controller] =
            format_string("%s/%s", path, is_v2 ? "cgroup.procs" : "tasks");
    return set_limit(dir, controller, limits);
}

int cgroup_create(const struct limits *limits, unsigned number, struct cgroup *cgroup)
{
    const bool wanted[] = {limits->memory, limits->cpus > 0, limits->pids};
    for (int i = 0; i < CONTROLLERS; i++) {
        int result =
            wanted[i] ? create_one(i, limits, SHORT_TEXT(PREFIX "%d-%u", getpid(), number), cgroup)
                      : 0;
        if (result < 0)
            return fail_context(result,
                                "cannot limit %s without a cgroup of the daemon's own (`deltabox "
                                "doctor` has the fix)",
                                names[i]);
    }
    return 0;
}

uint64_t cgroup_hits(const struct cgroup *cgroup, enum controller controller)
{
    if (!cgroup->paths[controller])
        return 0;
    bool is_pids = controller == CGROUP_PIDS;
    const char *key = is_pids ? "max " : "oom_kill ";
    auto_free char *path = format_string("%s/%s", cgroup->paths[controller],
                                         is_pids                     ? "pids.events"
                                         : parents[controller].is_v2 ? "memory.events"
                                                                     : "memory.oom_control");
    auto_vec buffer text = {0};
    const char *line = read_file(AT_FDCWD, path, &text) == 0 ? strstr(text.at, key) : NULL;
    return line ? strtoull(line + strlen(key), NULL, 10) : 0;
}

void cgroup_remove(struct cgroup *cgroup)
{
    for (int i = 0; i < CONTROLLERS; i++)
        for (int tries = 0;
             cgroup->paths[i] && rmdir(cgroup->paths[i]) < 0 && errno == EBUSY && tries < 500;
             tries++)
            usleep(1000);
    cgroup_forget(cgroup);
}

void cgroup_forget(struct cgroup *cgroup)
{
    for (int i = 0; i < CONTROLLERS; i++) {
        free(cgroup->paths[i]);
        free(cgroup->procs_files[i]);
    }
    *cgroup = (struct cgroup){0};
}
