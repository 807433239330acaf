#include "jail/renames.h"

#include <linux/seccomp.h>
#include <stdio.h>
#include <sys/ioctl.h>
#include <sys/syscall.h>
#include <sys/uio.h>

#include "base/io.h"

/* Linux 6.6: the two sides hand over on one CPU. */
#define NOTIFY_SET_FLAGS SECCOMP_IOW(4, uint64_t)
enum { SYNC_WAKE_UP = 1 };

void renames_listen(struct jail *jail, int listener)
{
    ioctl(listener, NOTIFY_SET_FLAGS, SYNC_WAKE_UP);
    vec_push(&jail->listeners, listener);
}

/* The answer is always to go on, so a task gains nothing by changing the path meanwhile. */
static int open_named_dir(const struct jail *jail, pid_t task, int dir, uint64_t address)
{
    char name[PATH_MAX], start[PATH_MAX] = "";
    size_t first = PATH_MAX - address % PATH_MAX; /* the next page may not be mapped */
    struct iovec remote[] = {{(void *)address, first},
                             {(void *)(address + first), PATH_MAX - first}};
    ssize_t got = process_vm_readv(task, &(struct iovec){name, PATH_MAX}, 1, remote, 2, 0);
    if (got <= 0 || !memchr(name, 0, (size_t)got))
        return -1;
    if (*name != '/')
        read_link(AT_FDCWD,
                  dir == AT_FDCWD ? SHORT_TEXT("/proc/%d/cwd", task)
                                  : SHORT_TEXT("/proc/%d/fd/%d", task, dir),
                  start);
    auto_free char *path = format_string("%s/%s", start, name);
    return open_following(jail->root, path, O_PATH | O_DIRECTORY | O_NOFOLLOW);
}

int rename_receive(const struct jail *jail, int listener, struct rename *rename)
{
    struct seccomp_notif note = {0};
    if (ioctl(listener, SECCOMP_IOCTL_NOTIF_RECV, &note) < 0)
        return fail_errno("hear of a rename");
    pid_t task = (pid_t)note.pid;
    const __u64 *arguments = note.data.args;
    *rename = (struct rename){listener, note.id, task, {-1, -1}};
    if (note.data.nr == SYS_rename)
        rename->dirs[0] = open_named_dir(jail, task, AT_FDCWD, arguments[0]);
    else
        rename->dirs[0] = open_named_dir(jail, task, (int)arguments[0], arguments[1]);
    if (note.data.nr == SYS_renameat2 && arguments[4] & RENAME_EXCHANGE)
        rename->dirs[1] = open_named_dir(jail, task, (int)arguments[2], arguments[3]);
    return 0;
}

bool rename_allow(struct rename *rename)
{
    struct seccomp_notif_resp answer = {.id = rename->id,
                                        .flags = SECCOMP_USER_NOTIF_FLAG_CONTINUE};
    close_fd(&rename->dirs[0]);
    close_fd(&rename->dirs[1]);
    return ioctl(rename->listener, SECCOMP_IOCTL_NOTIF_SEND, &answer) == 0;
}
