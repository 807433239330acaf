#include "engine/ops/entries.h"

#include <linux/magic.h>
#include <sys/inotify.h>
#include <sys/vfs.h>
#include <sys/xattr.h>

#include "base/host.h"
#include "base/io.h"
#include "base/text.h"
#include "engine/jobs/users.h"
#include "fs/tree/paths.h"

#define USER_SPACE "user."

struct listing {
    const struct entry_query *query;
    buffer *text;
    size_t count;
    json_t *users, *groups; /* names by number */
};

static bool is_in_proc(int fd)
{
    struct statfs system;
    return fstatfs(fd, &system) < 0 || system.f_type == PROC_SUPER_MAGIC;
}

static json_t *text_json(const char *text)
{
    return bytes_json(text, strlen(text));
}

static const char *type_name(mode_t mode)
{
    return S_ISREG(mode)   ? "file"
           : S_ISDIR(mode) ? "directory"
           : S_ISLNK(mode) ? "symlink"
                           : "other";
}

/* Appends copies, without the leading "user.". */
static void list_attributes(int fd, string_list *names)
{
    static char all[XATTR_LIST_MAX];
    ssize_t size = listxattr(FD_PATH(fd), all, sizeof all);
    for (const char *name = all; name < all + (size > 0 ? size : 0); name += strlen(name) + 1)
        if (strncmp(name, USER_SPACE, strlen(USER_SPACE)) == 0)
            vec_push(names, copy_string(name + strlen(USER_SPACE)));
}

static json_t *attributes_of(int fd)
{
    static char value[XATTR_SIZE_MAX];
    auto_strings string_list names = {0};
    json_t *attributes = json_object();
    list_attributes(fd, &names);
    vec_each(name, &names) {
        auto_free char *whole = format_string(USER_SPACE "%s", *name);
        ssize_t size = getxattr(FD_PATH(fd), whole, value, sizeof value);
        if (size >= 0)
            json_object_set_new(attributes, *name, bytes_json(value, (size_t)size));
    }
    return attributes;
}

static void describe_link(int root, int fd, const char *path, json_t *row)
{
    char target[PATH_MAX];
    struct stat status;
    if (is_in_proc(fd) || read_link(fd, "", target) < 0)
        return;
    json_object_set_new(row, "target", text_json(target));
    auto_fd int end = open_following(root, path, O_PATH);
    if (end >= 0 && fstat(end, &status) == 0 && read_link(AT_FDCWD, FD_PATH(end), target) == 0)
        json_object_update_new(row, json_pack("{so ss}", "real_path", text_json(target),
                                              "real_type", type_name(status.st_mode)));
}

/* Rootless and with no image, the keeper's root is the user inside. */
static json_t *name_of(const json_t *names, unsigned id, unsigned own)
{
    const char *number = SHORT_TEXT("%u", id || host.privileged || host.root_inside ? id : own);
    json_t *name = json_object_get(names, number);
    return name ? json_incref(name) : json_string(number);
}

static json_t *describe(const struct listing *listing, int fd, const char *path,
                        const struct stat *status)
{
    uint64_t changed = (uint64_t)status->st_mtim.tv_sec * 1000000000 + status->st_mtim.tv_nsec;
    json_t *row = json_pack(
        "{so so ss sI si so so sI so}", "name", text_json(strrchr(path, '/') + 1), "path",
        text_json(path), "type", type_name(status->st_mode), "size", (json_int_t)status->st_size,
        "mode", status->st_mode & 07777, "owner", name_of(listing->users, status->st_uid, host.uid),
        "group", name_of(listing->groups, status->st_gid, host.gid), "mtime_ns",
        (json_int_t)changed, "attributes", attributes_of(fd));
    if (S_ISLNK(status->st_mode))
        describe_link(listing->query->root, fd, path, row);
    return row;
}

static int watch(const struct entry_query *query, int fd, const char *path, json_t *row)
{
    int number = inotify_add_watch(query->inotify, FD_PATH(fd), query->events);
    if (number < 0 && errno == ENOSPC)
        return fail(-EDQUOT, "the limit fs.inotify.max_user_watches is reached at %s", path);
    return number < 0 ? fail_errno("%s", path)
                      : json_object_set_new(row, "watch", json_integer(number));
}

