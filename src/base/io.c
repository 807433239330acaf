#include "base/io.h"
#include "base/index.h"

#include <dirent.h>
#include <linux/openat2.h>
#include <stdarg.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/random.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <time.h>

char *format_into(char *to, size_t size, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    vsnprintf(to, size, format, args);
    va_end(args);
    return to;
}

char *format_string(const char *format, ...)
{
    char *text = NULL;
    va_list args;
    va_start(args, format);
    int length = vasprintf(&text, format, args);
    va_end(args);
    return must(length < 0 ? NULL : text);
}

int open_at(int dir, const char *name, int flags)
{
    int fd = openat(dir, name, flags | O_CLOEXEC | O_NOCTTY, 0600);
    return fd < 0 ? fail_errno("open %s", name) : fd;
}

int open_dir(int dir, const char *name)
{
    return open_at(dir, name, O_RDONLY | O_DIRECTORY | O_NOFOLLOW);
}

int make_dir(int dir, const char *name)
{
    if (mkdirat(dir, name, 0700) < 0 && errno != EEXIST)
        return fail_errno("make directory %s", name);
    return open_dir(dir, name);
}

static int open_confined(int root, const char *path, int flags, uint64_t resolve)
{
    struct open_how how = {.flags = (unsigned)(flags | O_CLOEXEC),
                           .resolve = RESOLVE_IN_ROOT | resolve};
    int fd, tries = 0;
    /* EAGAIN: something was renamed, anywhere on the system, while ".." was being resolved. */
    do
        fd = (int)syscall(SYS_openat2, root, *path ? path : ".", &how, sizeof how);
    while (fd < 0 && errno == EAGAIN && ++tries < 100);
    return fd < 0 ? fail_errno("open %s", path) : fd;
}

int open_in_root(int root, const char *path, int flags)
{
    return open_confined(root, path, flags | O_NOFOLLOW, RESOLVE_NO_SYMLINKS);
}

int open_parent_in_root(int root, const char *path, int flags)
{
    const char *slash = strrchr(path, '/');
    auto_free char *above = must(strndup(path, slash ? (size_t)(slash - path) : 0));
    return open_in_root(root, above, flags | O_DIRECTORY);
}

int make_parents_in_root(int root, const char *path)
{
    auto_free char *parts = copy_string(path);
    auto_fd int dir = open_parent_in_root(root, path, O_RDONLY);
    if (dir != -ENOENT)
        return take_fd(&dir);
    dir = open_in_root(root, "", O_DIRECTORY);
    for (char *rest = parts, *part; (part = strsep(&rest, "/")) && rest && dir >= 0;) {
        if (!*part || strcmp(part, "..") == 0)
            continue;
        auto_fd int above = dir;
        if (mkdirat(above, part, 0755) == 0)
            fchmodat(above, part, 0755, 0);
        dir = open_dir(above, part);
    }
    return take_fd(&dir);
}

int open_following(int root, const char *path, int flags)
{
    return open_confined(root, path, flags, RESOLVE_NO_MAGICLINKS);
}

int reopen(int fd, int flags)
{
    return open_at(AT_FDCWD, FD_PATH(fd), flags);
}

static int read_to_end(int fd, bool is_one_record, buffer *into)
{
    for (into->count = 0;;) {
        vec_reserve(into, 4096);
        ssize_t got =
            pread(fd, into->at + into->count, into->capacity - into->count - 1, (off_t)into->count);
        if (got < 0)
            return fail_errno("read");
        into->count += (size_t)got;
        into->at[into->count] = 0;
        if (got == 0 || (is_one_record && into->count + 1 < into->capacity))
            return 0;
    }
}

int read_whole(int fd, buffer *into)
{
    return read_to_end(fd, false, into);
}

int read_one_record(int fd, buffer *into)
{
    return read_to_end(fd, true, into);
}

int read_file(int dir, const char *name, buffer *into)
{
    auto_fd int fd = open_at(dir, name, O_RDONLY);
    TRY(fd);
    int result = read_whole(fd, into);
    return result < 0 ? fail_context(result, "%s", name) : 0;
}

int write_all(int fd, const void *data, size_t size)
{
    for (size_t done = 0; done < size;) {
        ssize_t put = write(fd, (const char *)data + done, size - done);
        if (put < 0 && errno != EINTR)
            return fail_errno("write");
        done += put > 0 ? (size_t)put : 0;
    }
    return 0;
}

int memory_file(const buffer *content)
{
    auto_fd int fd = memfd_create("deltabox", MFD_CLOEXEC);
    if (fd < 0)
        return fail_errno("make a file in memory");
    if (content)
        TRY(write_all(fd, content->at, content->count));
    lseek(fd, 0, SEEK_SET);
    return take_fd(&fd);
}

int write_file(int dir, const char *name, const char *text)
{
    auto_fd int fd = open_at(dir, name, O_WRONLY | O_CREAT | O_TRUNC);
    TRY(fd);
    int result = write_all(fd, text, strlen(text));
    return result < 0 ? fail_context(result, "%s", name) : 0;
}

bool read_remote(pid_t task, uint64_t address, void *into, size_t size)
{
    struct iovec ours = {into, size}, theirs = {(void *)address, size};
    return process_vm_readv(task, &ours, 1, &theirs, 1, 0) == (ssize_t)size;
}

bool write_remote(pid_t task, uint64_t address, const void *from, size_t size)
{
    struct iovec ours = {(void *)from, size}, theirs = {(void *)address, size};
    return process_vm_writev(task, &ours, 1, &theirs, 1, 0) == (ssize_t)size;
}

