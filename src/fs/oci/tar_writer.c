#include "fs/oci/tar_writer.h"

#include <search.h>

#include "base/io.h"
#include "fs/copy/entry.h"
#include "fs/oci/libarchive.h"
#include "fs/oci/tar_parents.h"
#include "fs/tree/versions.h"

static int cannot_write(const struct tar_writer *writer)
{
    const char *why = libarchive.archive_error_string(writer->archive);
    return fail(-EIO, "write a tar: %s", why ? why : "it stops short");
}

int tar_writer_start(struct tar_writer *writer, int fd)
{
    *writer = (struct tar_writer){0};
    TRY(libarchive_load());
    writer->archive = must(libarchive.archive_write_new());
    libarchive.archive_write_set_format_pax(writer->archive);
    return libarchive.archive_write_open_fd(writer->archive, fd) < 0 ? cannot_write(writer) : 0;
}

int tar_writer_finish(struct tar_writer *writer)
{
    return libarchive.archive_write_close(writer->archive) < 0 ? cannot_write(writer) : 0;
}

void tar_writer_free(struct tar_writer *writer)
{
    if (writer->archive) {
        libarchive.archive_write_fail(writer->archive);
        libarchive.archive_write_free(writer->archive);
    }
    tdestroy(writer->links, free);
}

static void add_xattrs(struct archive_entry *entry, const buffer *xattrs)
{
    struct xattr xattr;
    for (size_t at = 0; xattrs_next(xattrs, &at, &xattr);)
        libarchive.archive_entry_xattr_add_entry(entry, xattr.key, xattr.value, xattr.size);
}

/* A name that is not of the locale's characters gives a warning, and is written as it is. */
static int put_header(struct tar_writer *writer, const char *path, const struct node *node,
                      const char *linked)
{
    struct archive_entry *entry = must(libarchive.archive_entry_new());
    libarchive.archive_entry_copy_pathname(entry, *path ? path + 1 : ".");
    libarchive.archive_entry_set_mode(entry, node->mode);
    libarchive.archive_entry_set_uid(entry, node->uid);
    libarchive.archive_entry_set_gid(entry, node->gid);
    libarchive.archive_entry_set_mtime(entry, node->mtime.tv_sec, node->mtime.tv_nsec);
    libarchive.archive_entry_set_size(entry, S_ISREG(node->mode) && !linked ? node->size : 0);
    if (linked)
        libarchive.archive_entry_copy_hardlink(entry, linked + 1);
    else if (S_ISLNK(node->mode))
        libarchive.archive_entry_copy_symlink(entry, node->target);
    add_xattrs(entry, &node->xattrs);
    int state = libarchive.archive_write_header(writer->archive, entry);
    libarchive.archive_entry_free(entry);
    return state < ARCHIVE_WARN ? cannot_write(writer) : 0;
}

static int put_content(struct tar_writer *writer, const struct node *node)
{
    char chunk[1 << 16];
    auto_fd int fd = version_open(node);
    TRY(fd);
    for (off_t at = 0; at < node->size;) {
        ssize_t got = pread(fd, chunk, sizeof chunk, at);
        if (got <= 0)
            return got < 0 ? fail_errno("read it") : fail(-EIO, "it is shorter than it was");
        if (libarchive.archive_write_data(writer->archive, chunk, (size_t)got) < 0)
            return cannot_write(writer);
        at += got;
    }
    return 0;
}

int tar_put(struct tar_writer *writer, const char *path, const struct node *node)
{
    if (S_ISSOCK(node->mode))
        return 0;
    if (strncmp(basename(path), TAR_WHITEOUT, strlen(TAR_WHITEOUT)) == 0)
        return fail(-EINVAL, "%.200s has a name that stands for a deletion in an image", path);
    const char *linked = link_first(&writer->links, node->link_group, path);
    int result = put_header(writer, path, node, linked);
    if (result == 0 && S_ISREG(node->mode) && node->size && !linked)
        result = put_content(writer, node);
    return result < 0 ? fail_context(result, "%.200s", path) : 0;
}

static int put_mark(struct tar_writer *writer, const char *path)
{
    auto_node struct node *empty = node_new("", S_IFREG);
    return put_header(writer, path, empty, NULL);
}

int tar_put_whiteout(struct tar_writer *writer, const char *path)
{
    const char *name = basename(path);
    auto_free char *mark = format_string("%.*s" TAR_WHITEOUT "%s", (int)(name - path), path, name);
    return put_mark(writer, mark);
}

int tar_put_opaque(struct tar_writer *writer, const char *path)
{
    auto_free char *mark = format_string("%s/" TAR_OPAQUE, path);
    return put_mark(writer, mark);
}

/* The tree walker would pass over whiteouts. Names are sorted, so that a layer gives one tar. */
static int put_tree(struct tar_writer *writer, struct blob_dir *top, int parent, const char *path)
{
    const char *name = *path ? basename(path) : ".";
    auto_node struct node *node = NULL;
    TRY(node_load(parent, name, &node));
    if (S_ISCHR(node->mode))
        return tar_put_whiteout(writer, path);
    if (node->unread)
        node_refer(node, top, path);
    TRY(tar_put(writer, path, node));
    if (!node_is_dir(node))
        return 0;
    auto_strings string_list names = {0};
    auto_fd int dir = open_dir(parent, name);
    TRY(dir);
    if (tar_is_opaque(dir))
        TRY(tar_put_opaque(writer, path));
    TRY(list_dir(dir, &names));
    string_list_sort(&names);
    vec_each(each, &names) {
        auto_free char *below = format_string("%s/%s", path, *each);
        TRY(put_tree(writer, top, dir, below));
    }
    return 0;
}

int tar_write_dir(int fd, int dir)
{
    scoped(tar_writer_free) struct tar_writer writer;
    TRY(tar_writer_start(&writer, fd));
    auto_blob_dir struct blob_dir *top = blob_dir_adopt(NULL, open_dir(dir, "."));
    TRY(top->dir);
    TRY(put_tree(&writer, top, top->dir, ""));
    return tar_writer_finish(&writer);
}
