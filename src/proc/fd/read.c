/* Lists the descriptors of frozen processes from /proc, without saving what lies behind them.
 *
 * Descriptors that come from dup or fork share one open file description, and so its position. Only
 * kcmp tells that, and it also orders descriptions, so that each is found in a search tree. */
#include <linux/kcmp.h>
#include <search.h>
#include <sys/mman.h>
#include <sys/pidfd.h>

#include "base/host.h"
#include "base/io.h"
#include "proc/fd/socket/socket.h"

/* Finds earlier descriptions and channels without comparing with each. */
struct reader {
    const struct processes *processes;
    struct fd_table *table;
    const stream_list *streams;
    void *descriptions, *channels;
};

struct key {
    dev_t device;
    ino_t inode;
    pid_t pid; /* 0 for a channel */
    int fd, index;
};

static int by_identity(const void *left, const void *right)
{
    const struct key *a = left, *b = right;
    if (a->inode != b->inode || a->device != b->device)
        return a->inode < b->inode || (a->inode == b->inode && a->device < b->device) ? -1 : 1;
    long order = a->pid ? syscall(SYS_kcmp, a->pid, b->pid, KCMP_FILE, a->fd, b->fd) : 0;
    return order == 1 ? -1 : order != 0;
}

/* The index that an equal key has, which is `key.index` if there was none. */
static int intern(void **tree, struct key key)
{
    struct key *own = copy_bytes(&key, sizeof key),
               *found = *(struct key **)must(tsearch(own, tree, by_identity));
    if (found != own)
        free(own);
    return found->index;
}

static int add_channel(struct reader *reader, dev_t device, ino_t inode, int index)
{
    int found = intern(&reader->channels, (struct key){device, inode, 0, 0, index});
    if (found == (int)reader->table->channels.count)
        vec_push(&reader->table->channels, (struct channel){.device = device, .inode = inode});
    return found;
}

static int find_channel(struct reader *reader, const struct description *description)
{
    int index = add_channel(reader, description->device, description->inode,
                            (int)reader->table->channels.count);
    vec_each(stream, reader->streams)
        if (description->kind == &pipe_kind && stream->inode == description->inode)
            reader->table->channels.at[index].stream = stream->id;
    return index;
}

/* On an overlay, /proc/PID/maps and stat can give a file different devices and inode numbers. Its
 * path and the number in fdinfo are as in maps. So a file with no name is known by both pairs. */
static int find_nameless(struct reader *reader, dev_t device, ino_t inode, const char *path,
                         ino_t listed_inode)
{
    dev_t hash = 0;
    while (*path)
        hash = (hash ^ (unsigned char)*path++) * 0x100000001b3;
    struct key **known =
        tfind(&(struct key){device, inode, 0, 0, 0}, &reader->channels, by_identity);
    int index = add_channel(reader, hash, listed_inode,
                            known ? (*known)->index : (int)reader->table->channels.count);
    return add_channel(reader, device, inode, index);
}

static void find_kind(const struct reader *reader, struct description *description, int socket)
{
    char protocol[32] = "";
    description->family = socket < 0 ? 0 : socket_family(socket, protocol);
    if (mqueue_is_behind(reader->processes, description))
        description->family = FAMILY_OF_QUEUES;
    description->kind = fd_kind_of(description);
    if (!description->kind && *protocol) {
        free(description->path);
        description->path = format_string("a socket of the protocol %s", protocol);
    }
}

static int add_description(struct reader *reader, struct description description, const char *info,
                           const struct stat *status, int socket)
{
    char path[PATH_MAX];
    if (socket >= 0)
        format_into(path, sizeof path, "socket:[%lu]", description.inode);
    else
        TRY(read_link(description.holder->fd_dir, SHORT_TEXT("%d", description.fd), path));
    TRY(owner_read(reader->processes, &description));
    description.path = copy_string(path);
    description.info = (char *)info;
    find_kind(reader, &description, socket);
    const struct fd_kind *kind = description.kind;
    ino_t listed = strtoull(description_field(&description, "\nino:"), NULL, 10);
    description.info = kind && !kind->can_stay ? copy_string(info) : NULL;
    description.channel = -1;
    if (kind == &nameless_kind || kind == &deleted_dir_kind)
        description.channel = find_nameless(reader, status->st_dev, status->st_ino, path, listed);
    else if (kind && kind->has_channel)
        description.channel = find_channel(reader, &description);
    if ((kind == &nameless_kind || kind == &fifo_kind) && path_is_deleted(path))
        nameless_find_other_name(reader->processes,
                                 &reader->table->channels.at[description.channel], path, listed,
                                 status);
    vec_push(&reader->table->descriptions, description);
    return 0;
}

static int read_info(const struct process *process, int fd, buffer *info)
{
    auto_fd int file = open_at(process->fdinfo_dir, SHORT_TEXT("%d", fd), O_RDONLY);
    return file < 0 ? file : read_one_record(file, info);
}

/* A socket is borrowed, which takes less time than the three lookups in /proc that it saves. */
static int examine(const struct process *process, int fd, bool is_socket, struct stat *status,
                   int *socket)
{
    bool failed =
        is_socket ? (*socket = pidfd_getfd(process->pidfd, fd, 0)) < 0 || fstat(*socket, status) < 0
                  : fstatat(process->fd_dir, SHORT_TEXT("%d", fd), status, 0) < 0;
    return failed ? fail_errno("examine descriptor %d", fd) : 0;
}

