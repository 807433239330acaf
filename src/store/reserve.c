#include "store/reserve.h"

#include <sys/statvfs.h>

#include "base/host.h"
#include "base/io.h"

#define RESERVE "reserve"
enum { FILES = 64, FILE_BYTES = 32 << 10 };

static bool has_room(int dir, uint64_t reserves)
{
    struct statvfs disk;
    return fstatvfs(dir, &disk) < 0 ||
           (disk.f_bavail * disk.f_frsize >= reserves * FILES * FILE_BYTES &&
            (!disk.f_files || disk.f_favail >= reserves * FILES));
}

void reserve_fill(void)
{
    auto_fd int store_dir = open_dir(AT_FDCWD, host.store);
    if (!has_room(store_dir, 3) || mkdirat(store_dir, RESERVE, 0700) < 0)
        return;
    for (int i = 0; i < FILES; i++) {
        auto_fd int file = open_at(store_dir, SHORT_TEXT(RESERVE "/%d", i), O_WRONLY | O_CREAT);
        fallocate(file, 0, 0, FILE_BYTES);
    }
}

void reserve_release_if_full(int dir)
{
    auto_fd int store_dir = has_room(dir, 1) ? -1 : open_dir(AT_FDCWD, host.store);
    if (store_dir >= 0)
        remove_tree(store_dir, RESERVE);
}
