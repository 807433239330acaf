#include "client/paths.h"

#include "base/io.h"

char *absolute_path(const char *path)
{
    auto_free char *here = *path == '/' ? NULL : get_current_dir_name();
    return here ? format_string("%s/%s", here, path) : copy_string(path);
}

char *real_path_so_far(const char *path)
{
    char *real = realpath(path, NULL);
    if (real)
        return real;
    auto_free char *above = copy_string(path);
    for (size_t end = strlen(above); end > 1 && above[end - 1] == '/';)
        above[--end] = 0;
    char *name = strrchr(above, '/');
    *name++ = 0;
    auto_free char *parent = real_path_so_far(*above ? above : "/");
    return format_string("%s/%s", parent[1] ? parent : "", name);
}