static int read_slot(struct reader *reader, const struct process *process, struct slot *slot)
{
    static buffer info;
    struct stat status = {0};
    auto_fd int socket = -1;
    TRY(read_info(process, slot->fd, &info));
    char *at; /* "pos:\t%lld\nflags:\t%o\n" */
    off_t position = strtoll(info.at + strlen("pos:"), &at, 10);
    int flags = (int)strtol(at + strlen("\nflags:"), NULL, 8);
    TRY(examine(process, slot->fd, !(flags & O_PATH) && socket_has_info(at), &status, &socket));
    int next = (int)reader->table->descriptions.count;
    slot->close_on_exec = flags & O_CLOEXEC;
    slot->locked = strstr(at, "\nlock:");
    if (slot->locked)
        locks_read(reader->table, process->status.pid, slot->fd, at);
    slot->description = intern(&reader->descriptions, (struct key){status.st_dev, status.st_ino,
                                                                   process->host, slot->fd, next});
    if (slot->description < next)
        return 0;
    struct description description = {.device = status.st_dev,
                                      .inode = status.st_ino,
                                      .mode = status.st_mode,
                                      .user = status.st_uid,
                                      .group = status.st_gid,
                                      .stamp = file_stamp_of(&status),
                                      .flags = flags & ~O_CLOEXEC,
                                      .position = position,
                                      .peer = -1,
                                      .holder_pid = process->status.pid,
                                      .holder = process,
                                      .fd = slot->fd};
    return add_description(reader, description, info.at, &status, socket);
}

static int read_directory(struct reader *reader, const struct process *process)
{
    char path[PATH_MAX];
    struct stat status;
    TRY(read_link(process->dir, "cwd", path));
    if (!path_is_deleted(path) || fstatat(process->dir, "cwd", &status, 0) < 0)
        return 0;
    int channel = find_nameless(reader, status.st_dev, status.st_ino, path, status.st_ino);
    vec_push(&reader->table->mappings,
             (struct mapping){process, process->status.pid, .channel = channel});
    return 0;
}

/* The program comes before its mappings, which then need not be read. */
static int read_mappings(struct reader *reader, const struct process *process)
{
    char program[PATH_MAX];
    TRY(read_link(process->dir, "exe", program));
    vec_each(area, &process->memory.layout->areas) {
        if (area->kind != AREA_NAMELESS)
            continue;
        struct mapping mapping = {process, process->status.pid, .protection = PROT_EXEC};
        mapping.channel = find_nameless(reader, area->device, area->inode, area->path, area->inode);
        if (strcmp(area->path, program) == 0)
            vec_push(&reader->table->mappings, mapping);
        if (strcmp(area->path, program) == 0)
            *program = 0;
        vec_push(&reader->table->mappings,
                 (struct mapping){process, process->status.pid, area->start,
                                  area->end - area->start, area->offset, area->protection,
                                  mapping.channel, area->shared});
        /* Only real root may follow this link. */
        struct stat status;
        const char *link = SHORT_TEXT("map_files/%lx-%lx", area->start, area->end);
        if (area->shared)
            nameless_find_other_name(
                reader->processes, &reader->table->channels.at[mapping.channel], area->path,
                area->inode,
                host.privileged && fstatat(process->dir, link, &status, 0) == 0 ? &status : NULL);
    }
    return 0;
}

static int read_slots(struct reader *reader, const struct process *process, slot_list *slots)
{
    auto_strings string_list names = {0};
    TRY(list_dir(process->fd_dir, &names));
    vec_each(name, &names) {
        struct slot slot = {.fd = (int)strtol(*name, NULL, 10)};
        TRY(read_slot(reader, process, &slot));
        vec_push(slots, slot);
    }
    if (process->memory.layout->has_nameless)
        TRY(read_mappings(reader, process));
    return read_directory(reader, process);
}

int fd_table_read(const struct processes *processes, const stream_list *streams,
                  struct fd_table *table)
{
    struct reader reader = {processes, table, .streams = streams};
    int result = 0;
    for (size_t i = 0; i < processes->all.count && result == 0; i++) {
        const struct process *process = processes->all.at[i];
        vec_push(&table->slots, (slot_list){0});
        if (!process_is_zombie(process))
            result =
                fail_in_process(process, read_slots(&reader, process, vec_last(&table->slots)));
    }
    tdestroy(reader.descriptions, free);
    tdestroy(reader.channels, free);
    return result;
}

int fd_table_adopt(const struct fd_context *context, struct fd_table *table, int fd)
{
    vec_push(context->peeked, fd);
    struct reader reader = {context->processes, table, .streams = context->streams};
    for (int i = 0; i < (int)table->descriptions.count; i++) {
        const struct description *each = &table->descriptions.at[i];
        if (syscall(SYS_kcmp, each->holder->host, getpid(), KCMP_FILE, each->fd, fd) == 0)
            return i;
    }
    for (int i = 0; i < (int)table->channels.count; i++)
        intern(&reader.channels,
               (struct key){table->channels.at[i].device, table->channels.at[i].inode, 0, 0, i});
    struct slot slot = {.fd = fd};
    struct process *self = NULL;
    int result = process_self(&self);
    if (result == 0)
        result = read_slot(&reader, self, &slot);
    tdestroy(reader.descriptions, free);
    tdestroy(reader.channels, free);
    TRY(result);
    const struct fd_kind *kind = table->descriptions.at[slot.description].kind;
    if (!kind || kind->plan || slot.locked ||
        table->descriptions.at[slot.description].flags & O_ASYNC)
        return fail(-EAGAIN, "a descriptor that cannot be saved waits in it to be received");
    return slot.description;
}
