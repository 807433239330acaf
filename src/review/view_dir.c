#include "review/view_dir.h"

#include <stdio.h>
#include <sys/statvfs.h>
#include <time.h>

#include "base/io.h"
#include "store/hash.h"

#define DRAFT "draft"
enum { SECOND_NS = 1000000000, BLOCK = 4096, ROOM_LEFT = 256 << 20 };

void view_content_free(struct view_content *content)
{
    vec_free(&content->bytes);
}

/* One that grows meanwhile is read up to the size that it had. */
static int read_up_to(int handle, size_t size, buffer *bytes)
{
    auto_fd int fd = reopen(handle, O_RDONLY | O_NONBLOCK);
    TRY(fd);
    vec_reserve(bytes, size + 1);
    ssize_t got = 0;
    while (bytes->count < size &&
           (got = read(fd, bytes->at + bytes->count, size - bytes->count)) > 0)
        bytes->count += (size_t)got;
    return got < 0 ? fail_errno("read a file") : 0;
}

int view_content_read(int dir, const char *name, struct view_content *content)
{
    char target[PATH_MAX];
    struct stat status;
    auto_fd int handle = open_at(dir, name, O_PATH | O_NOFOLLOW);
    TRY(handle);
    if (fstat(handle, &status) < 0)
        return fail_errno("examine %s", name);
    content->nanoseconds = status.st_mtim.tv_nsec;
    content->is_link = S_ISLNK(status.st_mode);
    if (content->is_link) {
        TRY(read_link(handle, "", target));
        return buffer_add(&content->bytes, target, strlen(target)), 0;
    }
    if (!S_ISREG(status.st_mode) || status.st_size > VIEW_FILE_MAX)
        return fail(-ENOTSUP, "%s is no file that a view shows", name);
    return read_up_to(handle, (size_t)status.st_size, &content->bytes);
}

uint64_t view_content_sum(const struct view_content *content, const char *path)
{
    return checksum(content->bytes.at, content->bytes.count,
                    checksum(path, strlen(path), content->is_link));
}

static long mark_of(const struct view_content *content, const char *path)
{
    return (long)(view_content_sum(content, path) % SECOND_NS);
}

/* It lies in the last second, so that no time is in the future. */
static int set_mark(int dir, const char *name, long mark)
{
    struct timespec times[] = {{.tv_nsec = UTIME_OMIT}, {time(NULL) - 1, mark}};
    return utimensat(dir, name, times, AT_SYMLINK_NOFOLLOW) < 0 ? fail_errno("set a file's time")
                                                                : 0;
}

int view_dir_probe(int drafts)
{
    struct stat status;
    TRY(write_file(drafts, "probe", ""));
    TRY(set_mark(drafts, "probe", SECOND_NS - 1));
    return fstatat(drafts, "probe", &status, 0) == 0 && status.st_mtim.tv_nsec == SECOND_NS - 1
               ? 0
               : fail(-ENOTSUP, "the store's filesystem does not keep times to the nanosecond");
}

/* A read lease is refused for a file that anyone has open for writing. */
static bool is_being_written(int dir, const char *name)
{
    auto_fd int fd = open_at(dir, name, O_RDONLY | O_NOFOLLOW | O_NONBLOCK);
    return fd >= 0 && fcntl(fd, F_SETLEASE, F_RDLCK) < 0 && errno == EAGAIN;
}

static bool is_ours(int dir, const char *name, const char *path, struct view_content *content)
{
    return !is_being_written(dir, name) && view_content_read(dir, name, content) == 0 &&
           content->nanoseconds == mark_of(content, path);
}

static bool has_mark(int dir, const char *name, const char *path)
{
    scoped(view_content_free) struct view_content content = {0};
    return is_ours(dir, name, path, &content);
}

/* Moves an entry to a free name beside the place. A missing one is no error. */
static int keep_beside(const struct view_place *place, int dir, const char *name)
{
    char kept[NAME_MAX + 1];
    for (unsigned number = 1;; number++) {
        format_into(kept, sizeof kept, "%.200s.edited-%u", place->name, number);
        if (renameat2(dir, name, place->dir, kept, RENAME_NOREPLACE) == 0 || errno == ENOENT)
            return 0;
        if (errno != EEXIST)
            return fail_errno("keep the edit of %s", place->path);
    }
}

/* What was taken out of the view gets a second look, as the user may have saved since the first. */
static int dispose_of_draft(const struct view_place *place)
{
    if (!has_mark(place->drafts, DRAFT, place->path))
        return keep_beside(place, place->drafts, DRAFT);
    return unlinkat(place->drafts, DRAFT, 0) < 0 ? fail_errno("remove a draft") : 0;
}

