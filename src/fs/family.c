#include "fs/family.h"

#include <mntent.h>
#include <sys/mount.h>

#include "base/home.h"
#include "base/host.h"
#include "base/io.h"
#include "base/view.h"
#include "fs/image.h"
#include "fs/mask.h"
#include "fs/overlay.h"
#include "fs/skeleton.h"
#include "fs/snapshot.h"
#include "store/packs.h"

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
    return make_dir(store, HOME_FAMILIES);
}

int family_join(int other_member, int member)
{
    if (linkat(other_member, SANDBOX_FAMILY, member, SANDBOX_FAMILY, 0) < 0)
        return fail_errno("record the sandbox's base");
    return packs_inherit(other_member, member);
}

int family_leave(int member)
{
    auto_fd int fd = open_at(member, SANDBOX_FAMILY, O_RDONLY);
    if (fd == -ENOENT)
        return 0;
    auto_vec buffer id = {0};
    auto_fd int families = open_families();
    TRY(fd);
    TRY(families);
    TRY(read_whole(fd, &id));
    if (strspn(id.at, "0123456789abcdef") != ID_LENGTH || id.count != ID_LENGTH)
        return 0;
    depot.member = member;
    stash_keep_holds(&(string_list){0});
    /* The last member keeps its link until the family is gone, so that a crash leaves no orphan. */
    struct stat status;
    if (fstat(fd, &status) == 0 && status.st_nlink > 1)
        TRY(remove_tree(member, SANDBOX_FAMILY));
    else
        status.st_nlink = 0;
    if (!status.st_nlink || (fstat(fd, &status) == 0 && !status.st_nlink)) {
        TRY(remove_tree(families, id.at));
        return image_sweep(), 0;
    }
    auto_fd int family = open_dir(families, id.at);
    stash_sweep(family);
    return 0;
}

int family_add_base(struct family *family, const char *path, int dir, bool is_hosts)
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

bool family_shares_system(const struct family *family)
{
    return !host.privileged && !family->view.image.count;
}

/* Walks read the image through a mount of their own. */
static int add_image(struct family *family)
{
    string_list layers = {0};
    int result = image_hold_layers(&family->view.image, family->dir, &layers);
    if (result == 0)
        result = family_add_base(family, "/", overlay_read_only(&layers), false);
    family->bases[0].fixed_layers = layers;
    family->bases[0].is_image = true;
    return result;
}

static int add_root(struct family *family)
{
    if (family->view.image.count)
        return add_image(family);
    if (host.privileged)
        return family_add_base(family, "/", open_bare("/"), true);
    return family_add_base(family, "/", make_dir(family->dir, "root"), false);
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
        bool covered = path_below(path, workspace) || path_below(path, host.store) ||
                       path_below_any(path, &family->shared);
        if (rest && *rest && !covered)
            vec_push(&family->shared, copy_string(path));
    }
    endmntent(mounts);
    return 0;
}

static int add_home(struct family *family, const char *home, const char *workspace)
{
    if (family->view.image.count || *home != '/' || !home[1] || path_below(home, workspace))
        return 0;
    if (host.privileged)
        TRY(share_mounts_below(family, home, workspace));
    if (!needs_volume(home))
        return 0;
    int dir = open_bare(home);
    if (dir != -EINVAL)
        return family_add_base(family, home, dir, true);
    vec_push(&family->shared, copy_string(home));
    return 0;
}

int family_begin(struct family *family, int member, const char *home, const char *workspace)
{
    auto_fd int families = open_families();
    TRY(families);
    random_hex(family->id, ID_LENGTH);
    family->home = copy_string(home);
    TRY(write_file(member, SANDBOX_FAMILY, family->id));
    TRY(family->dir = make_dir(families, family->id));
    TRY(packs_open(family->dir, member));
    TRY(add_root(family));
    return add_home(family, home, workspace);
}

int family_create(struct family *family, int member, const struct origin *origin,
                  struct file_state *start)
{
    TRY(family_begin(family, member, origin->home, origin->workspace));
    if (*origin->repository)
        TRY(snapshot_take(family, origin->root, origin->repository, start));
    TRY(snapshot_take(family, origin->root, origin->workspace, start));
    TRY(mask_family(family));
    return skeleton_build(family, origin, &start->trees[0]);
}

static int open_base(struct family *family, const char *path, bool is_snapshot)
{
    size_t index = family->count;
    if (index == 0)
        return add_root(family);
    if (!is_snapshot)
        return family_add_base(family, path, open_bare(path), true);
    family->bases[index] = (struct base){.path = copy_string(path), .is_snapshot = true};
    family->workspace = family->bases[family->count++].path;
    return stash_open(SHORT_TEXT("base-%zu", index), &family->bases[index].stash);
}

static int open_family(struct family *family, bool privileged)
{
    if (privileged != host.privileged)
        return fail(-EPERM, "it was made %s", privileged ? "by root" : "rootless");
    auto_fd int families = open_families();
    TRY(families);
    TRY(family->dir = open_dir(families, family->id));
    return packs_open(family->dir, depot.member);
}

void codec_family(struct codec *codec, struct family *family)
{
    bool privileged = host.privileged;
    codec_bool(codec, &privileged);
    codec_text(codec, family->id);
    codec_string(codec, &family->home);
    codec_strings(codec, &family->shared);
    size_t count = codec_count(codec, family->count);
    if (codec->reading && codec_require(codec, count <= VOLUME_MAX && family->home))
        codec_try(codec, open_family(family, privileged));
    for (size_t i = 0; i < count && !codec->error; i++) {
        struct base base = family->bases[i];
        codec_string(codec, &base.path);

        codec_bool(codec, &base.is_snapshot);
        if (codec->reading && codec_require(codec, base.path))
            codec_try(codec, open_base(family, base.path, base.is_snapshot));
        if (codec->reading)
            free(base.path);
    }
    codec_require(codec, family->workspace);
}
