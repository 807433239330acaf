#include "proc/identity.h"

#include <sys/pidfd.h>

#include "base/io.h"

struct swap {
    const struct process *process;
    const struct pages *pages;
    uint64_t old[2], new[2];
};

static int swap_in_page(void *context, uint64_t address, page_id id)
{
    const struct swap *swap = context;
    const uint64_t *words = page_bytes(id);
    enum { LAST = PAGE_BYTES / sizeof *words - 1 };
    for (size_t i = 0; i <= LAST; i++) {
        if (words[i] != swap->old[0])
            continue;
        page_id next = i < LAST ? id : pages_get(swap->pages, address + PAGE_BYTES);
        if (next != PAGE_NONE &&
            ((const uint64_t *)page_bytes(next))[(i + 1) & LAST] == swap->old[1] &&
            pwrite(swap->process->memory.bytes, swap->new, sizeof swap->new,
                   (off_t)(address + i * sizeof *words)) < 0)
            return fail_errno("tell it a database's new inode");
    }
    return 0;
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
            process, saved->pages, {held->device, held->inode}, {now.st_dev, now.st_ino}};
        if (memcmp(swap.old, swap.new, sizeof swap.old) != 0 &&
            may_be_database(fd, held, now.st_size))
            TRY(pages_diff(NULL, saved->pages, 0, PAGES_END, swap_in_page, &swap));
    }
    return 0;
}
