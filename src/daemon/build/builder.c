#include "daemon/build/builder.h"

#include <poll.h>
#include <sched.h>
#include <signal.h>
#include <sys/pidfd.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include "base/host.h"
#include "base/message.h"
#include "daemon/build/buildah.h"
#include "fs/oci/layers.h"

/* Its pid 1 cannot ask who its parent is, so it asks whether the socket is still open. */
static _Noreturn void work(const json_t *order, const char *scratch, int supervisor)
{
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    if (poll(&(struct pollfd){.fd = supervisor}, 1, 0) == 0)
        message_reply(supervisor, buildah_build(order, scratch), NULL);
    _exit(0);
}

static int await_worker(int worker, int waiter, int client)
{
    auto_message struct message reply = {0};
    struct pollfd events[] = {{.fd = worker, .events = POLLIN},
                              {.fd = waiter, .events = POLLIN},
                              {.fd = client, .events = POLLIN}};
    if (TEMP_FAILURE_RETRY(poll(events, COUNT(events), -1)) < 0 || !events[0].revents)
        return fail(-ECANCELED, "it was interrupted");
    return message_await(worker, &reply);
}

static int supervise(const json_t *order, int waiter, int client)
{
    int ends[2];
    auto_blob_dir struct blob_dir *scratch = NULL;
    TRY(layers_make_scratch(&scratch));
    TRY(socket_pair(SOCK_STREAM, ends));
    auto_fd int worker = ends[0];
    pid_t pid = unshare(CLONE_NEWPID) < 0 ? -1 : fork();
    if (pid == 0) {
        close_fd(&worker);
        work(order, scratch->name, ends[1]);
    }
    int result = pid < 0 ? fail_errno("start a process with pids of its own") : 0;
    close(ends[1]);
    TRY(result);
    result = await_worker(worker, waiter, client);
    kill(pid, SIGKILL);
    TEMP_FAILURE_RETRY(waitpid(pid, NULL, 0));
    return result;
}

static int wait_for_supervisor(const char *text, int client)
{
    auto_fd int waiter = pidfd_open(getpid(), 0);
    signal(SIGCHLD, SIG_DFL);
    pid_t pid = waiter < 0 ? -1 : fork();
    if (pid != 0)
        return pid < 0 ? fail_errno("fork") : (TEMP_FAILURE_RETRY(waitpid(pid, NULL, 0)), 0);
    setsid();
    umask(077);
    int result = supervise(json_loads(text, 0, NULL), waiter, client);
    CLEAN_UP(image_sweep());
    message_reply(client, result, NULL);
    _exit(0);
}

/* The process that the client started ends at once, so that the client waits on its socket. */
int builder_launch(const char *store, const char *order, int client, char *const argv[])
{
    int result = host_enter(store, argv);
    pid_t pid = result < 0 ? 0 : fork();
    if (result == 0 && pid <= 0)
        result = pid < 0 ? fail_errno("fork") : wait_for_supervisor(order, client);
    return result < 0 ? message_reply(client, result, NULL) : 0;
}
