#include "store/prealloc.h"

#include <sys/statvfs.h>

#include "base/host.h"
#include "base/io.h"
#include "base/text.h"
#include "store/store.h"

#define FILE_NAME "claim"
#define AMPLE ((uint64_t)1 << 30)
/* For a manifest, and the records that are not pages. */
enum { SLACK = 64 << 10 };

static uint64_t size_of(int fd)
{
    struct stat status;
    return fstat(fd, &status) < 0 ? 0 : (uint64_t)status.st_size;
}

static uint64_t free_bytes(const struct store *store)
{
    struct statvfs disk;
    if (fstatvfs(store->sandbox_dir, &disk) < 0 || !disk.f_blocks)
        return UINT64_MAX;
    return (host.privileged ? disk.f_bfree : disk.f_bavail) * disk.f_frsize;
}

int prealloc_cover(const struct store *store, uint64_t bytes)
{
    uint64_t room = free_bytes(store);
    if (room > AMPLE + 4 * bytes)
        return 0;
    auto_fd int fd = open_at(store->sandbox_dir, FILE_NAME, O_WRONLY | O_CREAT);
    TRY(fd);
    uint64_t held = size_of(fd), wanted = bytes + SLACK;
    if (wanted <= held)
        return 0;
    /* A fallocate that fails may fill the disk first. */
    errno = ENOSPC;
    if (wanted - held <= room &&
        (fallocate(fd, 0, (off_t)held, (off_t)(wanted - held)) == 0 || errno == EOPNOTSUPP))
        return 0;
    int result = fail_errno("it needs %s more on the store's disk, which has %s",
                            SIZE_TEXT(wanted - held), SIZE_TEXT(room));
    return ftruncate(fd, (off_t)held) < 0 ? fail_errno("give disk back") : result;
}

bool prealloc_spend(const struct store *store, int result, uint64_t bytes)
{
    if (result != -ENOSPC && result != -EDQUOT)
        return false;
    auto_fd int fd = openat(store->sandbox_dir, FILE_NAME, O_WRONLY | O_CLOEXEC);
    uint64_t held = size_of(fd), spent = bytes + SLACK;
    return held && ftruncate(fd, held > spent ? (off_t)(held - spent) : 0) == 0;
}

void prealloc_trim(const struct store *store, uint64_t bytes)
{
    auto_fd int fd = openat(store->sandbox_dir, FILE_NAME, O_WRONLY | O_CLOEXEC);
    if (fd >= 0 &&
        (!bytes || (size_of(fd) > bytes + SLACK && ftruncate(fd, (off_t)(bytes + SLACK)) < 0)))
        unlinkat(store->sandbox_dir, FILE_NAME, 0);
}
