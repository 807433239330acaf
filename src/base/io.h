/* Files, directories and pipes, by handle. */
#pragma once

#include <dirent.h>
#include <fcntl.h>
#include <limits.h>
#include <sys/stat.h>

#include "base/error.h"
#include "base/scope.h"

/* A short formatted string that lives until the end of the enclosing block. */
#define SHORT_TEXT(...) format_into((char[128]){0}, 128, __VA_ARGS__)
#define FD_PATH(fd) SHORT_TEXT("/proc/self/fd/%d", fd)
__attribute__((format(printf, 3, 4))) char *format_into(char *to, size_t size, const char *format,
                                                        ...);
__attribute__((format(printf, 1, 2))) char *format_string(const char *format, ...);

int open_at(int dir, const char *name, int flags);
int open_dir(int dir, const char *name);
/* Creates the directory if it is missing, and opens it. */
int make_dir(int dir, const char *name);
/* Resolves an untrusted path as if `root` were "/", following no symlink. */
int open_in_root(int root, const char *path, int flags);
/* The same for the directory that holds the path's last name. */
int open_parent_in_root(int root, const char *path, int flags);
/* Like open_in_root, but symlinks are followed, as they would be inside. */
int open_following(int root, const char *path, int flags);
/* Opens the object behind `fd` once more, as a description of its own. */
int reopen(int fd, int flags);

/* Replaces `into` with the file from offset 0, NUL-terminated. */
int read_whole(int fd, buffer *into);
/* The same for a file of /proc that the kernel writes in one piece, where a short read is the end.
 */
int read_one_record(int fd, buffer *into);
int read_file(int dir, const char *name, buffer *into);
int write_all(int fd, const void *data, size_t size);
int write_file(int dir, const char *name, const char *text);
/* A file in memory that has this content, or with NULL is empty. */
int memory_file(const buffer *content);
int read_link(int dir, const char *name, char target[PATH_MAX]);
/* In the memory of another process. Both return whether all of it was moved. */
bool read_remote(pid_t task, uint64_t address, void *into, size_t size);
bool write_remote(pid_t task, uint64_t address, const void *from, size_t size);
/* Visits the rest of a directory that is open for reading, until a visit fails. It allocates
 * nothing. */
int each_name(int dir, int (*visit)(void *context, int dir, const struct dirent64 *entry),
              void *context);
/* These append all its names, and those that may be of directories. */
int list_dir(int dir, string_list *names);
int list_subdirs(int dir, string_list *names);
static inline bool may_be_dir(const struct dirent64 *entry)
{
    return entry->d_type == DT_DIR || entry->d_type == DT_UNKNOWN;
}
/* Makes the directories that lead to an untrusted path, and opens the last. */
int make_parents_in_root(int root, const char *path);
/* Removes a name and all below it. A missing name is no error. */
int remove_tree(int dir, const char *name);

/* What a name and all below it take on the disk, without other filesystems. */
uint64_t disk_used(int parent, const char *name);
/* The same, where a file with several names counts only if its inode is not yet in `seen`. */
struct index;
uint64_t disk_used_once(int parent, const char *name, struct index *seen);

/* Zeroed memory that forked children share. It is freed by munmap. */
void *allocate_shared(size_t size);
/* Closes every descriptor above 2 that is not listed. */
void close_others(const int *keep, size_t count);
/* Both ends close on exec. */
int socket_pair(int type, int ends[2]);
static inline int64_t nanoseconds_of(struct timespec time)
{
    return time.tv_sec * 1000000000LL + time.tv_nsec;
}
int64_t monotonic_ns(void);
/* 0 stands for never. */
static inline int64_t earlier_deadline(int64_t a, int64_t b)
{
    return !a || (b && b < a) ? b : a;
}

/* Fills `to` with `length` random hexadecimal digits and a NUL. */
void random_hex(char *to, size_t length);
/* What follows `dir` in `path` ("" or "/..."), or NULL if the path is not at or below it. */
const char *path_below(const char *path, const char *dir);
bool path_below_any(const char *path, const string_list *dirs);
bool path_holds_any(const char *dir, const string_list *paths);
/* Whether a path from /proc is that of a file with no name left. */
bool path_is_deleted(const char *path);
