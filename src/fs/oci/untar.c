#include "fs/oci/untar.h"

#include "base/host.h"
#include "base/io.h"
#include "fs/copy/entry.h"
#include "fs/oci/libarchive.h"
#include "fs/oci/tar_parents.h"

#define UNPACKED_MAX ((uint64_t)256 << 30)
enum { ENTRIES_MAX = 10000000 };

struct unpacking {
    struct archive *reader;
    struct tar_layer layer;
    uint64_t bytes, entries;
};

static void unpacking_free(struct unpacking *unpacking)
{
    libarchive.archive_read_free(unpacking->reader);
    vec_each(dir, &unpacking->layer.dirs)
        free(dir->path);
    vec_free(&unpacking->layer.dirs);
}

static int bad_tar(const struct unpacking *unpacking)
{
    const char *why = libarchive.archive_error_string(unpacking->reader);
    return fail(-EBADMSG, "it is not a whole tar file: %s", why ? why : "it stops short");
}

/* "a/b", or "" for the top. NULL if it has a "..". */
static char *clean_path(const char *given)
{
    auto_free char *parts = copy_string(given ? given : "..");
    char *path = allocate(strlen(parts) + 1, 1), *end = path;
    for (char *rest = parts, *part; (part = strsep(&rest, "/"));) {
        if (strcmp(part, "..") == 0)
            return free(path), NULL;
        if (*part && strcmp(part, ".") != 0)
            end = stpcpy(end > path ? stpcpy(end, "/") : end, part);
    }
    return path;
}

static const char *last_name(const char *path)
{
    return *path ? basename(path) : ".";
}

static struct node *describe(struct archive_entry *entry, const char *name)
{
    const struct stat *status = libarchive.archive_entry_stat(entry);
    const char *target = libarchive.archive_entry_symlink(entry), *key;
    struct node *node = node_new(name, status->st_mode);
    node->uid = status->st_uid;
    node->gid = status->st_gid;
    node->mtime = status->st_mtim;
    node->target = S_ISLNK(node->mode) ? copy_string(target ? target : "") : NULL;
    const void *value;
    size_t size;
    /* Where all files belong to root, an ACL can name nobody else. */
    bool has_others = host.privileged || host.spare_ids;
    for (libarchive.archive_entry_xattr_reset(entry);
         libarchive.archive_entry_xattr_next(entry, &key, &value, &size) == ARCHIVE_OK;)
        if (xattr_is_saved(key) && (has_others || !strstr(key, "system.posix_acl_")))
            xattrs_add(&node->xattrs, key, value, size);
    return node;
}

static int make_link(struct unpacking *unpacking, const char *given, int parent, const char *name)
{
    auto_free char *path = clean_path(given);
    auto_fd int from = path ? tar_layer_open_parent(&unpacking->layer, &path) : -1;
    if (from < 0 || linkat(from, last_name(path), parent, name, 0) < 0)
        return fail(-EBADMSG, "it is a hard link to %.200s, which is not in its layer", given);
    return 0;
}

