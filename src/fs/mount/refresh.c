#include "fs/mount/refresh.h"

#include <sys/mount.h>
#include <sys/xattr.h>

#include "base/io.h"
#include "base/view.h"
#include "fs/mount/overlay.h"
#include "store/hash.h"

struct level {
    struct files *files;
    size_t volume;
    const char *path;
    bool *is_stale;
};

static bool can_list(int mount, const char *path)
{
    _Alignas(struct dirent64) char entries[512];
    auto_fd int dir = open_in_root(mount, path, O_DIRECTORY);
    return dir < 0 || getdents64(dir, entries, sizeof entries) >= 0 || errno != ENOENT;
}

/* Listing costs what the directory holds, so it is tried only when the host's is not as last time.
 */
static int check_dir(void *context, int upper, const struct dirent64 *entry)
{
    const struct level *above = context;
    struct files *files = above->files;
    if (!may_be_dir(entry) || (!above->volume && !*above->path && view_is_private(entry->d_name)))
        return 0;
    auto_fd int dir = open_dir(upper, entry->d_name);
    if (dir < 0 || fgetxattr(dir, SHORT_TEXT("%sorigin", overlay_xattr_prefix()), NULL, 0) < 0)
        return 0;
    auto_free char *path = format_string("%s/%s", above->path, entry->d_name);
    const char *within = path;
    struct blob_dir *base = files->volumes->bases[above->volume].blob_dir;
    if (base_locate(base, &within, &(const struct node *){NULL}) != base)
        return 0;
    struct stat hosts = {0};
    bool exists = fstatat(base->dir, path + 1, &hosts, AT_SYMLINK_NOFOLLOW) == 0;
    uint64_t key = checksum(path, strlen(path), above->volume) | 1;
    if (index_get(&files->merged, key) != hosts.st_ino + 1)
        *above->is_stale |= !can_list(files->mounts[above->volume], path);
    index_put(&files->merged, key, hosts.st_ino + 1);
    if (exists && strlen(path) < PATH_MAX)
        each_name(dir, check_dir, &(struct level){files, above->volume, path, above->is_stale});
    return 0;
}

/* A remount drops every name that is not in use. */
static void look_again(int mount)
{
    auto_fd int context = fspick(mount, "", FSPICK_CLOEXEC | FSPICK_EMPTY_PATH);
    fsconfig(context, FSCONFIG_CMD_RECONFIGURE, NULL, NULL, 0);
}

void files_look_again(struct files *files, size_t volume)
{
    const struct base *base = &files->volumes->bases[volume];
    struct inner_mounts *inner = &files->inner[volume];
    look_again(files->mounts[volume]);
    vec_each(mount, &inner->plain)
        look_again(*mount);
    look_again(inner->grafts.mount);
    grafts_renew(&inner->grafts, base->blob_dir->dir);
    grafts_add(&inner->grafts, base->blob_dir->dir, &base->grafts);
}

void files_look_afresh(struct files *files)
{
    index_free(&files->merged);
    files->refresh_at = 0;
    for (size_t i = 0; i < files->volumes->mounted; i++) {
        grafts_drop_stale(&files->inner[i].grafts, files->volumes->bases[i].blob_dir->dir);
        files_look_again(files, i);
    }
}

void files_refresh(struct files *files)
{
    int64_t start = monotonic_ns();
    if (start < files->refresh_at)
        return;
    for (size_t i = 0; i < files->volumes->mounted; i++) {
        const struct base *base = &files->volumes->bases[i];
        bool is_stale = false;
        auto_fd int upper =
            base->is_hosts && !base->is_image ? open_dir(files->uppers, volume_name(i)) : -1;
        if (upper >= 0)
            each_name(upper, check_dir, &(struct level){files, i, "", &is_stale});
        if (grafts_drop_stale(&files->inner[i].grafts, base->blob_dir->dir) || is_stale)
            files_look_again(files, i);
    }
    files->refresh_at = start + 20 * (monotonic_ns() - start);
}
