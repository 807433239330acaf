#include "fs/family.h"

#include <mntent.h>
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

void file_state_release(struct file_state *state)
{
    for (size_t i = 0; i < VOLUME_MAX; i++) {
        node_release(&state->trees[i]);
        layer_release(&state->layers[i]);
    }
}

void file_state_assign(struct file_state *to, const struct file_state *from)
{
    struct file_state old = *to;
    for (size_t i = 0; i < VOLUME_MAX; i++) {
        to->trees[i] = node_hold(from->trees[i]);
        to->layers[i] = layer_hold(from->layers[i]);
    }
    file_state_release(&old);
}

int file_state_reach(struct file_state *state, const struct family *family)
{
    for (size_t i = 0; i < family->count; i++)
        TRY(layer_reach(&state->layers[i], state->trees[i], family->bases[i].stash, family->dir));
    return 0;
}

uint64_t file_state_reach_cost(const struct file_state *state, const struct family *family,
                               uint64_t limit)
{
    uint64_t cost = 0;
    for (size_t i = 0; i < family->count; i++)
        cost +=
            change_cost(family->bases[i].stash, layer_for(state->layers[i], state->trees[i])->tree,
                        state->trees[i], limit);
    return cost;
}

size_t family_volume_of(const struct family *family, const char *path, const char **rest)
{
    size_t i = family->count - 1;
    while (!(*rest = path_below(path, family->bases[i].path)) && i > 0)
        i--;
    *rest = *rest ? *rest : path;
    return i;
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
    if (fstat(fd, &status) < 0 || strlen(id.at) != ID_LENGTH)
        return 0;
    auto_fd int families = open_families();
    TRY(families);
    if (status.st_nlink <= 1)
        return remove_tree(families, id.at);
    auto_fd int family = open_dir(families, id.at);
    stash_sweep(family);
    return 0;
}

static int add_base(struct family *family, const char *path, int dir, bool is_hosts)
{
    TRY(dir);
    family->bases[family->count++] =
        (struct base){.path = copy_string(path),
                      .stash = stash_adopt(dir),
                      .is_hosts = is_hosts,
                      .has_store = is_hosts && path_below(host.store, path)};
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

/* An overlay shows none of the mounts below its base. */
static int share_mounts_below(struct family *family, const char *home, const char *workspace)
{
    FILE *mounts = setmntent("/proc/self/mounts", "re");
    if (!mounts)
        return fail_errno("list the mounts");
    for (const struct mntent *mount; (mount = getmntent(mounts));) {
        const char *path = mount->mnt_dir, *rest = path_below(path, home);
        bool covered = path_below(path, workspace) || path_below(path, host.store);
        vec_each(shared, &family->shared)
            covered |= path_below(path, *shared) != NULL;
        if (rest && *rest && !covered)
            vec_push(&family->shared, copy_string(path));
    }
    endmntent(mounts);
    return 0;
}

static int add_home(struct family *family, const char *home, const char *workspace)
{
    if (*home != '/' || !home[1] || path_below(home, workspace))
        return 0;
    if (host.privileged)
        TRY(share_mounts_below(family, home, workspace));
    if (!needs_volume(home))
        return 0;
    int dir = open_bare(home);
    if (dir != -EINVAL)
        return add_base(family, home, dir, true);
    vec_push(&family->shared, copy_string(home));
    return 0;
}

/* Leaves the hard links in a tree, with the directories that lead to them. */
static bool keep_links(struct node *node)
{
    for (size_t i = node->children.count; i-- > 0;)
        if (!keep_links(node->children.at[i]))
            node_put(node, node->children.at[i]->name, NULL);
    return node->link_group || node->children.count;
}

static int add_snapshot(struct family *family, int root, const char *path, struct file_state *start)
{
    size_t index = family->count;
    int dir = open_in_root(root, path, O_DIRECTORY);
    TRY(dir);
    auto_stash struct stash *source = stash_adopt(dir);
    TRY(add_base(family, path, make_dir(family->dir, SHORT_TEXT("base-%zu", index)), false));
    struct base *base = &family->bases[index];
    base->is_snapshot = true;
    struct stat store;
    if (stat(host.store, &store) < 0)
        return fail_errno("examine %s", host.store);
    struct progress progress = {"Copying", .total = progress_hook ? dir_cost(dir, 1 << 24) : 0};
    struct copy copy = {
        .walk = {source, &store}, .destination = base->stash->dir, .progress = &progress};
    int result = copy_into_empty(&copy, NULL);
    /* With nodes for them, every mount knows which files to link anew. */
    if (result == 0 && copy.linked &&
        (result = tree_load(base->stash, ".", ".", &start->trees[index])) == 0)
        keep_links(start->trees[index]);
    return result < 0 ? fail_context(result, "copy %s", path) : 0;
}

int family_create(struct family *family, int member, const struct origin *origin,
                  struct file_state *start)
{
    auto_fd int families = open_families();
    TRY(families);
    random_hex(family->id, ID_LENGTH);
    TRY(family->dir = make_dir(families, family->id));
    TRY(write_file(family->dir, MEMBERSHIP, family->id));
    TRY(family_join(family, member));
    TRY(add_root(family));
    TRY(add_home(family, origin->home, origin->workspace));
    if (*origin->repository)
        TRY(add_snapshot(family, origin->root, origin->repository, start));
    TRY(add_snapshot(family, origin->root, origin->workspace, start));
    family->workspace = family->bases[family->count - 1].path;
    for (size_t i = 0; i < family->count; i++)
        start->layers[i] = layer_new(NULL, NULL, i, start->trees[i]);
    return skeleton_build(family, origin, &start->trees[0]);
}
