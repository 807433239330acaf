#include "agent/control_socket.h"

#include <poll.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include "agent/hook.h"
#include "agent/mcp.h"
#include "agent/stand_in.h"
#include "base/home.h"
#include "base/io.h"

#define SOCKET "door"
enum { VISITORS_MAX = 256 }; /* each of the agent's running commands is one */

static pid_t fork_dependent(void)
{
    pid_t parent = getpid(), child = fork();
    if (child == 0 && (prctl(PR_SET_PDEATHSIG, SIGKILL) < 0 || getppid() != parent))
        _exit(1);
    return child;
}

static int serve_visitor(int socket, struct toolbox *tools, const char *check)
{
    char service = 0;
    deltabox_on_notice(NULL); /* the terminal is the agent's */
    if (read(socket, &service, 1) != 1)
        return -EIO;
    if (service == CONTROL_JOB || service == CONTROL_MERGED_JOB)
        return stand_in_serve(tools->own, socket, service == CONTROL_MERGED_JOB);
    return service == CONTROL_MCP
               ? mcp_serve(tools, socket, socket)
               : hook_serve(&(struct hook){tools->own, check, false}, socket, socket);
}

static _Noreturn void serve(int listener, deltabox *sandbox, const char *check)
{
    struct toolbox tools = toolbox_new(sandbox);
    setsid();
    fcntl(listener, F_SETFL, 0);
    for (int visitors = 0;;) {
        while (visitors && waitpid(-1, NULL, visitors < VISITORS_MAX ? WNOHANG : 0) > 0)
            visitors--;
        auto_fd int socket = accept4(listener, NULL, NULL, SOCK_CLOEXEC);
        pid_t child = socket < 0 ? -1 : fork_dependent();
        if (child == 0)
            _exit(serve_visitor(socket, &tools, check) < 0);
        visitors += child > 0;
    }
}

int control_socket_open(deltabox *sandbox, const char *check)
{
    auto_fd int dir = handle_open_dir(sandbox);
    TRY(dir);
    auto_fd int kept = open_dir(dir, SANDBOX_KEPT);
    TRY(kept);
    /* It is for any user inside; the sandbox's directory bars the host's. A chmod could be led to
     * another file from there. */
    mode_t mask = umask(0);
    auto_fd int listener = socket_listen(kept, SOCKET);
    umask(mask);
    TRY(listener);
    pid_t server = fork_dependent();
    if (server == 0)
        serve(listener, sandbox, check);
    return server < 0 ? fail_errno("fork") : server;
}

void control_socket_close(pid_t *server)
{
    if (*server > 0 && kill(*server, SIGKILL) == 0)
        TEMP_FAILURE_RETRY(waitpid(*server, NULL, 0));
}

int control_socket_connect(enum control_service service)
{
    const char *path = getenv(ENV_CONTROL_DIR);
    auto_fd int dir = open_dir(AT_FDCWD, path ? path : KEPT_INSIDE);
    auto_fd int socket = dir < 0 ? dir : socket_connect(dir, SOCKET);
    if (socket < 0)
        return fail_context(socket, "this works only inside `deltabox run`");
    TRY(write_all(socket, &(char){(char)service}, 1));
    return take_fd(&socket);
}

int control_socket_call(enum control_service service)
{
    auto_fd int socket = control_socket_connect(service);
    TRY(socket);
    struct pollfd sources[] = {{.fd = socket, .events = POLLIN},
                               {.fd = STDIN_FILENO, .events = POLLIN}};
    for (char chunk[16384]; poll(sources, COUNT(sources), -1) >= 0 || errno == EINTR;) {
        bool is_reply = sources[0].revents;
        ssize_t got =
            is_reply || sources[1].revents ? read(sources[!is_reply].fd, chunk, sizeof chunk) : -1;
        if (got > 0)
            TRY(write_all(is_reply ? STDOUT_FILENO : socket, chunk, (size_t)got));
        else if (is_reply)
            return 0;
        else if (sources[1].revents && shutdown(socket, SHUT_WR) == 0)
            sources[1].fd = -1;
    }
    return fail_errno("wait");
}
