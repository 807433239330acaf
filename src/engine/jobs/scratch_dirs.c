#include "engine/jobs/scratch_dirs.h"

#include "base/io.h"

static bool provide(int root, const struct user_ids *user, const char *given)
{
    auto_free char *path = copy_string(given);
    auto_fd int dir = open_following(root, path, O_PATH | O_DIRECTORY);
    if (dir >= 0)
        return faccessat(dir, ".", W_OK, AT_EACCESS) == 0;
    for (size_t end = strlen(path); end > 1 && path[end - 1] == '/';)
        path[--end] = 0;
    const char *name = strrchr(path, '/') + 1;
    auto_fd int parent = make_parents_in_root(root, path);
    return parent >= 0 && mkdirat(parent, name, 0700) == 0 &&
           (!user->is_set ||
            fchownat(parent, name, user->uid, user->gid, AT_SYMLINK_NOFOLLOW) == 0);
}

const char *scratch_dir_provide(int root, const struct user_ids *user, const char *setting)
{
    static const char *const defaults[] = {"TMPDIR=/tmp", "TMP=/tmp", "TEMP=/tmp",
                                           "XDG_RUNTIME_DIR=/run"};
    for (size_t i = 0; i < COUNT(defaults); i++) {
        size_t length = strcspn(defaults[i], "/");
        if (strncmp(setting, defaults[i], length + 1) == 0)
            return provide(root, user, setting + length) ? setting : defaults[i];
    }
    return setting;
}
