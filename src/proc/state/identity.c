#include "proc/state/identity.h"

#include <sys/pidfd.h>

#include "base/io.h"

/* The start of SQLite's unixFile, and of its sqlite3_vfs. The record that `inode` points to starts
 * with the device and the inode number. */
struct open_database {
    remote_address methods, system, inode;
    int32_t fd;
};

struct system {
    int32_t version, file_size, path_size;
    remote_address next, name;
};

struct swap {
    const struct process *process;
    int fd;
    uint64_t old[2], new[2];
    VEC(remote_address) copies; /* of the old pair, in order */
};

static int find_pairs(void *context, uint64_t address, page_id id)
{
    struct swap *swap = context;
    uint64_t words[PAGE_BYTES / sizeof(uint64_t)], pair[2];
    TRY(page_read(swap->process->memory.store, id, words));
    for (size_t i = 0; i < PAGE_BYTES / sizeof *words; i++, address += sizeof *words)
        if (words[i] == swap->old[0] &&
            task_read(swap->process->tasks.at, address, pair, sizeof pair) &&
            memcmp(pair, swap->old, sizeof pair) == 0)
            vec_push(&swap->copies, address);
    return 0;
}

static bool is_open_database(const struct swap *swap, remote_address address)
{
    const struct task *task = swap->process->tasks.at;
    struct open_database database;
    struct system system;
    char name[4];
    return task_read(task, address, &database, sizeof database) && database.fd == swap->fd &&
           task_read(task, database.system, &system, sizeof system) &&
           task_read(task, system.name, name, sizeof name) && memcmp(name, "unix", 4) == 0;
}

static int by_address(const void *left, const void *right)
{
    remote_address a = *(const remote_address *)left, b = *(const remote_address *)right;
    return (a > b) - (a < b);
}

static int swap_in_databases(void *context, uint64_t address, page_id id)
{
    const struct swap *swap = context;
    remote_address words[PAGE_BYTES / sizeof(remote_address)];
    TRY(page_read(swap->process->memory.store, id, words));
    for (size_t i = 0; i < PAGE_BYTES / sizeof *words; i++, address += sizeof *words)
        if (words[i] >= *swap->copies.at && words[i] <= *vec_last(&swap->copies) &&
            bsearch(&words[i], swap->copies.at, swap->copies.count, sizeof *words, by_address) &&
            is_open_database(swap, address - offsetof(struct open_database, inode)) &&
            !task_write(swap->process->tasks.at, words[i], swap->new, sizeof swap->new))
            return fail(-EFAULT, "cannot tell it a database's new inode");
    return 0;
}

static int swap_all(struct swap *swap, const struct pages *pages)
{
    int result = pages_diff(NULL, pages, 0, PAGES_END, find_pairs, swap);
    if (result == 0 && swap->copies.count)
        result = pages_diff(NULL, pages, 0, PAGES_END, swap_in_databases, swap);
    vec_free(&swap->copies);
    return result;
}

/* A new database is empty until its first commit. */
static bool may_be_database(int fd, const struct description *held, off_t size)
{
    static const char magic[] = "SQLite format 3";
    char header[sizeof magic];
    if (size == 0)
        return (held->flags & O_ACCMODE) == O_RDWR;
    return pread(fd, header, sizeof header, 0) == sizeof header &&
           memcmp(header, magic, sizeof magic) == 0;
}

int identities_update(struct process *process, const struct process_image *saved,
                      const struct fd_table *fds, const slot_list *slots)
{
    vec_each(slot, slots) {
        const struct description *held = &fds->descriptions.at[slot->description];
        if (held->kind != &file_kind || !S_ISREG(held->mode) ||
            (held->flags & O_ACCMODE) == O_WRONLY)
            continue;
        struct stat now;
        auto_fd int fd = pidfd_getfd(process->pidfd, slot->fd, 0);
        if (fd < 0 || fstat(fd, &now) < 0)
            return fail_errno("examine descriptor %d", slot->fd);
        struct swap swap = {
            process, slot->fd, {held->device, held->inode}, {now.st_dev, now.st_ino}, {0}};
        if (memcmp(swap.old, swap.new, sizeof swap.old) != 0 &&
            may_be_database(fd, held, now.st_size))
            TRY(swap_all(&swap, saved->pages));
    }
    return 0;
}
