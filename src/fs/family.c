#include "fs/family.h"

#include <stdio.h>
#include <sys/mount.h>

#include "base/home.h"
#include "base/host.h"
#include "base/io.h"
#include "base/view.h"
#include "fs/copy.h"
#include "fs/skeleton.h"

#define FAMILIES "families"
/* Holds the family's id. Each member has a hard link to it, so its link count counts them. */
#define MEMBERSHIP "family"

const char *overlay_xattr_prefix(void)
{
    return host.privileged ? "trusted.overlay." : "user.overlay.";
}

const char *volume_name(size_t index)
{
    static const char names[VOLUME_MAX][2] = {"0", "1", "2"};
    return names[index];
}

void file_state_release(struct file_state *state)
{
    for (size_t i = 0; i < VOLUME_MAX; i++)
        node_release(&state->trees[i]);
}

static int open_families(void)
{
    auto_fd int store = open_dir(AT_FDCWD, host.store);
    TRY(store);
    return make_dir(store, FAMILIES);
}

int family_join(const struct family *family, int member)
{
    if (linkat(family->dir, MEMBERSHIP, member, MEMBERSHIP, 0) < 0)
        return fail_errno("record the sandbox's base");
    return 0;
}

int family_leave(int member)
{
    auto_fd int fd = open_at(member, MEMBERSHIP, O_RDONLY);
    if (fd == -ENOENT)
        return 0;
    auto_vec buffer id = {0};
    TRY(fd);
    TRY(read_whole(fd, &id));
    TRY(remove_tree(member, MEMBERSHIP));
    struct stat status;
    if (fstat(fd, &status) < 0 || status.st_nlink > 1 || strlen(id.at) != ID_LENGTH)
        return 0;
    auto_fd int families = open_families();
    TRY(families);
    return remove_tree(families, id.at);
}

static int add_base(struct family *family, const char *path, int dir, bool is_hosts)
{
    TRY(dir);
    family->bases[family->count++] =
        (struct base){copy_string(path), dir, is_hosts, is_hosts && path_below(host.store, path)};
    return 0;
}

/* The directory alone, without the mounts below it. A user namespace may not uncover those. */
static int open_bare(const char *path)
{
    int fd = open_tree(AT_FDCWD, path, OPEN_TREE_CLONE | OPEN_TREE_CLOEXEC);
    return fd < 0 ? fail_errno("use %s as a base", path) : fd;
}

static int add_root(struct family *family)
{
    if (host.privileged)
        return add_base(family, "/", open_bare("/"), true);
    return add_base(family, "/", make_dir(family->dir, "root"), false);
}

static bool needs_volume(const char *home)
{
    struct stat status, root;
    if (stat(home, &status) < 0 || stat("/", &root) < 0)
        return false;
    /* Rootless, the host's directories are read-only, and only the user's own can be copied up. */
    if (!host.privileged)
        return status.st_uid == 0;
    auto_free char *top = must(strndup(home + 1, strcspn(home + 1, "/")));
    return status.st_dev != root.st_dev || view_is_private(top);
}

static int add_home(struct family *family, const char *home, const char *workspace)
{
    if (*home != '/' || !home[1] || path_below(home, workspace) || !needs_volume(home))
        return 0;
    int dir = open_bare(home);
    return dir == -EINVAL ? 0 : add_base(family, home, dir, true);
}

static int add_workspace(struct family *family, const char *workspace)
{
    auto_fd int source = open_dir(AT_FDCWD, workspace);
    TRY(source);
    TRY(add_base(family, workspace, make_dir(family->dir, "workspace"), false));
    const struct base *base = &family->bases[family->count - 1];
    family->workspace = base->path;
    struct stat store;
    if (stat(host.store, &store) < 0)
        return fail_errno("examine %s", host.store);
    struct copy copy = {.destination = base->dir, .base = source, .skip = &store};
    int result = copy_into_empty(&copy, NULL);
    return result < 0 ? fail_context(result, "copy the workspace") : 0;
}

int family_create(struct family *family, int member, const char *workspace, const char *home,
                  struct file_state *start)
{
    auto_fd int families = open_families();
    TRY(families);
    random_hex(family->id, ID_LENGTH);
    TRY(family->dir = make_dir(families, family->id));
    TRY(write_file(family->dir, MEMBERSHIP, family->id));
    TRY(family_join(family, member));
    TRY(add_root(family));
    TRY(add_home(family, home, workspace));
    TRY(add_workspace(family, workspace));
    return skeleton_build(family, &start->trees[0]);
}

static int write_layers(const struct family *family, int dir, const struct file_state *state)
{
    for (size_t i = 0; i < family->count; i++) {
        if (!state->trees[i])
            continue;
        auto_fd int layer = make_dir(dir, volume_name(i));
        TRY(layer);
        struct copy copy = {
            .destination = layer, .base = -1, .layer_prefix = overlay_xattr_prefix()};
        TRY(copy_into_empty(&copy, state->trees[i]));
    }
    return 0;
}

int family_layers(const struct family *family, const char *id, const struct file_state *state)
{
    const char *name = SHORT_TEXT("layers-%s", id);
    int found = open_dir(family->dir, name);
    if (found != -ENOENT)
        return found;
    const char *draft = SHORT_TEXT("draft-%d", getpid());
    TRY(remove_tree(family->dir, draft));
    auto_fd int dir = make_dir(family->dir, draft);
    TRY(dir);
    int result = write_layers(family, dir, state);
    if (result == 0 && renameat(family->dir, draft, family->dir, name) < 0 && errno != ENOTEMPTY)
        result = fail_errno("publish a layer");
    remove_tree(family->dir, draft);
    return result < 0 ? fail_context(result, "write a layer") : open_dir(family->dir, name);
}
