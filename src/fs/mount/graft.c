#include "fs/mount/graft.h"

#include <stdio.h>

#include "base/home.h"
#include "base/io.h"

static ino_t inode_at(int home, const char *path)
{
    struct stat status;
    return fstatat(home, path + 1, &status, AT_SYMLINK_NOFOLLOW) == 0 ? status.st_ino : 0;
}

static int make_at(int scratch, const char *path)
{
    auto_fd int parent = make_parents_in_root(scratch, path);
    TRY(parent);
    return mkdirat(parent, strrchr(path, '/') + 1, 0755) < 0 && errno != EEXIST
               ? fail_errno("make %s", path)
               : 0;
}

static int join(const struct grafts *grafts, int home, struct graft *graft)
{
    char where[PATH_MAX];
    auto_free char *shown = format_string("%s%s", grafts->root, graft->path);
    graft->hosts = inode_at(home, graft->path);
    TRY(graft->held = open_in_root(grafts->mount, graft->path, O_PATH));
    auto_fd int parent = make_parents_in_root(grafts->scratch, shown);
    if (renameat(grafts->scratch, graft->path + 1, parent, strrchr(shown, '/') + 1) < 0)
        return fail_errno("join %s", graft->path);
    auto_fd int moved = open_in_root(grafts->mount, shown, O_PATH);
    TRY(moved);
    if (graft == grafts->all.at &&
        (read_link(AT_FDCWD, FD_PATH(graft->held), where) < 0 || !strstr(where, grafts->root)))
        return fail(-ENOTSUP, "this kernel's overlayfs does not keep a directory's layers");
    return 0;
}

static bool has_graft(const struct grafts *grafts, size_t count, const char *path)
{
    for (size_t i = 0; i < count; i++)
        if (path_below(grafts->all.at[i].path, path) || path_below(path, grafts->all.at[i].path))
            return true;
    return false;
}

int grafts_add(struct grafts *grafts, int home, const string_list *paths)
{
    size_t before = grafts->all.count;
    vec_each(path, paths) {
        if (grafts->mount < 0 || has_graft(grafts, before, *path))
            continue;
        vec_push(&grafts->all, (struct graft){copy_string(*path), -1, 0});
        TRY(make_at(grafts->scratch, *path));
        TRY(join(grafts, home, vec_last(&grafts->all)));
    }
    return 0;
}

int grafts_start(struct grafts *grafts, int home, const string_list *paths)
{
    strcpy(grafts->root, ".deltabox-");
    random_hex(grafts->root + strlen(grafts->root), ID_LENGTH);
    if (mkdirat(grafts->scratch, grafts->root, 0755) < 0)
        return fail_errno("make the front of home");
    TRY(grafts_add(grafts, home, paths));
    return open_at(grafts->mount, grafts->root, O_PATH);
}

void grafts_release(struct grafts *grafts)
{
    vec_each(graft, &grafts->all) {
        close_fd(&graft->held);
        free(graft->path);
    }
    vec_free(&grafts->all);
    close_fd(&grafts->mount);
    close_fd(&grafts->scratch);
}

bool grafts_drop_stale(struct grafts *grafts, int home)
{
    bool any = false;
    vec_each(graft, &grafts->all) {
        if (inode_at(home, graft->path) != graft->hosts)
            close_fd(&graft->held);
        any |= graft->held < 0;
    }
    return any;
}

void grafts_renew(struct grafts *grafts, int home)
{
    vec_each(graft, &grafts->all) {
        auto_free char *shown = format_string("%s%s", grafts->root, graft->path);
        if (graft->held < 0 &&
            renameat(grafts->scratch, shown, grafts->scratch, graft->path + 1) == 0)
            join(grafts, home, graft);
    }
}