static int add_row(struct listing *listing, int fd, const char *path, bool is_watched)
{
    struct stat status;
    if (fstat(fd, &status) < 0)
        return fail_errno("%s", path);
    if (listing->count == listing->query->most)
        return fail(-E2BIG, "there are more than %zu entries", listing->count);
    json_auto_t *row = describe(listing, fd, path, &status);
    if (is_watched && listing->query->inotify >= 0 && S_ISDIR(status.st_mode))
        TRY(watch(listing->query, fd, path, row));
    auto_free char *text = must(json_dumps(row, JSON_COMPACT));
    buffer_add(listing->text, ",", listing->count++ > 0);
    buffer_add(listing->text, text, strlen(text));
    return S_ISDIR(status.st_mode);
}

static int add_below(struct listing *listing, int dir, const char *path, int level);

/* An entry that has gone since its directory was read is left out. */
static int add_entry(struct listing *listing, int dir, const char *above, const char *name,
                     int level)
{
    auto_free char *path = format_string("%s/%s", above[1] ? above : "", name);
    auto_fd int fd =
        open_at(dir, name, O_PATH | O_NOFOLLOW | (listing->query->only_dirs ? O_DIRECTORY : 0));
    if (fd == -ENOENT || fd == -ENOTDIR)
        return 0;
    TRY(fd);
    bool descends = level < listing->query->depth;
    int is_dir = add_row(listing, fd, path, descends);
    if (is_dir <= 0 || !descends || is_in_proc(fd))
        return is_dir < 0 ? is_dir : 0;
    int result = add_below(listing, fd, path, level + 1);
    return result == -EACCES || result == -ENOENT ? 0 : result;
}

static int add_below(struct listing *listing, int dir, const char *path, int level)
{
    auto_strings string_list names = {0};
    if (level > ENTRIES_DEPTH_MAX)
        return fail(-ELOOP, "directories are nested more than %d deep", ENTRIES_DEPTH_MAX);
    auto_fd int fd = openat(dir, ".", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (fd < 0)
        return fail_errno("%s", path);
    TRY(listing->query->only_dirs ? list_subdirs(fd, &names) : list_dir(fd, &names));
    string_list_sort(&names);
    vec_each(name, &names)
        TRY(add_entry(listing, fd, path, *name, level));
    return 0;
}

static int add_all(struct listing *listing)
{
    const struct entry_query *query = listing->query;
    auto_free char *resolved = path_resolve("", query->path);
    const char *path = *resolved ? resolved : "/";
    auto_fd int fd = open_following(query->root, query->path,
                                    O_PATH | (query->depth ? O_DIRECTORY : O_NOFOLLOW));
    if (fd < 0)
        return fail(fd, "%s: %s", path, strerror(-fd));
    if (query->depth && is_in_proc(fd))
        return fail(-ENOTSUP, "%s can be listed only by a command inside", path);
    if (!query->depth || query->inotify >= 0)
        TRY(add_row(listing, fd, path, true));
    return query->depth ? add_below(listing, fd, path, 1) : 0;
}

int entries_describe(const struct entry_query *query, buffer *text)
{
    json_auto_t *users = users_by_number(query->root, "/etc/passwd");
    json_auto_t *groups = users_by_number(query->root, "/etc/group");
    buffer_add(text, "[", 1);
    TRY(add_all(&(struct listing){query, text, 0, users, groups}));
    buffer_add(text, "]", 1);
    return 0;
}

int entries_annotate(int root, const char *path, const char *prefix, json_t *values)
{
    auto_strings string_list names = {0};
    auto_fd int fd = open_following(root, path, O_PATH);
    const char *key;
    json_t *value;
    TRY(fd);
    list_attributes(fd, &names);
    vec_each(name, &names) {
        auto_free char *whole = format_string(USER_SPACE "%s", *name);
        if (strncmp(*name, prefix, strlen(prefix)) == 0 && removexattr(FD_PATH(fd), whole) < 0)
            return fail_errno("%s", path);
    }
    json_object_foreach(values, key, value) {
        auto_free char *whole = format_string(USER_SPACE "%s%s", prefix, key);
        if (setxattr(FD_PATH(fd), whole, json_string_value(value), json_string_length(value), 0) <
            0)
            return fail_errno("%s", path);
    }
    /* Watchers hear of it also if there were none, and are none. */
    struct stat status;
    if (fstat(fd, &status) == 0 && !names.count && !json_object_size(values))
        chmod(FD_PATH(fd), status.st_mode);
    return 0;
}
