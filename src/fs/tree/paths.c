#include "fs/tree/paths.h"

#include "base/io.h"

char *path_parent(const char *path)
{
    const char *slash = strrchr(path, '/');
    return must(strndup(path, slash ? (size_t)(slash - path) : 0));
}

char *path_resolve(const char *dir, const char *given)
{
    auto_free char *joined = format_string("%s/%s", *given == '/' ? "" : dir, given);
    char *path = allocate(strlen(joined) + 2, 1), *end = path;
    for (char *rest = joined, *part; (part = strsep(&rest, "/"));) {
        if (strcmp(part, "..") == 0)
            *(end = end > path ? strrchr(path, '/') : path) = 0;
        else if (*part && strcmp(part, ".") != 0)
            end = stpcpy(stpcpy(end, "/"), part);
    }
    if (end == path)
        *end = '/';
    return path;
}

bool name_is_one_of(const char *name, const char *const *list)
{
    while (*list && strcasecmp(name, *list) != 0)
        list++;
    return *list;
}
