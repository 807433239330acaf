#include "daemon/sequel.h"

#include <poll.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/socket.h>

#include "base/fault.h"
#include "base/io.h"
#include "daemon/requests.h"

static void sequel_release(struct sequel *sequel)
{
    if (sequel->release)
        sequel->release(sequel->context);
}

int request_defer(struct request *request, struct sequel sequel)
{
    struct waiting *waiting = request->client->waiting = allocate(1, sizeof *waiting);
    *waiting = (struct waiting){sequel, request->type, request->out, -1};
    request->out = (struct message){0};
    return REPLY_LATER;
}

/* The kernel sends the signal when the keeper closes its end, so the keeper needs no pid. */
static void end_with_keeper(int report)
{
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    fcntl(report, F_SETOWN, getpid());
    fcntl(report, F_SETSIG, SIGKILL);
    fcntl(report, F_SETFL, O_ASYNC);
    if (poll(&(struct pollfd){.fd = report, .events = POLLIN}, 1, 0) > 0)
        _exit(0);
}

static _Noreturn void work_in_child(struct request *request, const struct child_work *work,
                                    int report)
{
    prctl(PR_SET_NAME, "deltabox-child");
    end_with_keeper(report);
    fault_wait("hold-child");
    struct message findings = {0};
    int result = work->run(request, work->context, &findings.bytes);
    /* Whoever reads a pipe of these sees its end before the reply. */
    close_others(&report, 1);
    fcntl(report, F_SETFL, 0);
    message_reply(report, result, &findings);
    _exit(0);
}

static int start_child(struct request *request, const struct child_work *work)
{
    int ends[2];
    TRY(socket_pair(SOCK_STREAM, ends));
    auto_fd int ours = ends[0];
    auto_fd int theirs = ends[1];
    int keep[2 + MESSAGE_FDS] = {theirs, work->fd};
    memcpy(keep + 2, request->in.fds, request->in.fd_count * sizeof *keep);
    pid_t pid = store_fork_reader(request->sandbox->store, keep, COUNT(keep));
    if (pid == 0)
        work_in_child(request, work, theirs);
    return pid < 0 ? pid : take_fd(&ours);
}

int request_defer_to_child(struct request *request, struct child_work work, struct sequel sequel)
{
    int child = start_child(request, &work);
    if (child < 0)
        return sequel_release(&sequel), child;
    request_defer(request, sequel);
    request->client->waiting->child = child;
    return REPLY_LATER;
}

static void waiting_free(struct waiting *waiting)
{
    close_fd(&waiting->child);
    message_free(&waiting->out);
    sequel_release(&waiting->sequel);
    free(waiting);
}

void client_drop_waiting(struct client *client)
{
    if (client->waiting)
        waiting_free(client->waiting);
    client->waiting = NULL;
}

static int run_sequel(struct request *request, const struct waiting *waiting)
{
    int result = waiting->child < 0 ? 0 : message_await(waiting->child, &request->in);
    if (result == -ECONNRESET && !request->in.body)
        return fail(-EIO, "the process that did it was killed");
    TRY(result);
    return waiting->sequel.resume ? waiting->sequel.resume(request, waiting->sequel.context) : 0;
}

bool waiting_resume(struct request *request, int *result)
{
    struct waiting *waiting = request->client->waiting;
    if (waiting->child < 0 && !waiting->sequel.is_ready(request, waiting->sequel.context))
        return false;
    request->client->waiting = NULL;
    request->type = waiting->type;
    request->out = waiting->out;
    waiting->out = (struct message){0};
    *result = run_sequel(request, waiting);
    waiting_free(waiting);
    return true;
}
