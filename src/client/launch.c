#include "client/launch.h"

#include <dlfcn.h>
#include <fnmatch.h>
#include <signal.h>
#include <spawn.h>
#include <sys/socket.h>

#include "base/arch.h"
#include "base/home.h"
#include "base/io.h"
#include "base/message.h"
#include "base/wait.h"

const char *daemon_program;

int daemon_connect(const char *store)
{
    auto_fd int dir = open_at(AT_FDCWD, store, O_PATH | O_DIRECTORY);
    TRY(dir);
    return socket_connect(dir, HOME_DAEMON_SOCKET);
}

static char *find_program(void)
{
    static const char *const places[] = {"", "/../bin", "/../../bin"};
    Dl_info library;
    if (daemon_program)
        return copy_string(daemon_program);
    const char *slash = dladdr(&daemon_program, &library) ? strrchr(library.dli_fname, '/') : NULL;
    for (size_t i = 0; slash && i < COUNT(places); i++) {
        char *path = format_string("%.*s%s/deltabox", (int)(slash - library.dli_fname),
                                   library.dli_fname, places[i]);
        if (access(path, X_OK) == 0)
            return path;
        free(path);
    }
    return copy_string("deltabox");
}

int program_run(const char *const *argv, char *const *environment, const int streams[3])
{
    auto_free char *program = find_program();
    posix_spawn_file_actions_t actions;
    posix_spawnattr_t attributes;
    sigset_t none;
    sigemptyset(&none);
    posix_spawn_file_actions_init(&actions);
    for (int fd = 0; fd < 3; fd++)
        if (streams[fd] >= 0)
            posix_spawn_file_actions_adddup2(&actions, streams[fd], fd);
    posix_spawnattr_init(&attributes);
    posix_spawnattr_setsigmask(&attributes, &none);
    posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSIGMASK);
    pid_t pid;
    errno = posix_spawnp(&pid, program, &actions, &attributes, (char **)argv, environment);
    int result = errno ? fail_errno("run %s", program) : 0, status = 0;
    posix_spawnattr_destroy(&attributes);
    posix_spawn_file_actions_destroy(&actions);
    TRY(result);
    if (wait_child(pid, &status) < 0)
        return PROGRAM_ENDED;
    return status ? PROGRAM_FAILED : 0;
}

/* Each sandbox's init is a clone of the daemon, so that must not be given the user's tokens. */
static void choose_environment(string_list *chosen)
{
    static const char *const wanted[] = {"DELTABOX_*",     "PATH=*",
                                         "HOME=*",         "TMPDIR=*",
                                         "TZ=*",           "LD_*",
                                         "*SAN_OPTIONS=*", "GLIBC_TUNABLES=*",
                                         "OPENSSL_CONF=*", "OPENSSL_MODULES=*",
                                         "RES_OPTIONS=*",  "LOCALDOMAIN=*"};
    for (char **setting = environ; setting && *setting; setting++)
        for (size_t i = 0; i < COUNT(wanted); i++)
            if (fnmatch(wanted[i], *setting, 0) == 0 &&
                fnmatch("DELTABOX_*KEY=*", *setting, 0) != 0)
                vec_push(chosen, *setting);
    vec_push(chosen, NULL);
}

static int start(const char *store)
{
    int ends[2];
    if (getenv(ENV_NO_DAEMON))
        return fail(-ECONNRESET, "it was stopped while the agent ran");
    TRY(socket_pair(SOCK_STREAM, ends));
    auto_fd int ours = ends[0];
    auto_vec string_list environment = {0};
    choose_environment(&environment);
    int result = program_run((const char *[]){"deltabox", DAEMON_VERB, store, NULL}, environment.at,
                             (int[]){ends[1], -1, -1});
    close(ends[1]);
    auto_message struct message report = {0};
    return result < 0 ? result : message_await(ours, &report);
}

static int daemon_connect_or_start(const char *store)
{
    for (int64_t end = monotonic_ns() + 10000000000;;) {
        int socket = daemon_connect(store);
        if (socket != -ENOENT && socket != -ECONNREFUSED)
            return socket;
        TRY(arch_check_kernel());
        /* Busy: another client's daemon is starting, or an old one is stopping. */
        int result = start(store);
        if (result < 0 && (result != -EBUSY || monotonic_ns() > end))
            return fail_context(result, "cannot start the daemon");
        if (result < 0)
            wait_sleep(2000000);
    }
}

static int call_daemon(const char *store, const struct message *request, struct message *reply)
{
    auto_fd int socket = daemon_connect_or_start(store);
    TRY(socket);
    return message_call(socket, request, reply);
}

/* A daemon has no state and its keepers outlive it, so an older one is replaced. So is one that
 * has stepped down. */
int daemon_call(const char *store, const struct message *request, struct message *reply)
{
    int result = call_daemon(store, request, reply);
    for (int tries = 0; result == -ERESTART && tries < 10; tries++) {
        message_free(reply);
        result = call_daemon(store, request, reply);
    }
    if (result != -EPROTONOSUPPORT)
        return result;
    auto_message struct message stop = {.body = json_pack("{ss}", "verb", "stop")};
    message_free(reply);
    call_daemon(store, &stop, reply);
    message_free(reply);
    result = call_daemon(store, request, reply);
    if (result != -EPROTONOSUPPORT)
        return result;
    auto_free char *program = find_program();
    return fail(result,
                "the program %s, which starts the daemon, is older than this library; upgrade it",
                program);
}
