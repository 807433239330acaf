#include "jail/init.h"

#include <poll.h>
#include <signal.h>
#include <sys/resource.h>
#include <sys/signalfd.h>
#include <sys/syscall.h>
#include <sys/time.h>
#include <sys/wait.h>

#include "base/host.h"
#include "base/io.h"
#include "jail/filter.h"
#include "jail/landlock.h"
#include "jail/setup.h"
#include "jail/spawn.h"

static struct spawn_setting setting;

static int kill_tagged_once(int proc, json_int_t tag, pid_t spared_group)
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
        if (wanted && (!spared_group || getpgid(pid) != spared_group) && kill(pid, SIGKILL) == 0)
            killed++;
    }
    return killed;
}

static json_int_t microseconds_of(struct timeval time)
{
    return time.tv_sec * 1000000LL + time.tv_usec;
}

static int reap(int control)
{
    int status;
    struct rusage usage;
    for (pid_t pid; (pid = wait4(-1, &status, WNOHANG | __WALL, &usage)) > 0;) {
        auto_message struct message report = {
            .body = json_pack("{si si sI sI}", "exited", pid, "status", status, "cpu_us",
                              microseconds_of(usage.ru_utime) + microseconds_of(usage.ru_stime),
                              "peak_memory", (json_int_t)usage.ru_maxrss << 10)};
        TRY(message_send(control, &report));
    }
    return 0;
}

static int kill_tagged(int control, const struct message *request)
{
    json_int_t tag;
    pid_t pid;
    TRY(message_unpack(request, "{sI si}", "tag", &tag, "pid", &pid));
    pid_t spared = tag == ALL_UNPINNED ? pid : 0;
    if (pid > 1 && !spared)
        kill(-pid, SIGKILL); /* even if it has dropped the tag */
    auto_fd int proc = open_dir(AT_FDCWD, "/proc");
    TRY(proc);
    /* One may fork while the others are killed. The deadline is for a task that cannot die. */
    int killed;
    for (int64_t end = monotonic_ns() + 2000000000;
         (killed = kill_tagged_once(proc, tag, spared)) > 0 && monotonic_ns() < end;) {
        usleep(200);
        TRY(reap(control));
    }
    return killed;
}

static int send_signal(const struct message *request)
{
    int pid, signal;
    TRY(message_unpack(request, "{si si}", "pid", &pid, "signal", &signal));
    return kill(pid, signal) < 0 ? fail_errno("pid %d", abs(pid)) : 0;
}

/* The request's bytes are a struct command and its strings. */
static int spawn(const struct message *request, struct message *reply)
{
    struct command command;
    int exec_error = 0;
    memcpy(&command, request->bytes.at, sizeof command);
    command.strings =
        (buffer){request->bytes.at + sizeof command, request->bytes.count - sizeof command, 0};
    memcpy(command.streams, request->fds, sizeof command.streams);
    int pid = spawn_command(&setting, &command, &exec_error);
    reply->body = json_pack("{si si}", "pid", pid, "exec_error", exec_error);
    return pid;
}

static int serve(int control)
{
    auto_message struct message request = {0};
    auto_message struct message reply = {0};
    const char *verb;
    TRY(message_receive(control, &request));
    TRY(message_unpack(&request, "{ss}", "verb", &verb));
    int result = strcmp(verb, "spawn") == 0    ? spawn(&request, &reply)
                 : strcmp(verb, "kill") == 0   ? kill_tagged(control, &request)
                 : strcmp(verb, "signal") == 0 ? send_signal(&request)
                                               : reap(control);
    message_free(&request); /* the command's pipes are to be its own when the keeper hears */
    return message_reply(control, result, &reply);
}

static int open_cgroup_procs(const struct cgroup *cgroup)
{
    for (int i = 0; i < CONTROLLERS; i++) {
        setting.cgroup_procs[i] =
            cgroup->procs_files[i] ? open_at(AT_FDCWD, cgroup->procs_files[i], O_WRONLY) : -1;
        if (cgroup->procs_files[i])
            TRY(setting.cgroup_procs[i]);
    }
    return 0;
}

/* The reply has a handle on each volume, the filter's listener, and any Landlock rules. */
static int confine(const struct jail_spec *spec, struct message *ready)
{
    /* The filter has no rule for Landlock. */
    auto_fd int rules = spec->landlock ? landlock_rules(spec) : -1;
    if (spec->landlock)
        TRY(rules < 0 ? rules : landlock_apply(rules));
    TRY(ready->fds[ready->fd_count++] = filter_load());
    if (spec->landlock)
        ready->fds[ready->fd_count++] = take_fd(&rules);
    return setup_drop_capabilities();
}

static int start(int control, const struct jail_spec *spec, const struct cgroup *cgroup)
{
    close_others(&control, 1);
    auto_message struct message mounts = {0};
    auto_message struct message ready = {.fd_count = spec->count};
    memset(ready.fds, -1, sizeof ready.fds);
    setting.file_size_limit = spec->file_size_limit;
    int result = setup_network();
    TRY(message_receive(control, &mounts));
    if (result == 0)
        result = open_cgroup_procs(cgroup);
    if (result == 0)
        result = setup_jail(spec, mounts.fds, ready.fds);
    message_free(&mounts);
    if (result == 0)
        result = confine(spec, &ready);
    TRY(message_reply(control, result, &ready));
    return result;
}

static void do_nothing(int signal)
{
    (void)signal;
}

/* An allocator may give advice that the filter reports, such as to use huge pages, while the keeper
 * waits for init and so cannot answer. A signal makes that call fail, which allocators ignore. */
static void interrupt_every(suseconds_t microseconds)
{
    setitimer(ITIMER_REAL, &(struct itimerval){{0, microseconds}, {0, microseconds}}, NULL);
}

_Noreturn void init_main(int control, const struct jail_spec *spec, const struct cgroup *cgroup)
{
    sigset_t all, child;
    sigfillset(&all);
    sigprocmask(SIG_SETMASK, &all, NULL);
    sigemptyset(&child);
    sigaddset(&child, SIGCHLD);
    /* Commands inherit what is ignored. */
    for (int signal = 1; signal < NSIG; signal++)
        sigaction(signal, &(struct sigaction){.sa_handler = SIG_DFL}, NULL);
    int result = start(control, spec, cgroup);
    sigaction(SIGALRM, &(struct sigaction){.sa_handler = do_nothing}, NULL);
    sigdelset(&all, SIGALRM);
    sigprocmask(SIG_SETMASK, &all, NULL);
    struct pollfd events[] = {{.fd = control, .events = POLLIN},
                              {.fd = signalfd(-1, &child, SFD_CLOEXEC), .events = POLLIN}};
    while (result >= 0) {
        struct signalfd_siginfo info;
        if (poll(events, COUNT(events), -1) < 0)
            continue;
        interrupt_every(10000);
        if (events[1].revents && read(events[1].fd, &info, sizeof info) > 0)
            result = reap(control);
        if (events[0].revents)
            result = serve(control);
        interrupt_every(0);
    }
    _exit(0);
}
