/* Files that have no name: deleted ones, those of O_TMPFILE, memfds and shared anonymous memory.
 * Their content is read at every checkpoint, and they are made anew at a restore, but for what
 * keep_mappings.c rewinds. One that lives on under another name is opened by that. */
#include <sys/mman.h>

#include "base/io.h"
#include "proc/fd/table.h"
#include "proc/fd/watched.h"
#include "store/page_io.h"

#define MEMFD "/memfd:"
#define STAND_IN MEMFD "shared (deleted)" /* for a file that is only mapped */
#define NAMELESS_MAX ((uint64_t)4 << 30)

static bool nameless_matches(const struct description *description)
{
    return (S_ISREG(description->mode) || S_ISLNK(description->mode)) &&
           path_is_deleted(description->path) && !path_below(description->path, "/proc");
}

static bool is_memfd(const char *path)
{
    return strncmp(path, MEMFD, strlen(MEMFD)) == 0;
}

void nameless_find_other_name(const struct processes *processes, struct channel *channel,
                              const char *path, ino_t inode, const struct stat *status)
{
    if (channel->other_name || is_memfd(path) || !inode ||
        !(status ? status->st_nlink : index_get(&processes->linked, inode)))
        return;
    const char *found = watched_find_moved(processes->watched, processes->jail->root, path, inode);
    channel->other_name = found ? copy_string(found) : NULL;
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

/* A program that runs cannot be written to, so it is read once. */
static bool is_as_before(const struct fd_context *context, struct channel *channel)
{
    for (size_t i = 0; context->earlier && i < context->earlier->channels.count; i++) {
        const struct channel *earlier = &context->earlier->channels.at[i];
        if (earlier->is_program && earlier->inode == channel->inode &&
            earlier->device == channel->device && earlier->size == channel->size &&
            memcmp(&earlier->modified, &channel->modified, sizeof channel->modified) == 0) {
            pages_drop(channel->content);
            channel->content = pages_hold(earlier->content);
            return true;
        }
    }
    return false;
}

/* `handle` is any on the file. */
static int capture_whole(const struct fd_context *context, struct channel *channel,
                         const char *path, int handle)
{
    struct stat status;
    if (fstat(handle, &status) < 0)
        return fail_errno("examine %s", path);
    TRY(begin_content(context, channel, path, channel->other_name ? 0 : (uint64_t)status.st_size));
    channel->mode = status.st_mode;
    channel->modified = status.st_mtim;
    channel->user = status.st_uid;
    channel->group = status.st_gid;
    channel->is_whole = true;
    char target[PATH_MAX];
    if (S_ISLNK(status.st_mode) && read_link(handle, "", target) == 0)
        return buffer_add_string(&channel->state.content, target), 0;
    if (channel->other_name || (channel->is_program && is_as_before(context, channel)))
        return 0;
    auto_fd int fd = reopen(handle, O_RDONLY);
    TRY(fd);
    channel->seals = fcntl(fd, F_GET_SEALS);
    return pages_read_file(context->processes->store, &channel->content, 0, fd, 0, channel->size);
}

static int nameless_capture(const struct fd_context *context, struct fd_table *table,
                            struct description *description)
{
    struct channel *channel = &table->channels.at[description->channel];
    if (channel->is_whole)
        return 0;
    auto_fd int fd = description_borrow(description);
    return fd < 0 ? fd : capture_whole(context, channel, description->path, fd);
}

static int capture_program(const struct fd_context *context, struct channel *channel,
                           const struct process *process)
{
    char path[PATH_MAX];
    if (channel->is_whole)
        return 0;
    auto_fd int fd = open_at(process->dir, "exe", O_PATH);
    TRY(fd);
    TRY(read_link(process->dir, "exe", path));
    channel->is_program = true;
    return capture_whole(context, channel, path, fd);
}

static int capture_dir(struct channel *channel, const char *path)
{
    if (!channel->path)
        channel->path = copy_string(path);
    channel->mode = S_IFDIR | 0755;
    return 0;
}

bool mapping_is_shared_memory(const struct mapping *mapping, struct shared_range *range)
{
    const struct process *holder = mapping->holder;
    *range = (struct shared_range){holder->memory.store, holder->tasks.at, mapping->start,
                                   mapping->size, mapping->offset};
    const struct area *area = layout_find(holder->memory.layout, mapping->start);
    return mapping->size && area && area_is_shared_memory(area);
}

bool area_is_anonymous_shared(const struct area *area)
{
    return strcmp(area->path, "/dev/zero (deleted)") == 0 || strcmp(area->path, STAND_IN) == 0;
}

/* Only /proc/PID/mem copes with pages past the end of the file. */
static int capture_shared(const struct mapping *mapping, struct pages **content)
{
    const struct memory *memory = &mapping->holder->memory;
    struct shared_range range;
    int result = mapping_is_shared_memory(mapping, &range) ? shared_save(&range, content) : -EFAULT;
    if (result != -EFAULT)
        return result;
    return pages_read_file(memory->store, content, mapping->offset, memory->bytes, mapping->start,
                           mapping->size);
}

int mapping_capture(const struct fd_context *context, struct fd_table *table,
                    const struct mapping *mapping)
{
    struct channel *channel = &table->channels.at[mapping->channel];
    uint64_t start = mapping->offset, end = start + mapping->size;
    char path[PATH_MAX];
    if (!mapping->size && mapping->protection)
        return capture_program(context, channel, mapping->holder);
    if (!mapping->size) {
        TRY(read_link(mapping->holder->dir, "cwd", path));
        return capture_dir(channel, path);
    }
    /* A child has its parent's mappings. */
    if (channel->is_whole || (start == channel->read_start && end == channel->read_end))
        return 0;
    TRY(begin_content(context, channel, STAND_IN, end));
    const struct memory *memory = &mapping->holder->memory;
    if (channel->other_name)
        return 0;
    if (mapping->shared) {
        channel->read_start = start;
        channel->read_end = end;
        return capture_shared(mapping, &channel->content);
    }
    for (uint64_t at = 0; at < mapping->size; at += PAGE_BYTES)
        if (pages_get(memory->pages, mapping->start + at) == PAGE_NONE)
            TRY(pages_read_file(context->processes->store, &channel->content, start + at,
                                memory->bytes, mapping->start + at, PAGE_BYTES));
    return 0;
}

/* Overlayfs has O_TMPFILE only from Linux 6.10, and that gives no path. */
static int make_and_remove(int root, const char *path, mode_t type, const char *target)
{
    const char *name = strrchr(path, '/') + 1;
    struct stat before;
    auto_fd int dir = open_parent_in_root(root, path, O_RDONLY);
    TRY(dir);
    if (fstat(dir, &before) < 0 || (S_ISDIR(type)   ? mkdirat(dir, name, 0700)
                                    : S_ISLNK(type) ? symlinkat(target ? target : "", dir, name)
                                                    : mknodat(dir, name, type | 0600, 0)) < 0)
        return fail_errno("make %s", path);
    int fd = open_at(dir, name,
                     O_NOFOLLOW | (S_ISDIR(type)   ? O_RDONLY
                                   : S_ISLNK(type) ? O_PATH
                                                   : O_RDWR));
    unlinkat(dir, name, S_ISDIR(type) ? AT_REMOVEDIR : 0);
    futimens(dir, (struct timespec[]){before.st_atim, before.st_mtim});
    return fd;
}

int nameless_make(int root, const char *path, mode_t type, const char *target)
{
    auto_free char *name = copy_string(path);
    *strrchr(name, ' ') = 0;
    if (is_memfd(name)) {
        int fd = memfd_create(name + strlen(MEMFD), MFD_CLOEXEC | MFD_ALLOW_SEALING);
        return fd < 0 ? fail_errno("make a memfd") : fd;
    }
    /* Its own path may be taken by now, or have lost its directory. */
    int fd = make_and_remove(root, name, type, target);
    char passing[32] = "/tmp/.deltabox-";
    random_hex(passing + strlen(passing), 12);
    return fd >= 0 ? fd : make_and_remove(root, passing, type, target);
}

static int fill(const struct channel *channel, int fd)
{
    TRY(pages_write_file(channel->content, fd));
    if (ftruncate(fd, (off_t)channel->size) < 0 ||
        ((channel->user || channel->group) && fchown(fd, channel->user, channel->group) < 0) ||
        (channel->mode && fchmod(fd, channel->mode & ALLPERMS) < 0) ||
        (channel->modified.tv_sec &&
         futimens(fd, (struct timespec[]){channel->modified, channel->modified}) < 0))
        return fail_errno("restore %s", channel->path);
    return 0;
}

static bool is_mapped_shared(const struct fd_table *table, int index)
{
    vec_each(mapping, &table->mappings)
        if (mapping->channel == index && mapping->shared)
            return true;
    return false;
}

/* A file cannot be run while it is open for writing. The descriptor that made a memfd does not
 * count as that. */
static int make_anchor(int root, const struct channel *channel, bool is_written)
{
    if (channel->other_name) {
        int fd = is_written ? open_in_root(root, channel->other_name, O_RDWR | O_NONBLOCK) : -1;
        return fd >= 0 ? fd : open_in_root(root, channel->other_name, O_RDONLY | O_NONBLOCK);
    }
    mode_t type =
        S_ISDIR(channel->mode) || S_ISLNK(channel->mode) ? channel->mode & S_IFMT : S_IFREG;
    auto_fd int fd = nameless_make(root, channel->path, type, channel->state.content.at);
    TRY(fd);
    if (type == S_IFDIR)
        fchmod(fd, channel->mode & ALLPERMS);
    if (type == S_IFREG)
        TRY(fill(channel, fd));
    return type != S_IFREG || is_written || is_memfd(channel->path) ? take_fd(&fd)
                                                                    : reopen(fd, O_RDONLY);
}

int nameless_anchor(const struct fd_context *context, const struct fd_table *table, int index)
{
    int *anchor = &context->anchors[index];
    if (*anchor < 0)
        *anchor = make_anchor(context->jail->root, &table->channels.at[index],
                              is_mapped_shared(table, index));
    return *anchor;
}

static bool is_first_writer(const struct fd_table *table, const struct description *description)
{
    const struct description *first = table->descriptions.at;
    while (first < description &&
           (first->channel != description->channel || (first->flags & O_ACCMODE) != O_RDWR))
        first++;
    return first == description && (description->flags & O_ACCMODE) == O_RDWR;
}

static int nameless_create(const struct fd_context *context, const struct fd_table *table,
                           const struct description *description)
{
    int anchor = nameless_anchor(context, table, description->channel);
    TRY(anchor);
    if (!S_ISLNK(description->mode) &&
        !(is_memfd(description->path) && is_first_writer(table, description)))
        return reopen(anchor, description->flags & (O_ACCMODE | O_PATH));
    int fd = fcntl(anchor, F_DUPFD_CLOEXEC, 0);
    return fd < 0 ? fail_errno("copy it") : fd;
}

void nameless_seal(const struct fd_context *context, const struct fd_table *table)
{
    for (size_t i = 0; i < table->channels.count; i++)
        if (context->anchors[i] >= 0 && table->channels.at[i].seals > 0)
            fcntl(context->anchors[i], F_ADD_SEALS, table->channels.at[i].seals);
}

const struct fd_kind nameless_kind = {"a file with no name", nameless_matches, nameless_capture,
                                      nameless_create, .has_channel = true};

static bool deleted_dir_matches(const struct description *description)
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

const struct fd_kind deleted_dir_kind = {"a deleted directory", deleted_dir_matches,
                                         deleted_dir_capture, nameless_create, .has_channel = true};
