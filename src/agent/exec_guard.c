#include "agent/exec_guard.h"

#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sys/ioctl.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/syscall.h>

#include "base/io.h"
#include "base/text.h"
#include "client/launch.h"

enum { ARGUMENTS_READ = 32, REFUSALS_TOLD = 20, PAGE = 4096 };

int exec_guard_begin(struct exec_guard *guard, const struct launch *launch)
{
    *guard = (struct exec_guard){launch, {-1, -1}, -1, {0}};
    return socket_pair(SOCK_STREAM, guard->ends);
}

int exec_guard_enter(struct exec_guard *guard)
{
    struct sock_filter code[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_execve, 2, 0),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_execveat, 1, 0),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_USER_NOTIF),
    };
    auto_fd int listener = prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) < 0
                               ? -1
                               : (int)syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER,
                                              SECCOMP_FILTER_FLAG_NEW_LISTENER |
                                                  SECCOMP_FILTER_FLAG_WAIT_KILLABLE_RECV,
                                              &(struct sock_fprog){COUNT(code), code});
    if (listener < 0)
        return fail_errno("cannot keep %s from starting programs on the host",
                          guard->launch->kind->name);
    setenv(ENV_NO_DAEMON, "1", true);
    return send_with_fds(guard->ends[1], "", 1, &listener, 1);
}

void exec_guard_listen(struct exec_guard *guard)
{
    auto_message struct message message = {0};
    close_fd(&guard->ends[1]);
    if (receive_with_fds(guard->ends[0], &(char){0}, 1, &message) == 0 && message.fd_count)
        guard->listener = take_fd(&message.fds[0]);
}

/* Up to PATH_MAX of it, or NULL. No read crosses a page, since the next may be missing. */
static char *read_text(pid_t task, uint64_t address)
{
    char text[PATH_MAX + PAGE + 1] = "";
    for (size_t done = 0; done < PATH_MAX && !memchr(text, 0, done);) {
        size_t size = PAGE - (address + done) % PAGE;
        if (!read_remote(task, address + done, text + done, size))
            return NULL;
        done += size;
    }
    return copy_string(text);
}

static void read_arguments(pid_t task, uint64_t address, string_list *argv)
{
    for (uint64_t pointer; argv->count < ARGUMENTS_READ; address += sizeof pointer) {
        char *text = read_remote(task, address, &pointer, sizeof pointer) && pointer
                         ? read_text(task, pointer)
                         : NULL;
        if (!text)
            return;
        vec_push(argv, text);
    }
}

static char *find_program(pid_t task, uint64_t address)
{
    auto_free char *given = read_text(task, address);
    auto_free char *path = !given ? NULL
                           : strcmp(given, "/proc/self/exe") == 0
                               ? format_string("/proc/%d/exe", task)
                           : *given == '/' ? copy_string(given)
                                           : format_string("/proc/%d/cwd/%s", task, given);
    return path ? realpath(path, NULL) : NULL;
}

/* The name by which the user knows it: that of the program, or of the first in a shell's command.
 */
static char *name_of(const string_list *argv)
{
    bool is_shell = argv->count == 3 && is_among(argv->at[1], SHELL_FLAGS);
    const char *text = argv->count ? argv->at[is_shell ? 2 : 0] : "";
    auto_free char *word = must(strndup(text, is_shell ? strcspn(text, " \t\n") : strlen(text)));
    return copy_string(basename(word));
}

static bool is_named(const struct launch *launch, const char *name)
{
    vec_each(each, launch->host_programs)
        if (strcmp(basename(*each), name) == 0)
            return true;
    return false;
}

/* Returns 0, or the errno for the caller. */
static int judge(struct exec_guard *guard, const struct seccomp_notif *report)
{
    pid_t task = (pid_t)report->pid;
    char caller[PATH_MAX];
    const struct agent_kind *kind = guard->launch->kind;
    if (read_link(AT_FDCWD, SHORT_TEXT("/proc/%d/exe", task), caller) < 0)
        return EACCES;
    /* Any other has been let through, or is on the way to the agent. */
    if (!kind->is_own_program(caller))
        return 0;
    if (report->data.nr != SYS_execve)
        return EACCES;
    auto_free char *program = find_program(task, report->data.args[0]);
    auto_strings string_list argv = {0};
    if (!program)
        return errno == EPERM ? EACCES : ENOENT;
    read_arguments(task, report->data.args[1], &argv);
    enum exec_verdict verdict = kind->judge_exec(&(struct exec_call){caller, program, argv});
    auto_free char *name = name_of(&argv);
    if (verdict == EXEC_NEEDED || is_named(guard->launch, name))
        return 0;
    if (verdict == EXEC_REFUSED && guard->refused.count < REFUSALS_TOLD &&
        !string_list_has(&guard->refused, name))
        vec_push(&guard->refused, copy_string(name));
    return EACCES;
}

void exec_guard_serve(struct exec_guard *guard)
{
    struct seccomp_notif report = {0};
    if (ioctl(guard->listener, SECCOMP_IOCTL_NOTIF_RECV, &report) < 0)
        return;
    int error = judge(guard, &report);
    struct seccomp_notif_resp answer = {
        .id = report.id, .error = -error, .flags = error ? 0 : SECCOMP_USER_NOTIF_FLAG_CONTINUE};
    ioctl(guard->listener, SECCOMP_IOCTL_NOTIF_SEND, &answer);
}

void exec_guard_end(struct exec_guard *guard)
{
    vec_each(name, &guard->refused)
        notify("a setting of %s would have run %s on the host, which was refused; to allow it: "
               "--host-program %s",
               guard->launch->kind->name, *name, *name);
    string_list_free(&guard->refused);
    close_fd(&guard->ends[0]);
    close_fd(&guard->ends[1]);
    close_fd(&guard->listener);
}
