#include "jail/calls.h"

#include <linux/seccomp.h>
#include <stdio.h>
#include <sys/inotify.h>
#include <sys/ioctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/uio.h>

#include "base/arch.h"
#include "base/host.h"
#include "base/io.h"

/* Linux 6.6: the two sides hand over on one CPU. */
#define NOTIFY_SET_FLAGS SECCOMP_IOW(4, uint64_t)
enum { SYNC_WAKE_UP = 1 };

void calls_listen(struct jail *jail, int listener)
{
    ioctl(listener, NOTIFY_SET_FLAGS, SYNC_WAKE_UP);
    vec_push(&jail->listeners, listener);
}

static bool read_path(pid_t task, uint64_t address, char path[PATH_MAX])
{
    size_t first = PATH_MAX - address % PATH_MAX; /* the next page may not be mapped */
    struct iovec remote[] = {{(void *)address, first},
                             {(void *)(address + first), PATH_MAX - first}};
    ssize_t got = process_vm_readv(task, &(struct iovec){path, PATH_MAX}, 1, remote, 2, 0);
    return got > 0 && memchr(path, 0, (size_t)got);
}

char *call_path(pid_t task, int dir, uint64_t address)
{
    char name[PATH_MAX], start[PATH_MAX] = "";
    if (!read_path(task, address, name))
        return NULL;
    if (*name != '/')
        read_link(AT_FDCWD,
                  dir == AT_FDCWD ? SHORT_TEXT("/proc/%d/cwd", task)
                                  : SHORT_TEXT("/proc/%d/fd/%d", task, dir),
                  start);
    return format_string("%s/%s", start, name);
}

/* The kernel decides what a call may do, so a task gains nothing by changing the path meanwhile. */
static int open_named(const struct jail *jail, pid_t task, int dir, uint64_t address, int flags)
{
    auto_free char *path = call_path(task, dir, address);
    return path ? open_following(jail->root, path, O_PATH | flags) : -1;
}

static bool answer(const struct reported_call *call, int error, uint32_t flags)
{
    struct seccomp_notif_resp reply = {.id = call->id, .error = -error, .flags = flags};
    return ioctl(call->listener, SECCOMP_IOCTL_NOTIF_SEND, &reply) == 0;
}

/* Rootless, a new link to a lower file has another inode number than the file. A local `git clone`
 * takes that for an attack and dies, while it answers EXDEV by copying. */
static bool links_git_object(pid_t task, uint64_t from_address, uint64_t to_address)
{
    char from[PATH_MAX], to[PATH_MAX];
    if (!read_path(task, from_address, from) || !read_path(task, to_address, to))
        return false;
    return strstr(from, "/objects/") && strstr(to, "/objects/") &&
           strcmp(strrchr(from, '/'), strrchr(to, '/')) == 0;
}

static int open_renamed(const struct jail *jail, struct reported_call *call)
{
    const __u64 *arguments = call->data.args;
    int number = call->data.nr;
    bool is_link = call_links(number);
    bool at = call_takes_directories(number);
    if (is_link && links_git_object(call->task, arguments[at], arguments[at ? 3 : 1]))
        return answer(call, EXDEV, 0), 0;
    call->entries[0] = open_named(jail, call->task, at ? (int)arguments[0] : AT_FDCWD,
                                  arguments[at], O_NOFOLLOW | (is_link ? 0 : O_DIRECTORY));
    if (number == SYS_renameat2 && arguments[4] & RENAME_EXCHANGE)
        call->entries[1] =
            open_named(jail, call->task, (int)arguments[2], arguments[3], O_NOFOLLOW | O_DIRECTORY);
    return 1;
}

/* A command keeps its tag through `ulimit -x unlimited`, and a pinned one through any value. Linux
 * ignores that limit, so the call seems to have worked. */
static int guard_tag(const struct reported_call *call)
{
    const __u64 *arguments = call->data.args;
    bool is_plain = call->data.nr == SYS_setrlimit;
    struct rlimit limit;
    if (!read_remote(call->task, arguments[is_plain ? 1 : 2], &limit, sizeof limit) ||
        (limit.rlim_cur != RLIM_INFINITY && !jail_is_pinned(call->task)))
        return 1;
    uint64_t old = is_plain ? 0 : arguments[3];
    if (old && prlimit(call->task, RLIMIT_LOCKS, NULL, &limit) == 0)
        write_remote(call->task, old, &limit, sizeof limit);
    return answer(call, 0, 0), 0;
}

int call_receive(const struct jail *jail, int listener, struct reported_call *call)
{
    struct seccomp_notif note = {0};
    if (ioctl(listener, SECCOMP_IOCTL_NOTIF_RECV, &note) < 0)
        return fail_errno("hear of a call");
    *call = (struct reported_call){
        listener, note.id, (pid_t)note.pid, note.data, kernel_rule_for(&note.data), {-1, -1}};
    if (call->rule->report == REPORT_RENAME && !host.privileged)
        return open_renamed(jail, call);
    if (call->rule->report == REPORT_TAG)
        return guard_tag(call);
    if (call->rule->report == REPORT_WATCH)
        call->entries[0] = open_named(jail, call->task, AT_FDCWD, note.data.args[1],
                                      note.data.args[2] & IN_DONT_FOLLOW ? O_NOFOLLOW : 0);
    return 1;
}

bool call_allow(struct reported_call *call)
{
    close_fd(&call->entries[0]);
    close_fd(&call->entries[1]);
    return answer(call, 0, SECCOMP_USER_NOTIF_FLAG_CONTINUE);
}

void call_refuse(struct reported_call *call, int error)
{
    answer(call, error, 0);
}
