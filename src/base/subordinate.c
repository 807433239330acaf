#include "base/subordinate.h"

#include <pwd.h>
#include <sched.h>
#include <spawn.h>
#include <sys/wait.h>

#include "base/io.h"

enum { IDS_USED = 65535 };

/* NAME:FIRST:COUNT. Returns the first id of a range that is large enough, or 0. */
static unsigned long find_range(const char *file, uid_t uid)
{
    auto_vec buffer text = {0};
    const struct passwd *user =
        read_file(AT_FDCWD, file, &text) == 0 && text.count ? getpwuid(uid) : NULL;
    for (char *rest = text.at, *line; (line = strsep(&rest, "\n"));) {
        const char *name = strsep(&line, ":"), *first = strsep(&line, ":");
        bool is_ours =
            strcmp(name, SHORT_TEXT("%u", uid)) == 0 || (user && strcmp(name, user->pw_name) == 0);
        if (is_ours && line && strtoul(line, NULL, 10) >= IDS_USED)
            return strtoul(first, NULL, 10);
    }
    return 0;
}

static bool run_mapper(const char *program, pid_t pid, unsigned own, unsigned long first)
{
    char *argv[] = {
        (char *)program,          SHORT_TEXT("%d", pid),      "0", SHORT_TEXT("%u", own), "1", "1",
        SHORT_TEXT("%lu", first), SHORT_TEXT("%d", IDS_USED), NULL};
    pid_t child;
    int status;
    return posix_spawn(&child, program, NULL, NULL, argv, (char *[]){NULL}) == 0 &&
           waitpid(child, &status, 0) == child && status == 0;
}

int unshare_with_subordinate_ids(int flags, uid_t uid, gid_t gid)
{
    static const char users[] = "/usr/bin/newuidmap", groups[] = "/usr/bin/newgidmap";
    unsigned long first_uid = access(users, X_OK) == 0 ? find_range("/etc/subuid", uid) : 0;
    unsigned long first_gid = first_uid ? find_range("/etc/subgid", uid) : 0;
    int ends[2] = {-1, -1};
    /* The maps are written from outside. */
    pid_t helper = first_gid && pipe2(ends, O_CLOEXEC) == 0 ? fork() : -1;
    if (helper == 0) {
        close_fd(&ends[1]);
        close_fd(&(int){STDERR_FILENO});
        _exit(read(ends[0], &(char){0}, 1) != 1 || !run_mapper(users, getppid(), uid, first_uid) ||
              !run_mapper(groups, getppid(), gid, first_gid));
    }
    int result = unshare(flags) < 0 ? fail_errno("unshare") : 0, status = 1;
    if (result == 0 && helper > 0)
        write_all(ends[1], "", 1);
    close_fd(&ends[0]);
    close_fd(&ends[1]);
    if (helper > 0)
        waitpid(helper, &status, 0);
    return result < 0 ? result : status == 0 ? IDS_USED : 0;
}