static void each_below(const struct view_place *place, int dir,
                       void (*visit)(const struct view_place *place, string_list *paths),
                       string_list *paths)
{
    auto_strings string_list names = {0};
    list_dir(dir, &names);
    string_list_sort(&names);
    vec_each(name, &names) {
        auto_free char *path = format_string("%s/%s", place->path, *name);
        visit(&(struct view_place){dir, *name, path, place->drafts}, paths);
    }
}

static int open_place(const struct view_place *place)
{
    return open_at(place->dir, place->name, O_RDONLY | O_DIRECTORY | O_NOFOLLOW);
}

static void remove_ours(const struct view_place *place, string_list *unused)
{
    auto_fd int dir = open_place(place);
    if (dir >= 0) {
        each_below(place, dir, remove_ours, unused);
        unlinkat(place->dir, place->name, AT_REMOVEDIR);
    } else if (has_mark(place->dir, place->name, place->path) &&
               renameat(place->dir, place->name, place->drafts, DRAFT) == 0) {
        dispose_of_draft(place);
    }
}

void view_dir_remove(const struct view_place *place)
{
    remove_ours(place, NULL);
}

void view_dir_list_edits(const struct view_place *place, string_list *paths)
{
    auto_fd int dir = open_place(place);
    if (dir >= 0)
        each_below(place, dir, view_dir_list_edits, paths);
    else if (!has_mark(place->dir, place->name, place->path) &&
             faccessat(place->dir, place->name, F_OK, AT_SYMLINK_NOFOLLOW) == 0)
        vec_push(paths, copy_string(place->path));
}

static int clear_place(const struct view_place *place)
{
    view_dir_remove(place);
    return keep_beside(place, place->dir, place->name);
}

int view_dir_make(const struct view_place *place)
{
    int dir = open_place(place);
    if (dir >= 0)
        return dir;
    TRY(clear_place(place));
    if (mkdirat(place->dir, place->name, 0755) < 0)
        return fail_errno("make the view's directory %s", place->name);
    return open_place(place);
}

/* Holes and hard links cost a sandbox nothing, so their copies must not fill the store. */
static int check_room(int drafts, size_t size)
{
    struct statvfs disk;
    if (fstatvfs(drafts, &disk) < 0)
        return fail_errno("examine the store's disk");
    uint64_t tenth = disk.f_blocks * disk.f_frsize / 10;
    return disk.f_bavail * disk.f_frsize > size + (tenth < ROOM_LEFT ? tenth : ROOM_LEFT)
               ? 0
               : fail(-ENOSPC, "the store's disk is nearly full");
}

static int write_sparse(int fd, const buffer *bytes)
{
    static const char zeros[BLOCK];
    for (size_t at = 0, size; at < bytes->count; at += size) {
        size = bytes->count - at < BLOCK ? bytes->count - at : BLOCK;
        if (memcmp(bytes->at + at, zeros, size) != 0 &&
            pwrite(fd, bytes->at + at, size, (off_t)at) != (ssize_t)size)
            return fail(-EIO, "cannot write a draft");
    }
    return ftruncate(fd, (off_t)bytes->count) < 0 ? fail_errno("write a draft") : 0;
}

static int write_draft(int drafts, const struct view_content *content)
{
    TRY(check_room(drafts, content->bytes.count));
    unlinkat(drafts, DRAFT, 0);
    if (content->is_link)
        return symlinkat(content->bytes.at, drafts, DRAFT) < 0 ? fail_errno("write a draft") : 0;
    auto_fd int fd = openat(drafts, DRAFT, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0644);
    return fd < 0 ? fail_errno("write a draft") : write_sparse(fd, &content->bytes);
}

int view_dir_put(const struct view_place *place, const struct view_content *content)
{
    scoped(view_content_free) struct view_content old = {0};
    bool replaces = is_ours(place->dir, place->name, place->path, &old);
    if (replaces && old.is_link == content->is_link && buffers_equal(&old.bytes, &content->bytes))
        return 0;
    if (!replaces)
        TRY(clear_place(place));
    TRY(write_draft(place->drafts, content));
    TRY(set_mark(place->drafts, DRAFT, mark_of(content, place->path)));
    if (renameat2(place->drafts, DRAFT, place->dir, place->name,
                  replaces ? RENAME_EXCHANGE : RENAME_NOREPLACE) < 0)
        return fail_errno("update %s", place->path);
    return replaces ? dispose_of_draft(place) : 0;
}
