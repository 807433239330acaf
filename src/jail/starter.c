#include "jail/starter.h"

#include <signal.h>
#include <sys/pidfd.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include "base/io.h"
#include "jail/init.h"

#define NO_NAMESPACES "make the sandbox's namespaces (see the sysctls user.max_*_namespaces)"

struct init_arguments {
    int control;
    const struct jail_spec *spec;
    const struct cgroup *cgroup;
};

static int run_init(void *context)
{
    const struct init_arguments *arguments = context;
    init_main(arguments->control, arguments->spec, arguments->cgroup);
}

/* Init goes on down the same stack, which can grow as any main stack does. From the clone on, the
 * starter must stay within the gap above that, and leave the library's state to init. */
static _Noreturn void run_starter(struct init_arguments *arguments)
{
    enum { GAP = 64 << 10, SHARED = CLONE_VM | CLONE_FILES | CLONE_PARENT };
    void *stack = (void *)((uintptr_t)__builtin_frame_address(0) - GAP);
    int pid =
        clone(run_init, stack, (JAIL_NAMESPACES & ~CLONE_NEWNET) | SHARED | SIGCHLD, arguments);
    int report = pid < 0 ? -errno : pid;
    /* Init writes nothing here until the keeper has read this. */
    syscall(SYS_write, arguments->control, &report, sizeof report);
    _exit(0);
}

int starter_fork(struct jail *jail, const struct jail_spec *spec)
{
    int ends[2];
    TRY(socket_pair(SOCK_STREAM, ends));
    jail->control = ends[0];
    auto_fd int theirs = ends[1];
    pid_t pid = fork();
    if (pid == 0)
        run_starter(&(struct init_arguments){theirs, spec, &jail->cgroup});
    if (pid < 0)
        return fail_errno(NO_NAMESPACES);
    jail->starter = pid;
    return 0;
}

/* The starter is awaited first, since one that was killed reports nothing while init lives on. */
int starter_finish(struct jail *jail)
{
    int report = -ECHILD;
    TEMP_FAILURE_RETRY(waitpid(jail->starter, NULL, 0));
    jail->starter = 0;
    recv(jail->control, &report, sizeof report, MSG_DONTWAIT);
    if (report < 0)
        return errno = -report, fail_errno(NO_NAMESPACES);
    /* The pid cannot pass to another process before we have reaped it. */
    if ((jail->pidfd = pidfd_open(report, 0)) < 0)
        return fail_errno(NO_NAMESPACES);
    jail->init = report;
    return 0;
}
