#include "jail/jail.h"

#include <sched.h>
#include <signal.h>
#include <sys/pidfd.h>
#include <sys/wait.h>

#include "base/host.h"
#include "base/io.h"
#include "jail/calls.h"
#include "jail/starter.h"

static int receive(struct jail *jail, struct message *message)
{
    int result = message_await(jail->control, message);
    if (result == -ECONNRESET)
        return fail(-ECONNRESET, "the sandbox's init was killed, and its processes with it");
    TRY(result);
    struct process_exit exit;
    if (json_unpack(message->body, "{si si sI sI}", "exited", &exit.pid, "status", &exit.status,
                    "cpu_us", &exit.cpu_us, "peak_memory", &exit.peak_memory) < 0)
        return 1;
    vec_push(&jail->exits, exit);
    message_free(message);
    return 0;
}

int jail_receive(struct jail *jail)
{
    auto_message struct message message = {0};
    return receive(jail, &message);
}

static int call(struct jail *jail, const struct message *request, struct message *reply)
{
    int result = message_send(jail->control, request);
    if (result < 0 && result != -ECONNRESET)
        return result;
    while ((result = receive(jail, reply)) == 0)
        ;
    return result < 0 ? result : 0;
}

static int ask(struct jail *jail, json_t *body, struct message *reply)
{
    auto_message struct message request = {.body = body};
    auto_message struct message ignored = {0};
    return call(jail, &request, reply ? reply : &ignored);
}

int jail_start(struct jail *jail, const struct jail_spec *spec)
{
    TRY(cgroup_create(&spec->limits, spec->number, &jail->cgroup));
    return starter_fork(jail, spec);
}

int jail_enter(struct jail *jail, int *mounts, size_t count)
{
    TRY(starter_finish(jail));
    TRY(host_map_ids(jail->init));
    auto_message struct message request = {.body = json_object(), .fd_count = count};
    auto_message struct message ready = {0};
    for (size_t i = 0; i < count; i++)
        request.fds[i] = take_fd(&mounts[i]);
    TRY(call(jail, &request, &ready));
    for (size_t i = 0; i < count; i++)
        mounts[i] = take_fd(&ready.fds[i]);
    calls_listen(jail, take_fd(&ready.fds[count]));
    jail->landlock = ready.fd_count > count + 1 ? take_fd(&ready.fds[count + 1]) : -1;
    jail->root = open_at(AT_FDCWD, SHORT_TEXT("/proc/%d/root", jail->init), O_PATH);
    return jail->root < 0 ? jail->root : 0;
}

int jail_rename(const struct jail *jail, const char *name)
{
    return setns(jail->pidfd, CLONE_NEWUTS) < 0 || setdomainname(name, strlen(name)) < 0
               ? fail_errno("name the sandbox")
               : 0;
}

void jail_kill(const struct jail *jail)
{
    if (jail->init)
        pidfd_send_signal(jail->pidfd, SIGKILL, NULL, 0);
}

void jail_stop(struct jail *jail)
{
    if (jail->starter)
        CLEAN_UP(starter_finish(jail));
    if (jail->init && pidfd_send_signal(jail->pidfd, SIGKILL, NULL, 0) == 0) {
        /* Init ends last, and only after we have seen the end of every task that we trace. */
        for (pid_t pid; (pid = waitpid(-1, NULL, __WALL)) != jail->init;)
            if (pid < 0 && errno != EINTR)
                break;
    }
    cgroup_remove(&jail->cgroup);
    jail_forget(jail);
}

void jail_forget(struct jail *jail)
{
    close_fd(&jail->pidfd);
    close_fd(&jail->control);
    close_fd(&jail->root);
    close_fd(&jail->landlock);
    cgroup_forget(&jail->cgroup);
    fd_list_close(&jail->listeners);
    vec_free(&jail->exits);
    jail->init = 0;
}

int jail_spawn(struct jail *jail, const struct command *command, int *exec_error)
{
    auto_message struct message request = {
        .body = json_pack("{ss}", "verb", "spawn"),
        .fds = {command->streams[0], command->streams[1], command->streams[2]},
        .fd_count = 3};
    auto_message struct message reply = {0};
    buffer_add(&request.bytes, command, sizeof *command);
    buffer_add(&request.bytes, command->strings.at, command->strings.count);
    int result = call(jail, &request, &reply), pid;
    request.fd_count = 0; /* they stay the caller's */
    TRY(result);
    TRY(message_unpack(&reply, "{si si}", "pid", &pid, "exec_error", exec_error));
    return pid;
}

int jail_kill_tagged(struct jail *jail, uint64_t tag, pid_t pid)
{
    return ask(jail, json_pack("{ss sI si}", "verb", "kill", "tag", (json_int_t)tag, "pid", pid),
               NULL);
}

int jail_signal(struct jail *jail, pid_t pid, int signal)
{
    return ask(jail, json_pack("{ss si si}", "verb", "signal", "pid", pid, "signal", signal), NULL);
}

int jail_kill_unpinned(struct jail *jail, pid_t agent)
{
    return jail_kill_tagged(jail, (uint64_t)ALL_UNPINNED, agent);
}

int jail_sync(struct jail *jail)
{
    return ask(jail, json_pack("{ss}", "verb", "sync"), NULL);
}