int read_link(int dir, const char *name, char target[PATH_MAX])
{
    ssize_t length = readlinkat(dir, name, target, PATH_MAX - 1);
    target[length < 0 ? 0 : length] = 0;
    return length < 0 ? fail_errno("read link %s", name) : 0;
}

int each_name(int dir, int (*visit)(void *context, int dir, const struct dirent64 *entry),
              void *context)
{
    _Alignas(struct dirent64) char block[2048]; /* small, since visits recurse */
    for (ssize_t got; (got = getdents64(dir, block, sizeof block)) != 0;) {
        if (got < 0)
            return fail_errno("list directory");
        for (char *at = block; at < block + got; at += ((struct dirent64 *)at)->d_reclen) {
            const struct dirent64 *entry = (const void *)at;
            if (strcmp(entry->d_name, ".") != 0 && strcmp(entry->d_name, "..") != 0)
                TRY(visit(context, dir, entry));
        }
    }
    return 0;
}

static int add_name(void *names, int dir, const struct dirent64 *entry)
{
    (void)dir;
    vec_push((string_list *)names, copy_string(entry->d_name));
    return 0;
}

static int add_subdir(void *names, int dir, const struct dirent64 *entry)
{
    return may_be_dir(entry) ? add_name(names, dir, entry) : 0;
}

int list_dir(int dir, string_list *names)
{
    return lseek(dir, 0, SEEK_SET) < 0 ? fail_errno("list directory")
                                       : each_name(dir, add_name, names);
}

int list_subdirs(int dir, string_list *names)
{
    return lseek(dir, 0, SEEK_SET) < 0 ? fail_errno("list directory")
                                       : each_name(dir, add_subdir, names);
}

int remove_tree(int dir, const char *name)
{
    if (unlinkat(dir, name, 0) == 0 || errno == ENOENT)
        return 0;
    if (errno != EISDIR)
        return fail_errno("remove %s", name);
    /* Another process may be removing the same tree. */
    auto_fd int inner = open_dir(dir, name);
    auto_strings string_list names = {0};
    int result = inner < 0 ? inner : list_dir(inner, &names);
    if (result < 0)
        return result == -ENOENT ? 0 : result;
    vec_each(entry, &names)
        TRY(remove_tree(inner, *entry));
    return unlinkat(dir, name, AT_REMOVEDIR) < 0 && errno != ENOENT ? fail_errno("remove %s", name)
                                                                    : 0;
}

static uint64_t used_on(dev_t device, int parent, const char *name, struct index *seen)
{
    struct stat status;
    if (fstatat(parent, name, &status, AT_SYMLINK_NOFOLLOW) < 0 ||
        (S_ISDIR(status.st_mode) && device && status.st_dev != device))
        return 0;
    if (seen && !S_ISDIR(status.st_mode) && status.st_nlink > 1 && status.st_ino) {
        if (index_get(seen, status.st_ino))
            return 0;
        index_put(seen, status.st_ino, true);
    }
    uint64_t bytes = (uint64_t)status.st_blocks * 512;
    auto_fd int dir = S_ISDIR(status.st_mode) ? open_dir(parent, name) : -1;
    auto_strings string_list names = {0};
    if (dir >= 0 && list_dir(dir, &names) == 0)
        vec_each(each, &names)
            bytes += used_on(status.st_dev, dir, *each, seen);
    return bytes;
}

uint64_t disk_used_once(int parent, const char *name, struct index *seen)
{
    return used_on(0, parent, name, seen);
}

uint64_t disk_used(int parent, const char *name)
{
    return disk_used_once(parent, name, NULL);
}

void close_others(const int *keep, size_t count)
{
    for (unsigned from = 3;;) {
        unsigned next = UINT_MAX;
        for (size_t i = 0; i < count; i++)
            if (keep[i] >= (int)from && (unsigned)keep[i] < next)
                next = (unsigned)keep[i];
        if (next > from)
            close_range(from, next - 1, 0);
        if (next == UINT_MAX)
            return;
        from = next + 1;
    }
}

int socket_pair(int type, int ends[2])
{
    return socketpair(AF_UNIX, type | SOCK_CLOEXEC, 0, ends) < 0 ? fail_errno("make a socket pair")
                                                                 : 0;
}

int64_t monotonic_ns(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return nanoseconds_of(now);
}

void random_hex(char *to, size_t length)
{
    if (getrandom(to, length, 0) != (ssize_t)length)
        abort();
    for (size_t i = 0; i < length; i++)
        to[i] = "0123456789abcdef"[to[i] & 15];
    to[length] = 0;
}

const char *path_below(const char *path, const char *dir)
{
    size_t length = strcmp(dir, "/") == 0 ? 0 : strlen(dir);
    bool below = strncmp(path, dir, length) == 0 && (!path[length] || path[length] == '/');
    return below ? path + length : NULL;
}

bool path_holds_any(const char *dir, const string_list *paths)
{
    vec_each(path, paths)
        if (path_below(*path, dir))
            return true;
    return false;
}

bool path_below_any(const char *path, const string_list *dirs)
{
    vec_each(dir, dirs)
        if (path_below(path, *dir))
            return true;
    return false;
}

bool path_is_deleted(const char *path)
{
    static const char suffix[] = " (deleted)";
    size_t length = strlen(path), size = sizeof suffix - 1;
    return length >= size && strcmp(path + length - size, suffix) == 0;
}

void *allocate_shared(size_t size)
{
    void *memory = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    return must(memory == MAP_FAILED ? NULL : memory);
}