static int make_entry(struct unpacking *unpacking, struct archive_entry *entry, int parent,
                      const char *path)
{
    const char *name = last_name(path);
    auto_node struct node *node = describe(entry, name);
    auto_fd int old_dir = node_is_dir(node) ? open_dir(parent, name) : -1;
    off_t size = libarchive.archive_entry_stat(entry)->st_size;
    if ((unpacking->bytes += (uint64_t)size) > UNPACKED_MAX || ++unpacking->entries > ENTRIES_MAX)
        return fail(-EFBIG, "a layer has at most 256 GiB and ten million entries");
    /* A whiteout, or a file, has taken away what the layers below have there. */
    bool is_replaced = old_dir < 0 && faccessat(parent, name, F_OK, AT_SYMLINK_NOFOLLOW) == 0;
    if (old_dir < 0)
        TRY(*path ? remove_tree(parent, name) : fail(-EBADMSG, "the top is not a directory"));
    if (libarchive.archive_entry_hardlink(entry))
        return make_link(unpacking, libarchive.archive_entry_hardlink(entry), parent, name);
    if (S_ISCHR(node->mode) || S_ISBLK(node->mode))
        return 0;
    if (node_is_dir(node))
        vec_push(&unpacking->layer.dirs, (struct dir_time){copy_string(path), node->mtime});
    auto_fd int fd = node_is_dir(node)     ? make_dir(parent, name)
                     : S_ISREG(node->mode) ? open_at(parent, name, O_WRONLY | O_CREAT | O_EXCL)
                                           : -1;
    TRY(node_is_dir(node) || S_ISREG(node->mode) ? fd : entry_create(parent, node));
    if (node_is_dir(node) && is_replaced)
        TRY(tar_make_opaque(fd));
    if (S_ISREG(node->mode) &&
        (libarchive.archive_read_data_into_fd(unpacking->reader, fd) < ARCHIVE_OK ||
         ftruncate(fd, size) < 0))
        return bad_tar(unpacking);
    return entry_finish(parent, NULL, node);
}

/* It hides what the layers below have, and nothing of its own layer. */
static int make_whiteout(int parent, const char *name)
{
    if (!*name || strcmp(name, ".") == 0 || strcmp(name, "..") == 0)
        return fail(-EBADMSG, "it is a whiteout of no name");
    auto_fd int dir = open_dir(parent, name);
    if (dir >= 0)
        return tar_make_opaque(dir);
    return mknodat(parent, name, S_IFCHR, 0) < 0 && errno != EEXIST ? fail_errno("make a whiteout")
                                                                    : 0;
}

static int unpack_entry(struct unpacking *unpacking, struct archive_entry *entry)
{
    auto_free char *path = clean_path(libarchive.archive_entry_pathname(entry));
    if (!path)
        return fail(-EBADMSG, "its path leads outside");
    auto_fd int parent = tar_layer_open_parent(&unpacking->layer, &path);
    TRY(parent);
    const char *name = last_name(path);
    if (strcmp(name, TAR_OPAQUE) == 0)
        return tar_make_opaque(parent);
    if (strncmp(name, TAR_WHITEOUT, strlen(TAR_WHITEOUT)) == 0)
        return make_whiteout(parent, name + strlen(TAR_WHITEOUT));
    return make_entry(unpacking, entry, parent, path);
}

int untar_layer(int fd, int dir, int lower)
{
    TRY(libarchive_load());
    scoped(unpacking_free) struct unpacking unpacking = {
        .reader = must(libarchive.archive_read_new()), .layer = {.dir = dir, .lower = lower}};
    libarchive.archive_read_support_format_tar(unpacking.reader);
    libarchive.archive_read_support_filter_gzip(unpacking.reader);
    libarchive.archive_read_support_filter_zstd(unpacking.reader);
    libarchive.archive_read_support_filter_xz(unpacking.reader);
    libarchive.archive_read_support_filter_bzip2(unpacking.reader);
    fchmod(dir, 0755);
    int state = libarchive.archive_read_open_fd(unpacking.reader, fd, 1 << 18);
    for (struct archive_entry *entry;
         state >= ARCHIVE_WARN &&
         (state = libarchive.archive_read_next_header(unpacking.reader, &entry)) != ARCHIVE_EOF;) {
        if (state != ARCHIVE_OK && state != ARCHIVE_WARN)
            return bad_tar(&unpacking);
        int result = unpack_entry(&unpacking, entry);
        if (result < 0)
            return fail_context(result, "%.200s", libarchive.archive_entry_pathname(entry));
    }
    vec_each(each, &unpacking.layer.dirs) {
        auto_fd int made = open_in_root(dir, each->path, O_DIRECTORY);
        futimens(made, (struct timespec[]){each->time, each->time});
    }
    return state == ARCHIVE_EOF ? unpacking.layer.has_asked_lower : bad_tar(&unpacking);
}
