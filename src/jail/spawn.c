#include "jail/spawn.h"

#include <sched.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include "base/io.h"
#include "base/text.h"
#include "jail/filter.h"

struct start {
    const struct spawn_setting *setting;
    const struct command *command;
    const char *directory;
    char **arguments, **environment;
    const char *failed; /* the step before exec that did */
    int error;
};

static bool take_streams(const struct command *command)
{
    /* A session's leader takes the first terminal that it opens. */
    const char *path = SHORT_TEXT("/dev/pts/%d", command->terminal - 1);
    int terminal = command->terminal ? open(path, O_RDWR | O_CLOEXEC) : -1;
    if (terminal >= 0 && command->user.is_set && fchown(terminal, command->user.uid, (gid_t)-1) < 0)
        return false;
    for (int fd = 0; fd < 3; fd++)
        if (dup2(command->terminal ? terminal : command->streams[fd], fd) < 0)
            return false;
    return true;
}

/* By raw calls, since the library's would go on to the threads that it believes it has. */
bool spawn_become(const struct user_ids *user)
{
    return !user->is_set || (syscall(SYS_setgroups, user->group_count, user->groups) == 0 &&
                             syscall(SYS_setresgid, user->gid, user->gid, user->gid) == 0 &&
                             syscall(SYS_setresuid, user->uid, user->uid, user->uid) == 0);
}

static const char *prepare(const struct start *start)
{
    const struct command *command = start->command;
    uint64_t largest = start->setting->file_size_limit;
    for (int i = 0; i < CONTROLLERS; i++)
        if (start->setting->cgroup_procs[i] >= 0 &&
            write(start->setting->cgroup_procs[i], "0", 1) < 0)
            return "join the sandbox's cgroup";
    struct rlimit tag = {TAG_BASE + command->tag, RLIM_INFINITY};
    if (syscall(SYS_prlimit64, 0, RLIMIT_LOCKS, &tag, NULL, 0, FILTER_UNREPORTED) < 0 ||
        (largest && setrlimit(RLIMIT_FSIZE, &(struct rlimit){largest, largest}) < 0))
        return "set the command's limits";
    if (setsid() < 0 || !take_streams(command))
        return "give the command its streams";
    resources_take(&command->resources);
    if (!spawn_become(&command->user))
        return "change user";
    umask((mode_t)command->umask);
    return chdir(start->directory) < 0 ? start->directory : NULL;
}

/* It shares init's memory until the exec, and init waits meanwhile. */
__attribute__((no_sanitize("address"))) static int run_child(void *context)
{
    struct start *start = context;
    if (!(start->failed = prepare(start))) {
        syscall(SYS_rt_sigprocmask, SIG_SETMASK, &(uint64_t){0}, NULL, sizeof(uint64_t));
        execvpe(start->arguments[0], start->arguments, start->environment);
    }
    start->error = errno;
    return 127;
}

int spawn_command(const struct spawn_setting *setting, const struct command *command,
                  int *exec_error)
{
    enum { STACK = 64 << 10 };
    auto_vec string_list strings = {0};
    size_t count = (size_t)command->argument_count;
    unpack_strings(&command->strings, &strings);
    if (count < 1 || count >= strings.count)
        return fail(-EBADMSG, "malformed request: there is no command");
    vec_insert(&strings, count + 1, NULL);
    vec_push(&strings, NULL);
    struct start start = {setting, command, strings.at[0], strings.at + 1, strings.at + count + 2,
                          NULL,    0};
    size_t size = STACK + 2 * (count + 2) * sizeof(char *) / 16 *
                              16; /* a script's arguments are copied there */
    auto_free char *stack = must(malloc(size));
    environ = start.environment; /* for the command's PATH */
    pid_t pid = clone(run_child, stack + size, CLONE_VM | CLONE_VFORK | SIGCHLD, &start);
    environ = NULL;
    /* A change of user resets this for the memory that we shared. */
    prctl(PR_SET_DUMPABLE, 0);
    if (pid < 0)
        return fail_errno("start a process");
    if (start.error)
        TEMP_FAILURE_RETRY(waitpid(pid, NULL, 0));
    errno = *exec_error = start.error;
    if (start.failed)
        return fail_errno(start.failed == start.directory ? "cannot start in %s" : "%s",
                          start.failed);
    return start.error ? 0 : pid;
}
