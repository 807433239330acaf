#include "client/system_view.h"

#include "base/io.h"
#include "base/text.h"
#include "base/view.h"

static int add_unless_system(void *context, int dir, const struct dirent64 *entry)
{
    static const char *const system[] = {"bin", "etc", "lib",  "lib32", "lib64", "libx32",
                                         "nix", "opt", "sbin", "usr",   NULL};
    char target[PATH_MAX];
    if (!is_among(entry->d_name, system) && !view_is_private(entry->d_name) &&
        read_link(dir, entry->d_name, target) < 0)
        vec_push((string_list *)context, format_string("/%s", entry->d_name));
    return 0;
}

void system_view_list_hidden(string_list *hidden)
{
    auto_fd int root = open_dir(AT_FDCWD, "/");
    auto_free char *home = realpath(getenv("HOME") ?: "", NULL);
    each_name(root, add_unless_system, hidden);
    if (home && strchr(home + 1, '/') && !view_lacks(home) && !path_below_any(home, hidden))
        vec_push(hidden, copy_string(home));
    if (access("/etc/environment", F_OK) == 0)
        vec_push(hidden, copy_string("/etc/environment"));
}
