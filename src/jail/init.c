#include "jail/init.h"

#include <poll.h>
#include <signal.h>
#include <spawn.h>
#include <sys/resource.h>
#include <sys/signalfd.h>
#include <sys/wait.h>

#include "base/host.h"
#include "base/io.h"
#include "base/text.h"
#include "jail/filter.h"
#include "jail/setup.h"

static int set_tag(json_int_t tag)
{
    struct rlimit limit = {TAG_BASE + (rlim_t)tag, RLIM_INFINITY};
    return setrlimit(RLIMIT_LOCKS, &limit) < 0 ? fail_errno("tag the command") : 0;
}

static int kill_tagged_once(int proc, json_int_t tag)
{
    auto_strings string_list names = {0};
    auto_vec buffer text = {0};
    TRY(list_dir(proc, &names));

    int killed = 0;
    vec_each(name, &names) {
        pid_t pid = (pid_t)strtol(*name, NULL, 10);
        if (pid <= 1 || read_file(proc, SHORT_TEXT("%d/limits", pid), &text) < 0)
            continue;
        const char *line = strstr(text.at, "Max file locks");
        uint64_t limit = line ? strtoull(line + strlen("Max file locks"), NULL, 10) : 0;
        bool wanted =
            tag == ALL_UNPINNED ? !limit_is_pinned(limit) : limit == TAG_BASE + (uint64_t)tag;
        if (wanted && kill(pid, SIGKILL) == 0)
            killed++;
    }
    return killed;
}

static int reap(int control)
{
    int status;
    for (pid_t pid; (pid = waitpid(-1, &status, WNOHANG | __WALL)) > 0;) {
        auto_message struct message report = {
            .body = json_pack("{si si}", "exited", pid, "status", status)};
        TRY(message_send(control, &report));
    }
    return 0;
}

static int kill_tagged(int control, const struct message *request)
{
    json_int_t tag;
    pid_t pid;
    TRY(message_unpack(request, "{sI si}", "tag", &tag, "pid", &pid));
    if (pid > 1)
        kill(-pid, SIGKILL); /* even if it has dropped the tag */
    auto_fd int proc = open_dir(AT_FDCWD, "/proc");
    TRY(proc);
    /* One may fork while the others are killed. The deadline is for a task that cannot die. */
    int killed;
    for (int64_t end = monotonic_ns() + 2000000000;
         (killed = kill_tagged_once(proc, tag)) > 0 && monotonic_ns() < end;) {
        usleep(200);
        TRY(reap(control));
    }
    return killed;
}

static int start_program(pid_t *pid, char **arguments, char **environment, const int *streams,
                         int terminal)
{
    posix_spawn_file_actions_t actions;
    posix_spawnattr_t attributes;
    sigset_t none, all;
    sigemptyset(&none);
    sigfillset(&all);
    posix_spawn_file_actions_init(&actions);
    /* A session's leader takes the first terminal that it opens. */
    if (terminal)
        posix_spawn_file_actions_addopen(&actions, 0, SHORT_TEXT("/dev/pts/%d", terminal - 1),
                                         O_RDWR, 0);
    for (int fd = 0; fd < 3; fd++)
        posix_spawn_file_actions_adddup2(&actions, terminal ? 0 : streams[fd], fd);
    posix_spawnattr_init(&attributes);
    posix_spawnattr_setsigmask(&attributes, &none);
    posix_spawnattr_setsigdefault(&attributes, &all);
    posix_spawnattr_setflags(&attributes,
                             POSIX_SPAWN_SETSID | POSIX_SPAWN_SETSIGMASK | POSIX_SPAWN_SETSIGDEF);
    environ = environment; /* for the command's PATH */
    int error = posix_spawnp(pid, arguments[0], &actions, &attributes, arguments, environment);
    environ = NULL;
    posix_spawnattr_destroy(&attributes);
    posix_spawn_file_actions_destroy(&actions);
    return error;
}

static int spawn(const struct message *request, struct message *reply)
{
    int count, mask, terminal;
    json_int_t tag;
    TRY(message_unpack(request, "{si si si sI}", "arguments", &count, "umask", &mask, "terminal",
                       &terminal, "tag", &tag));
    auto_vec string_list strings = {0};
    unpack_strings(&request->bytes, &strings);
    if (count < 1 || (size_t)count >= strings.count)
        return fail(-EBADMSG, "malformed request: there is no command");
    vec_insert(&strings, (size_t)count + 1, NULL);
    vec_push(&strings, NULL);
    TRY(set_tag(tag));
    if (chdir(strings.at[0]) < 0)
        return fail_errno("cannot start in %s", strings.at[0]);
    umask((mode_t)mask);
    pid_t pid = 0;
    int error = start_program(&pid, strings.at + 1, strings.at + count + 2, request->fds, terminal);
    reply->body = json_pack("{si si}", "pid", error ? 0 : pid, "exec_error", error);
    return chdir("/") < 0 ? fail_errno("leave %s", strings.at[0]) : 0;
}

static int serve(int control)
{
    auto_message struct message request = {0};
    auto_message struct message reply = {0};
    const char *verb;
    TRY(message_receive(control, &request));
    TRY(message_unpack(&request, "{ss}", "verb", &verb));
    int result = strcmp(verb, "spawn") == 0  ? spawn(&request, &reply)
                 : strcmp(verb, "kill") == 0 ? kill_tagged(control, &request)
                                             : reap(control);
    message_free(&request); /* the command's pipes are to be its own when the keeper hears */
    return message_reply(control, result, &reply);
}

static int start(int control, const struct jail_spec *spec)
{
    close_others(&control, 1);
    auto_message struct message mounts = {0};
    auto_message struct message ready = {.fd_count = spec->count, .fds = {-1, -1, -1, -1, -1}};
    int result = setup_network();
    TRY(message_receive(control, &mounts));
    if (result == 0)
        result = setup_jail(spec, mounts.fds, ready.fds);
    message_free(&mounts);
    if (result == 0)
        result = ready.fds[ready.fd_count++] = filter_load();
    TRY(message_reply(control, result, &ready));
    return result;
}

_Noreturn void init_main(int control, const struct jail_spec *spec)
{
    sigset_t all, child;
    sigfillset(&all);
    sigprocmask(SIG_SETMASK, &all, NULL);
    sigemptyset(&child);
    sigaddset(&child, SIGCHLD);
    int result = start(control, spec);
    struct pollfd events[] = {{.fd = control, .events = POLLIN},
                              {.fd = signalfd(-1, &child, SFD_CLOEXEC), .events = POLLIN}};
    while (result >= 0) {
        struct signalfd_siginfo info;
        if (poll(events, COUNT(events), -1) < 0)
            continue;
        if (events[1].revents && read(events[1].fd, &info, sizeof info) > 0)
            result = reap(control);
        if (events[0].revents)
            result = serve(control);
    }
    _exit(0);
}
