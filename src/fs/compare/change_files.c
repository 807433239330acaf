/* The file "changes-2" has for each change a struct record, a NUL-terminated path, and the content
 * of its small versions. Any other version of change N is the entry N-old or N-new, which its owner
 * can always read. In "changes-1" a record ends after the modes, and every version is an entry. */
#include "fs/compare/change_files.h"

#include <stdio.h>

#include "base/io.h"
#include "fs/copy/entry.h"
#include "fs/tree/content.h"
#include "fs/tree/versions.h"

#define LIST_1 "changes-1"
#define LIST "changes-2"
enum { INLINE_MAX = 256 << 20 }; /* of all content in the list */
enum form { AS_ENTRY, INLINE, NO_CONTENT };

struct record {
    uint64_t parent, link_groups[2];
    uint32_t modes[2];
    /* Since version 2. */
    uint32_t kind, is_checkout;
    struct version {
        uint32_t form, uid, gid, nanoseconds;
        int64_t seconds, size;
    } versions[2];
};

static const char *const sides[] = {"old", "new"};

static int write_entry(int dir, size_t index, int side, const struct node *node)
{
    auto_node struct node *entry = node_copy(node, SHORT_TEXT("%zu-%s", index, sides[side]));
    entry->mode = (node->mode & S_IFMT) | (node_is_dir(node) ? 0700 : 0600);
    if (node_is_dir(node) && mkdirat(dir, entry->name, 0700) < 0)
        return fail_errno("make a directory");
    if (!node_is_dir(node))
        TRY(entry_create(dir, entry));
    return entry_finish(dir, NULL, entry);
}

/* Attributes can hold ids, which only the kernel translates between user namespaces. */
static struct version describe(const struct change *change, const struct node *node, size_t written)
{
    bool is_small = !node->size || (node->size <= CONTENT_SMALL && written < INLINE_MAX);
    enum form form = !change_has_content(change)       ? NO_CONTENT
                     : is_small && !node->xattrs.count ? INLINE
                                                       : AS_ENTRY;
    return (struct version){form,
                            node->uid,
                            node->gid,
                            (uint32_t)node->mtime.tv_nsec,
                            node->mtime.tv_sec,
                            node->target ? (int64_t)strlen(node->target) : node->size};
}

static int write_version(buffer *list, int dir, size_t index, int side, enum form form,
                         const struct node *node)
{
    if (!node->mode || form == NO_CONTENT)
        return 0;
    if (form == AS_ENTRY)
        return write_entry(dir, index, side, node);
    if (node->target)
        buffer_add(list, node->target, strlen(node->target));
    return node->size ? version_append(node, list) : 0;
}

static int write_change(buffer *list, int dir, size_t index, const struct change *change)
{
    const struct node *old = change->old, *new = change->new;
    struct record record = {
        change->parent,
        {old->link_group, new->link_group},
        {old->mode, new->mode},
        change->kind,
        change->is_checkout,
        {describe(change, old, list->count), describe(change, new, list->count)}};
    buffer_add(list, &record, sizeof record);
    buffer_add_string(list, change->path);
    TRY(write_version(list, dir, index, 0, record.versions[0].form, old));
    return write_version(list, dir, index, 1, record.versions[1].form, new);
}

int changes_write(const change_list *changes, int dir)
{
    auto_vec buffer list = {0};
    for (size_t i = 0; i < changes->count; i++) {
        int result = write_change(&list, dir, i, &changes->at[i]);
        if (result < 0)
            return fail_context(result, "keep a copy of %s", changes->at[i].path);
    }
    auto_fd int fd = open_at(dir, LIST, O_WRONLY | O_CREAT | O_EXCL);
    TRY(fd);
    return write_all(fd, list.at, list.count);
}

struct reader {
    struct blob_dir *blob_dir;
    buffer list;
    size_t at, record_size;
};

static int damaged(void)
{
    return fail(-EBADMSG, "a list of changes is damaged");
}

static int read_entry(struct blob_dir *blob_dir, const char *entry, mode_t mode, const char *name,
                      struct node **ret)
{
    auto_node struct node *node = NULL;
    TRY(node_load(blob_dir->dir, entry, &node));
    if ((node->mode ^ mode) & S_IFMT)
        return fail(-EBADMSG, "the record of %s is damaged", name);
    *ret = node_copy(node, name);
    (*ret)->mode = mode;
    if ((*ret)->unread)
        node_refer(*ret, blob_dir, entry);
    return 0;
}

static int read_inline(struct reader *reader, const struct version *version, struct node *node)
{
    size_t size = version->form == INLINE ? (size_t)version->size : 0;
    if (size > CONTENT_SMALL || size > reader->list.count - reader->at)
        return damaged();
    node->uid = version->uid;
    node->gid = version->gid;
    node->mtime = (struct timespec){version->seconds, version->nanoseconds};
    if (S_ISLNK(node->mode))
        node->target = must(strndup(reader->list.at + reader->at, size));
    if (S_ISREG(node->mode)) {
        node->size = (off_t)size;
        node_set_bytes(node, reader->list.at + reader->at);
    }
    reader->at += size;
    return 0;
}

static int read_version(struct reader *reader, size_t index, int side, const struct record *record,
                        const char *name, struct node **ret)
{
    mode_t mode = record->modes[side];
    if (mode && record->versions[side].form == AS_ENTRY)
        TRY(read_entry(reader->blob_dir, SHORT_TEXT("%zu-%s", index, sides[side]), mode, name,
                       ret));
    else
        TRY(read_inline(reader, &record->versions[side], *ret = node_new(name, mode)));
    (*ret)->link_group = record->link_groups[side];
    return 0;
}

static int read_change(struct reader *reader, change_list *changes)
{
    struct record record = {0};
    const char *start = reader->list.at + reader->at;
    size_t left = reader->list.count - reader->at;
    const char *path = left > reader->record_size ? start + reader->record_size : "";
    if (*path != '/' || reader->record_size + strlen(path) >= left)
        return damaged();
    memcpy(&record, start, reader->record_size);
    if ((record.parent != NO_PARENT && record.parent >= changes->count) ||
        record.kind >= CHANGE_KINDS)
        return damaged();
    reader->at += reader->record_size + strlen(path) + 1;
    auto_node struct node *old = NULL;
    auto_node struct node *new = NULL;
    TRY(read_version(reader, changes->count, 0, &record, strrchr(path, '/') + 1, &old));
    TRY(read_version(reader, changes->count, 1, &record, strrchr(path, '/') + 1, &new));
    struct change *change = changes_add(changes, path, old, new, record.parent);
    change->kind = record.kind;
    change->is_checkout = record.is_checkout;
    return 0;
}

int changes_read(change_list *changes, struct blob_dir *blob_dir)
{
    auto_vec buffer list = {0};
    int result = read_file(blob_dir->dir, LIST, &list), version = result == -ENOENT ? 1 : 2;
    TRY(version == 1 ? read_file(blob_dir->dir, LIST_1, &list) : result);
    struct reader reader = {blob_dir, list, 0,
                            version == 1 ? offsetof(struct record, kind) : sizeof(struct record)};
    while (reader.at < list.count)
        TRY(read_change(&reader, changes));
    return version;
}
