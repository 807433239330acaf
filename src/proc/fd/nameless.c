/* Files that have no name: deleted ones, those of O_TMPFILE, memfds and shared anonymous memory.
 * Their content is read at every checkpoint, and they are made anew at every restore. */
#include <sys/mman.h>

#include "base/io.h"
#include "proc/fd/table.h"
#include "store/transfer.h"

#define MEMFD "/memfd:"
#define NAMELESS_MAX ((uint64_t)4 << 30)

static bool nameless_claims(const struct description *description)
{
    return S_ISREG(description->mode) && path_is_deleted(description->path) &&
           !path_below(description->path, "/proc") && !(description->flags & O_PATH);
}

/* Starts from the last checkpoint's pages for what seems the same file, so as to share them. */
static int begin_content(const struct fd_context *context, struct channel *channel,
                         const char *path, uint64_t size)
{
    if (size > NAMELESS_MAX)
        return fail(-ENOTSUP, "%s is larger than 4 GiB", path);
    for (size_t i = 0; context->earlier && !channel->path && i < context->earlier->channels.count;
         i++) {
        const struct channel *earlier = &context->earlier->channels.at[i];
        if (earlier->path && !channel->content && earlier->size == size)
            channel->content = pages_hold(earlier->content);
    }
    if (!channel->path)
        channel->path = copy_string(path);
    channel->size = size > channel->size ? size : channel->size;
    return 0;
}

static int nameless_capture(const struct fd_context *context, struct fd_table *table,
                            struct description *description)
{
    struct channel *channel = &table->channels.at[description->channel];
    if (channel->path)
        return 0;
    struct stat status;
    auto_fd int borrowed = description_borrow(description);
    TRY(borrowed);
    if (fstat(borrowed, &status) < 0 || status.st_nlink)
        return fail(-EAGAIN, "%s has another name", description->path);
    auto_fd int fd = reopen(borrowed, O_RDONLY);
    TRY(fd);
    TRY(begin_content(context, channel, description->path, (uint64_t)status.st_size));
    channel->mode = status.st_mode;
    channel->seals = fcntl(fd, F_GET_SEALS);
    channel->is_whole = true;
    return pages_load(&channel->content, 0, fd, 0, channel->size);
}

static int capture_dir(struct channel *channel, const char *path)
{
    if (!channel->path)
        channel->path = copy_string(path);
    channel->mode = S_IFDIR | 0755;
    return 0;
}

int mapping_capture(const struct fd_context *context, struct fd_table *table,
                    const struct mapping *mapping)
{
    struct channel *channel = &table->channels.at[mapping->channel];
    uint64_t start = mapping->offset, end = start + mapping->size;
    char path[PATH_MAX];
    if (!mapping->size) {
        TRY(read_link(mapping->holder->dir, "cwd", path));
        return capture_dir(channel, path);
    }
    /* A child has its parent's mappings. */
    if (channel->is_whole || (start == channel->read_start && end == channel->read_end))
        return 0;
    TRY(begin_content(context, channel, MEMFD "shared (deleted)", end));
    const struct memory *memory = &mapping->holder->memory;
    if (mapping->shared) {
        channel->read_start = start;
        channel->read_end = end;
        return pages_load(&channel->content, start, memory->bytes, mapping->start, mapping->size);
    }
    for (uint64_t at = 0; at < mapping->size; at += PAGE_BYTES)
        if (pages_get(memory->pages, mapping->start + at) == PAGE_NONE)
            TRY(pages_load(&channel->content, start + at, memory->bytes, mapping->start + at,
                           PAGE_BYTES));
    return 0;
}

/* Overlayfs has O_TMPFILE only from Linux 6.10, and that gives no path. */
static int make_and_remove(int root, const char *path, bool is_dir)
{
    const char *name = strrchr(path, '/') + 1;
    struct stat before;
    auto_fd int dir = open_parent_in_root(root, path, O_RDONLY);
    TRY(dir);
    if (fstat(dir, &before) < 0 ||
        (is_dir ? mkdirat(dir, name, 0700) : mknodat(dir, name, 0600, 0)) < 0)
        return fail_errno("make %s", path);
    int fd = is_dir ? open_dir(dir, name) : open_at(dir, name, O_RDWR | O_NOFOLLOW);
    unlinkat(dir, name, is_dir ? AT_REMOVEDIR : 0);
    futimens(dir, (struct timespec[]){before.st_atim, before.st_mtim});
    return fd;
}

static int make_empty(int root, const char *path, bool is_dir)
{
    auto_free char *name = copy_string(path);
    *strrchr(name, ' ') = 0;
    if (strncmp(name, MEMFD, strlen(MEMFD)) == 0) {
        int fd = memfd_create(name + strlen(MEMFD), MFD_CLOEXEC | MFD_ALLOW_SEALING);
        return fd < 0 ? fail_errno("make a memfd") : fd;
    }
    /* Its own path may be taken by now, or have lost its directory. */
    int fd = make_and_remove(root, name, is_dir);
    char passing[32] = "/tmp/.deltabox-";
    random_hex(passing + strlen(passing), 12);
    return fd >= 0 ? fd : make_and_remove(root, passing, is_dir);
}

int nameless_anchor(const struct fd_context *context, const struct fd_table *table, int index)
{
    const struct channel *channel = &table->channels.at[index];
    int *anchor = &context->anchors[index];
    if (*anchor >= 0)
        return *anchor;
    TRY(*anchor = make_empty(context->jail->root, channel->path, S_ISDIR(channel->mode)));
    if (S_ISDIR(channel->mode))
        return fchmod(*anchor, channel->mode & ALLPERMS), *anchor;
    TRY(pages_store(channel->content, *anchor));
    if (ftruncate(*anchor, (off_t)channel->size) < 0 ||
        (channel->mode && fchmod(*anchor, channel->mode & ALLPERMS) < 0))
        return fail_errno("restore %s", channel->path);
    return *anchor;
}

static int nameless_create(const struct fd_context *context, const struct fd_table *table,
                           const struct description *description)
{
    int anchor = nameless_anchor(context, table, description->channel);
    return anchor < 0 ? anchor : reopen(anchor, description->flags & O_ACCMODE);
}

void nameless_seal(const struct fd_context *context, const struct fd_table *table)
{
    for (size_t i = 0; i < table->channels.count; i++)
        if (context->anchors[i] >= 0 && table->channels.at[i].seals > 0)
            fcntl(context->anchors[i], F_ADD_SEALS, table->channels.at[i].seals);
}

const struct fd_kind nameless_kind = {"a file with no name", nameless_claims, nameless_capture,
                                      nameless_create, .has_channel = true};

static bool deleted_dir_claims(const struct description *description)
{
    return S_ISDIR(description->mode) && path_is_deleted(description->path) &&
           !path_below(description->path, "/proc");
}

static int deleted_dir_capture(const struct fd_context *context, struct fd_table *table,
                               struct description *description)
{
    (void)context;
    return capture_dir(&table->channels.at[description->channel], description->path);
}

const struct fd_kind deleted_dir_kind = {"a deleted directory", deleted_dir_claims,
                                         deleted_dir_capture, nameless_create, .has_channel = true};
