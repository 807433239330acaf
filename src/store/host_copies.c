#include "store/host_copies.h"

#include <linux/fs.h>
#include <stdio.h>
#include <sys/ioctl.h>
#include <sys/sendfile.h>
#include <time.h>

#include "base/host.h"
#include "base/io.h"
#include "store/hash.h"

#define DIRECTORY "host-files"

static int open_directory(void)
{
    return host_open_in_store(DIRECTORY, make_dir);
}

static int copy_content(int fd, const struct stat *status, int copy)
{
    struct stat after;
    auto_fd int source = reopen(fd, O_RDONLY | O_NONBLOCK);
    TRY(source);
    for (off_t at = ioctl(copy, FICLONE, source) == 0 ? status->st_size : 0; at < status->st_size;)
        if (sendfile(copy, source, &at, (size_t)(status->st_size - at)) <= 0)
            return fail_errno("copy it");
    if (fstat(source, &after) < 0 || after.st_size != status->st_size ||
        memcmp(&after.st_ctim, &status->st_ctim, sizeof after.st_ctim) != 0)
        return fail(-ESTALE, "it is being written to");
    return 0;
}

/* A copy is not synced, so its name holds only for as long as the page cache does. */
int host_copy_link(int fd, const char *path, const struct stat *status, struct blob_dir *blob_dir,
                   const char *name)
{
    auto_free char *identity =
        format_string("%s %lu %ld %ld.%ld %s", host.epoch, status->st_ino, status->st_size,
                      status->st_mtim.tv_sec, status->st_mtim.tv_nsec, path);
    const char *known = SHORT_TEXT("%016lx-%lx.%lx", checksum(identity, strlen(identity), 0),
                                   status->st_ctim.tv_sec, status->st_ctim.tv_nsec);
    auto_fd int dir = open_directory();
    TRY(dir);
    if (linkat(dir, known, blob_dir->dir, name, 0) == 0)
        return 0;
    auto_fd int copy = open_at(blob_dir->dir, name, O_WRONLY | O_CREAT | O_EXCL);
    TRY(copy);
    int result = copy_content(fd, status, copy);
    if (result < 0)
        return unlinkat(blob_dir->dir, name, 0), result;
    /* The one that is there may have all the links that it can. */
    unlinkat(dir, known, 0);
    (void)!linkat(blob_dir->dir, name, dir, known, 0);
    return 0;
}

static int remove_if_unused(void *before, int dir, const struct dirent64 *entry)
{
    struct stat status;
    if (fstatat(dir, entry->d_name, &status, 0) == 0 && status.st_nlink == 1 &&
        status.st_ctime <= *(time_t *)before)
        unlinkat(dir, entry->d_name, 0);
    return 0;
}

void host_copies_sweep(time_t seconds)
{
    auto_free char *path = format_string("%s/" DIRECTORY, host.store);
    auto_fd int dir = open_dir(AT_FDCWD, path);
    if (dir >= 0)
        each_name(dir, remove_if_unused, &(time_t){time(NULL) - seconds});
}
