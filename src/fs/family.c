#include "fs/family.h"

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

static size_t find_among(const struct family *family, size_t count, const char *path,
                         const char **rest)
{
    size_t i = count - 1;
    while (!(*rest = path_below(path, family->bases[i].path)) && i > 0)
        i--;
    *rest = *rest ? *rest : path;
    return i;
}

size_t family_volume_of(const struct family *family, const char *path, const char **rest)
{
    return find_among(family, family->count, path, rest);
}

size_t family_mount_of(const struct family *family, const char *path, const char **rest)
{
    return find_among(family, family->mounted, path, rest);
}

bool family_has_snapshot_of(const struct family *family, const char *path)
{
    return family->bases[family_volume_of(family, path, &path)].is_snapshot;
}

bool family_leads_to_nested(const struct family *family, const char *path)
{
    for (size_t i = family->mounted; i < family->count; i++)
        if (path_below(family->bases[i].path, path))
            return true;
    return false;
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
    family->mounted = family->count;
    return 0;
}

void family_add_snapshot(struct family *family, const char *path, struct stash *stash)
{
    struct base *home = &family->bases[HOME_VOLUME], *base = &family->bases[family->count++];
    *base = (struct base){.path = copy_string(path), .stash = stash, .is_snapshot = true};
    family->workspace = base->path;
    if (!family->nests) {
        family->mounted = family->count;
        return;
    }
    auto_fd int layer = stash->dir;
    const char *within = path_below(base->path, home->path);
    stash->dir = open_in_root(layer, within, O_DIRECTORY);
    vec_push(&home->fixed_layers, copy_string(ENTRY_PATH(family->dir, stash->name)));
    home->parts.nested[home->parts.nested_count].path = within;
    home->parts.nested[home->parts.nested_count++].stash = stash;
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

static bool needs_volume(const struct family *family, const char *home)
{
    struct stat status, root;
    if (stat(home, &status) < 0 || stat("/", &root) < 0)
        return false;
    /* Rootless, the host's directories are read-only, and only the user's own can be copied up. */
    auto_fd int bare = !host.privileged && family->view.is_flat ? open_bare(home) : -1;
    if (!host.privileged)
        return status.st_uid == 0 && bare != -EINVAL;
    return !family->view.is_flat || status.st_dev != root.st_dev || view_lacks(home);
}

static int open_home(struct family *family, const char *home)
{
    return family_add_base(family, home,
                           family->view.has_home_rules ? open_dir(AT_FDCWD, home) : open_bare(home),
                           true);
}

static void choose_nesting(struct family *family, const char *repository, const char *workspace)
{
    const char *home = family->count > HOME_VOLUME ? family->bases[HOME_VOLUME].path : NULL;
    family->nests =
        !family->view.is_flat && home && path_below(workspace, home) &&
        (!*repository || (path_below(repository, home) && !path_below(home, repository) &&
                          !path_below(workspace, repository)));
}

int family_begin(struct family *family, int member, const char *home, const char *repository,
                 const char *workspace)
{
    auto_fd int families = open_families();
    TRY(families);
    random_hex(family->id, ID_LENGTH);
    family->home = copy_string(home);
    TRY(write_file(member, SANDBOX_FAMILY, family->id));
    TRY(family->dir = make_dir(families, family->id));
    TRY(packs_open(family->dir, member));
    TRY(add_root(family));
    if (!family->view.image.count && *home == '/' && home[1] && !path_below(home, workspace) &&
        needs_volume(family, home))
        TRY(open_home(family, home));
    choose_nesting(family, repository, workspace);
    return 0;
}

int family_create(struct family *family, int member, const struct origin *origin,
                  struct file_state *start)
{
    TRY(family_begin(family, member, origin->home, origin->repository, origin->workspace));
    if (*origin->repository)
        TRY(snapshot_take(family, origin->root, origin->repository, start));
    TRY(snapshot_take(family, origin->root, origin->workspace, start));
    TRY(mask_family(family));
    return skeleton_build(family, origin, &start->trees[0]);
}

struct stored_base {
    char *path;
    bool is_snapshot;
};

static int open_bases(struct family *family, const struct stored_base *bases, size_t count)
{
    TRY(add_root(family));
    for (size_t i = 1; i < count; i++) {
        struct stash *stash = NULL;
        if (!bases[i].is_snapshot) {
            TRY(open_home(family, bases[i].path));
            choose_nesting(family, i + 2 < count ? bases[i + 1].path : "", bases[count - 1].path);
            continue;
        }
        TRY(stash_open(SHORT_TEXT("base-%zu", i), &stash));
        family_add_snapshot(family, bases[i].path, stash);
        TRY(stash->dir);
    }
    return 0;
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
    struct stored_base bases[VOLUME_MAX] = {0};
    for (size_t i = 0; i < count && !codec->error; i++) {
        bases[i] = (struct stored_base){family->bases[i].path, family->bases[i].is_snapshot};
        codec_string(codec, &bases[i].path);
        codec_bool(codec, &bases[i].is_snapshot);
        codec_require(codec, bases[i].path);
    }
    if (codec->reading && !codec->error)
        codec_try(codec, open_bases(family, bases, count));
    for (size_t i = 0; codec->reading && i < VOLUME_MAX; i++)
        free(bases[i].path);
    codec_require(codec, family->workspace);
}
