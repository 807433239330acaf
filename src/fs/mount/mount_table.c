#include "fs/mount/mount_table.h"

#include <mntent.h>
#include <stdio.h>

#include "base/io.h"

bool mount_alone_shows(pid_t pid, const char *point, const char *path)
{
    FILE *table = setmntent(SHORT_TEXT("/proc/%d/mounts", pid), "re");
    if (!table)
        return false;
    char line[4 * PATH_MAX];
    size_t count = 0;
    for (struct mntent mount; getmntent_r(table, &mount, line, sizeof line);)
        count += path_below(mount.mnt_dir, point) &&
                 (path_below(path, mount.mnt_dir) || path_below(mount.mnt_dir, path));
    endmntent(table);
    return count == 1;
}
