#include "jail/reuse.h"

#include <mntent.h>
#include <sched.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include "base/io.h"
#include "jail/mounts.h"

int describe_entry(int dir, const char *name, buffer *description)
{
    struct stat status;
    if (fstatat(dir, name, &status, AT_SYMLINK_NOFOLLOW) < 0)
        return fail_errno("examine %s", name);
    uint64_t facts[] = {status.st_ino, status.st_mode, status.st_uid, status.st_gid};
    buffer_add_string(description, name);
    buffer_add(description, facts, sizeof facts);
    buffer_add(description, &status.st_ctim, sizeof status.st_ctim);
    return 0;
}

/* Some exist only with an option of the kernel. Of sockstat, only the first line is not about the
 * whole machine; it counts sockets that are in no process, but wait in each other. */
static int describe_files(int init, buffer *description)
{
    static const char *const names[] = {"limits",    "oom_score_adj", "coredump_filter",
                                        "autogroup", "net/dev",       "net/snmp",
                                        "net/snmp6", "net/sockstat"};
    auto_vec buffer text = {0};
    for (size_t i = 0; i < COUNT(names); i++) {
        int result = read_file(init, names[i], &text);
        if (result == -ENOENT)
            continue;
        TRY(result);
        buffer_add(description, text.at,
                   strcmp(names[i], "net/sockstat") == 0 ? strcspn(text.at, "\n") : text.count);
    }
    return 0;
}

static int describe_scheduling(pid_t init, buffer *description)
{
    enum { IO_PRIORITY_OF_THREAD = 1 };
    uint64_t attributes[8] = {0};
    cpu_set_t processors = {0};
    long io_priority = syscall(SYS_ioprio_get, IO_PRIORITY_OF_THREAD, init);
    if (syscall(SYS_sched_getattr, init, attributes, sizeof attributes, 0) < 0 ||
        sched_getaffinity(init, sizeof processors, &processors) < 0)
        return fail_errno("read init's priority");
    buffer_add(description, attributes, sizeof attributes);
    buffer_add(description, &processors, sizeof processors);
    buffer_add(description, &io_priority, sizeof io_priority);
    return 0;
}

int jail_describe(const struct jail *jail, buffer *description)
{
    static const char *const entries[] = {"proc", "dev/pts", "dev/pts/ptmx"};
    auto_fd int init = open_dir(AT_FDCWD, SHORT_TEXT("/proc/%d", jail->init));
    TRY(init);
    TRY(describe_files(init, description));
    TRY(describe_scheduling(jail->init, description));
    for (size_t i = 0; i < COUNT(entries); i++)
        TRY(describe_entry(jail->root, entries[i], description));
    return 0;
}

struct renewal {
    int pidfd;
    const char *name, *last_pid;
    _Alignas(16) char stacks[2][32 << 10];
};

/* Runs a step in a child that shares our memory and descriptors. Returns whether it failed. */
__attribute__((no_sanitize("address"))) static int in_child(int (*step)(void *context),
                                                            struct renewal *renewal, int depth)
{
    int status = 1;
    pid_t pid = clone(step, renewal->stacks[depth] + sizeof *renewal->stacks,
                      CLONE_VM | CLONE_VFORK | CLONE_FILES, renewal);
    if (pid > 0)
        TEMP_FAILURE_RETRY(waitpid(pid, &status, __WALL));
    return status != 0;
}

/* This file is about the pid namespace of whoever writes it. */
__attribute__((no_sanitize("address"))) static int set_last_pid(void *context)
{
    const struct renewal *renewal = context;
    int fd = open("/proc/sys/kernel/ns_last_pid", O_WRONLY | O_CLOEXEC);
    bool failed = write(fd, renewal->last_pid, strlen(renewal->last_pid)) < 0;
    close(fd);
    return failed;
}

/* Only its children are in the pid namespace that a process joins, and it may find no way back. */
__attribute__((no_sanitize("address"))) static int join_and_renew(void *context)
{
    struct renewal *renewal = context;
    return setns(renewal->pidfd, CLONE_NEWPID | CLONE_NEWUTS) < 0 ||
           setdomainname(renewal->name, strlen(renewal->name)) < 0 ||
           in_child(set_last_pid, renewal, 1);
}

int jail_renew(const struct jail *jail, const char *name, pid_t last_pid)
{
    auto_free struct renewal *renewal = must(malloc(sizeof *renewal));
    renewal->pidfd = jail->pidfd;
    renewal->name = name;
    renewal->last_pid = SHORT_TEXT("%d", last_pid ? last_pid : 1);
    return in_child(join_and_renew, renewal, 0) ? fail(-EIO, "cannot renew its namespaces") : 0;
}

int jail_look_again(const struct jail *jail)
{
    FILE *mounts = setmntent(SHORT_TEXT("/proc/%d/mounts", jail->init), "re");
    if (!mounts)
        return fail_errno("list its mounts");
    for (const struct mntent *each; (each = getmntent(mounts));) {
        bool is_ours = strcmp(each->mnt_type, "overlay") == 0 && hasmntopt(each, "ro");
        auto_fd int mount = is_ours ? open_in_root(jail->root, each->mnt_dir, O_PATH) : -1;
        if (mount >= 0)
            mount_look_again(mount);
    }
    endmntent(mounts);
    return 0;
}
