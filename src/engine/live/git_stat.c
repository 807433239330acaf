#include "engine/live/git_stat.h"

#include <stdio.h>
#include <sys/syscall.h>

#include "base/io.h"
#include "fs/compare/git_index.h"
#include "fs/compare/partial.h"
#include "fs/tree/paths.h"

/* Calls come in runs, as from tar, so the last directory's checkout and its index are kept. */
static struct {
    char *dir, *top, *git_dir;
    struct stat read_at;
    struct git_index index;
} last;

static void forget_dir(void)
{
    free(last.dir);
    free(last.top);
    free(last.git_dir);
    last.dir = last.top = last.git_dir = NULL;
}

static void find_checkout(const struct tree_view *view, const char *dir)
{
    if (last.dir && strcmp(last.dir, dir) == 0)
        return;
    forget_dir();
    last.dir = copy_string(dir);
    last.top = copy_string(dir);
    while (path_below(last.top, view->volumes->workspace) &&
           !(last.git_dir = git_dir_of(view, last.top)))
        *strrchr(last.top, '/') = 0;
}

static void read_index(const struct tree_view *view, const struct stat *status)
{
    if (status->st_ino == last.read_at.st_ino && status->st_size == last.read_at.st_size &&
        memcmp(&status->st_ctim, &last.read_at.st_ctim, sizeof status->st_ctim) == 0)
        return;
    git_index_free(&last.index);
    git_index_read(&last.index, view, last.git_dir);
    last.read_at = *status;
}

/* An entry of this second of mtime is about to be at `path`. What is in a directory may be of any.
 */
static void note_arrival(struct instance *live, const char *path, time_t second, bool is_dir)
{
    struct blob_dir room[VOLUME_MAX];
    struct tree_view view = view_of_mounts(&live->files, room);
    auto_free char *dir = path_parent(path);
    if (!path_below(dir, live->files.volumes->workspace) || strstr(path, "/.git/"))
        return;
    find_checkout(&view, dir);
    auto_free char *index_path = last.git_dir ? path_resolve(last.git_dir, "index") : NULL;
    auto_fd int index = index_path ? open_in_root(live->jail.root, index_path, O_PATH) : -1;
    struct stat status;
    second = is_dir ? 1 : second;
    if (fstat(index, &status) < 0 || !S_ISREG(status.st_mode) || status.st_mtime <= second)
        return;
    read_index(&view, &status);
    const struct tracked *entry = git_index_find(&last.index, path + strlen(last.top) + 1, is_dir);
    /* To git, an index of time 0 has no time. */
    if (entry && (is_dir || entry->mtime == (uint32_t)second))
        utimensat(AT_FDCWD, FD_PATH(index),
                  (struct timespec[]){{.tv_nsec = UTIME_OMIT}, {second ? second : 1, 0}}, 0);
}

/* With the symlinks that lead to it resolved, since git knows it by that path. */
static char *real_place(struct instance *live, const char *named)
{
    char real[PATH_MAX];
    auto_free char *path = copy_string(named);
    for (size_t end = strlen(path); end > 1 && path[end - 1] == '/';)
        path[--end] = 0;
    auto_free char *above = path_parent(path);
    auto_fd int dir = open_following(live->jail.root, above, O_PATH | O_DIRECTORY);
    return dir < 0 || read_link(AT_FDCWD, FD_PATH(dir), real) < 0
               ? NULL
               : path_resolve(real, strrchr(path, '/') + 1);
}

static void note_move(struct instance *live, const char *from, const char *to)
{
    struct stat status;
    auto_fd int entry = open_following(live->jail.root, from, O_PATH | O_NOFOLLOW);
    if (fstat(entry, &status) < 0 || (!S_ISDIR(status.st_mode) && status.st_mtime == time(NULL)))
        return;
    auto_free char *path = real_place(live, to);
    if (path)
        note_arrival(live, path, status.st_mtime, S_ISDIR(status.st_mode));
}

static void note_rename(struct instance *live, const struct reported_call *call)
{
    const __u64 *arguments = call->data.args;
    bool at = call_takes_directories(call->data.nr);
    auto_free char *source =
        call_path(call->task, at ? (int)arguments[0] : AT_FDCWD, arguments[at]);
    auto_free char *target =
        call_path(call->task, at ? (int)arguments[2] : AT_FDCWD, arguments[at ? 3 : 1]);
    if (!source || !target)
        return;
    /* A repository may be coming or going. */
    if (strstr(target, ".git"))
        forget_dir();
    note_move(live, source, target);
    if (call->data.nr == SYS_renameat2 && arguments[4] & RENAME_EXCHANGE)
        note_move(live, target, source);
}

static void note_times(struct instance *live, const struct reported_call *call)
{
    const __u64 *arguments = call->data.args;
    struct timespec times[2];
    char path[PATH_MAX];
    if (!read_remote(call->task, arguments[2], times, sizeof times) ||
        times[1].tv_nsec == UTIME_OMIT || times[1].tv_nsec == UTIME_NOW)
        return;
    auto_free char *named =
        arguments[1] ? call_path(call->task, (int)arguments[0], arguments[1]) : NULL;
    auto_fd int entry =
        named ? open_following(live->jail.root, named,
                               O_PATH | (arguments[3] & AT_SYMLINK_NOFOLLOW ? O_NOFOLLOW : 0))
              : -1;
    const char *link =
        named ? FD_PATH(entry) : SHORT_TEXT("/proc/%d/fd/%d", call->task, (int)arguments[0]);
    if (read_link(AT_FDCWD, link, path) == 0)
        note_arrival(live, path, times[1].tv_sec, false);
}

void git_stat_note_call(struct instance *live, const struct reported_call *call)
{
    if (call->rule->report == REPORT_RENAME)
        note_rename(live, call);
    if (call->rule->report == REPORT_TIMES)
        note_times(live, call);
}

void git_stat_note_copy(struct instance *live, int dir, const struct node *entry)
{
    char above[PATH_MAX];
    if (read_link(AT_FDCWD, FD_PATH(dir), above) < 0)
        return;
    auto_free char *path = path_resolve(above, entry->name);
    note_arrival(live, path, entry->mtime.tv_sec, node_is_dir(entry));
}
