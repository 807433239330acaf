#include "store/digest.h"

#include <dirent.h>
#include <sys/stat.h>

#include "base/io.h"
#include "store/blob_dir.h"
#include "store/hash.h"
#include "store/page_io.h"

enum { DEPTH_MAX = 1100 };

/* Blocks of zeros are left out, so it does not matter which are holes. */
__attribute__((noinline)) int digest_file(int fd, uint64_t *sum)
{
    char chunk[16 * PAGE_BYTES];
    for (off_t at = 0;;) {
        ssize_t got = pread(fd, chunk, sizeof chunk, at);
        if (got < 0)
            return fail_errno("read");
        bool hollow = true;
        for (size_t i = 0; i < (size_t)got; i += PAGE_BYTES) {
            size_t size = (size_t)got - i < PAGE_BYTES ? (size_t)got - i : PAGE_BYTES;
            memset(chunk + i + size, 0, PAGE_BYTES - size);
            if (!page_is_zero(chunk + i)) {
                *sum = checksum(chunk + i, size, *sum + (uint64_t)at + i);
                hollow = false;
            }
        }
        at += got;
        if ((size_t)got < sizeof chunk || (hollow && (at = lseek(fd, at, SEEK_DATA)) < 0))
            return 0;
    }
}

__attribute__((noinline)) static int digest_link(int dir, const char *name, uint64_t *sum)
{
    char target[PATH_MAX];
    TRY(read_link(dir, name, target));
    *sum = checksum(target, strlen(target), *sum);
    return 0;
}

struct level {
    struct digest *digest;
    uint64_t path;
    int depth;
};

/* Entries are added up, so their order does not matter. */
static int digest_entry(void *context, int dir, const struct dirent64 *entry)
{
    const char *name = entry->d_name;
    const struct level *above = context;
    struct level own = {above->digest, checksum(name, strlen(name), above->path), above->depth + 1};
    struct stat status;
    if (fstatat(dir, name, &status, AT_SYMLINK_NOFOLLOW) < 0 || own.depth > DEPTH_MAX)
        return fail_errno("examine %s", name);
    if (own.depth == 1 && strcmp(name, HOLD_MARK) == 0)
        return 0;
    bool is_dir = S_ISDIR(status.st_mode), opens = is_dir || S_ISREG(status.st_mode);
    uint64_t facts[] = {status.st_mode, is_dir ? 0 : (uint64_t)status.st_size};
    uint64_t sum = checksum(facts, sizeof facts, own.path);
    auto_fd int fd = opens ? open_at(dir, name, O_RDONLY | O_NOFOLLOW) : -1;
    if (opens)
        TRY(fd < 0 ? fd : is_dir ? each_name(fd, digest_entry, &own) : digest_file(fd, &sum));
    else if (S_ISLNK(status.st_mode))
        TRY(digest_link(dir, name, &sum));
    own.digest->sum += sum;
    if (own.digest->entries++ < own.digest->sync_first && opens && fsync(fd) < 0)
        return fail_errno("sync %s", name);
    return 0;
}

int digest_dir(int dir, struct digest *digest)
{
    auto_fd int own = open_dir(dir, ".");
    TRY(own);
    return each_name(own, digest_entry, &(struct level){.digest = digest});
}
