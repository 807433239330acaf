/* Files that have no name: deleted ones, those of O_TMPFILE, and memfds. */
#include <sys/mman.h>

#include "base/io.h"
#include "proc/fd/table.h"

#define MEMFD "/memfd:"
enum { NAMELESS_MAX = 256 << 20 };

static bool nameless_claims(const struct description *description)
{
    return S_ISREG(description->mode) && path_is_deleted(description->path) &&
           !path_below(description->path, "/proc") && !(description->flags & O_PATH);
}

static int nameless_capture(const struct fd_context *context, struct fd_table *table,
                            struct description *description)
{
    (void)context;
    struct stat status;
    auto_fd int borrowed = description_borrow(description);
    TRY(borrowed);
    if (fstat(borrowed, &status) < 0 || status.st_nlink)
        return fail(-ENOTSUP, "%s has another name", description->path);
    if (status.st_size > NAMELESS_MAX)
        return fail(-ENOTSUP, "%s is larger than %d MiB", description->path, NAMELESS_MAX >> 20);
    int seals = fcntl(borrowed, F_GET_SEALS);
    buffer_add(&description->state, &seals, sizeof seals);
    buffer *content = &table->channels.at[description->channel].state.content;
    auto_fd int fd = content->at ? -1 : reopen(borrowed, O_RDONLY);
    return content->at ? 0 : fd < 0 ? fd : read_whole(fd, content);
}

static int make_empty(int root, const char *path)
{
    auto_free char *name = copy_string(path);
    *strrchr(name, ' ') = 0;
    if (strncmp(name, MEMFD, strlen(MEMFD)) == 0) {
        int fd = memfd_create(name + strlen(MEMFD), MFD_CLOEXEC | MFD_ALLOW_SEALING);
        return fd < 0 ? fail_errno("make a memfd") : fd;
    }
    /* Overlayfs has O_TMPFILE only from Linux 6.10. */
    auto_fd int dir = open_in_root(root, "/tmp", O_DIRECTORY);
    struct stat before;
    char passing[24] = ".deltabox-";
    random_hex(passing + strlen(passing), 12);
    TRY(dir);
    fstat(dir, &before);
    int fd = open_at(dir, passing, O_RDWR | O_CREAT | O_EXCL);
    unlinkat(dir, passing, 0);
    futimens(dir, (struct timespec[]){before.st_atim, before.st_mtim});
    return fd;
}

static int nameless_create(const struct fd_context *context, const struct fd_table *table,
                           const struct description *description)
{
    const buffer *content = &table->channels.at[description->channel].state.content;
    int *anchor = &context->anchors[description->channel];
    if (*anchor < 0) {
        TRY(*anchor = make_empty(context->jail->root, description->path));
        TRY(write_all(*anchor, content->at, content->count));
        fchmod(*anchor, description->mode & ALLPERMS);
    }
    return reopen(*anchor, description->flags & O_ACCMODE);
}

static int nameless_complete(const struct fd_context *context,
                             const struct description *description, int fd)
{
    (void)fd;
    int seals;
    memcpy(&seals, description->state.at, sizeof seals);
    if (seals > 0) /* which fails once they are all set */
        fcntl(context->anchors[description->channel], F_ADD_SEALS, seals);
    return 0;
}

const struct fd_kind nameless_kind = {
    "a file with no name",         nameless_claims,    nameless_capture, nameless_create,
    .complete = nameless_complete, .has_channel = true};
