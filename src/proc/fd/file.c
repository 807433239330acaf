/* Whatever is opened again by its path: files, directories and the simple devices. */
#include "base/io.h"
#include "base/view.h"
#include "proc/fd/table.h"

static bool is_simple_device(const char *path)
{
    const char *name = path_below(path, "/dev");
    for (size_t i = 0; name && *name && i < COUNT(view_devices); i++)
        if (strcmp(name + 1, view_devices[i]) == 0)
            return strcmp(name, "/tty") != 0;
    return false;
}

static bool file_matches(const struct description *description)
{
    const char *path = description->path;
    if (*path != '/' || path_is_deleted(path) || path_below(path, "/proc") ||
        path_below(path, "/sys"))
        return false;
    return S_ISREG(description->mode) || S_ISDIR(description->mode) ||
           description->flags & O_PATH || is_simple_device(path);
}

static int file_create(const struct fd_context *context, const struct fd_table *table,
                       const struct description *description)
{
    (void)table;
    int flags = description->flags & O_PATH
                    ? O_PATH
                    : description->flags & (O_ACCMODE | O_DIRECT | O_SYNC | O_NOATIME);
    return open_in_root(context->jail->root,
                        locator_find(context->processes->locator, description->path), flags);
}

const struct fd_kind file_kind = {"a file", file_matches, .create = file_create, .can_stay = true};
