#include "fs/volume/volume_set.h"

#include <sys/mount.h>

#include "base/home.h"
#include "base/host.h"
#include "base/io.h"
#include "base/view.h"
#include "fs/mount/overlay.h"
#include "fs/oci/layers.h"
#include "fs/volume/kept_bases.h"
#include "store/store.h"

static size_t find_among(const struct volume_set *volumes, size_t count, const char *path,
                         const char **rest)
{
    size_t i = count - 1;
    while (!(*rest = path_below(path, volumes->bases[i].path)) && i > 0)
        i--;
    *rest = *rest ? *rest : path;
    return i;
}

size_t volume_of(const struct volume_set *volumes, const char *path, const char **rest)
{
    return find_among(volumes, volumes->count, path, rest);
}

size_t mount_of(const struct volume_set *volumes, const char *path, const char **rest)
{
    return find_among(volumes, volumes->mounted, path, rest);
}

bool volumes_have_snapshot_of(const struct volume_set *volumes, const char *path)
{
    return volumes->bases[volume_of(volumes, path, &path)].is_snapshot;
}

bool volumes_lead_to_nested(const struct volume_set *volumes, const char *path)
{
    for (size_t i = volumes->mounted; i < volumes->count; i++)
        if (path_below(volumes->bases[i].path, path))
            return true;
    return false;
}

int workspace_check(const char *workspace)
{
    static const char *const reserved[] = {"/proc", "/sys", "/dev/pts"};
    auto_free char *closed = format_string("%s/", workspace);
    bool taken = *workspace != '/' || strcmp(workspace, "/dev") == 0 || strstr(closed, "//") ||
                 strstr(closed, "/./") || strstr(closed, "/../");
    for (size_t i = 0; i < COUNT(reserved); i++)
        taken |= path_below(workspace, reserved[i]) != NULL;
    if (taken || path_below(workspace, host.store))
        return fail(-EINVAL, "%s cannot be a workspace; choose a project's directory", workspace);
    return 0;
}

static int open_volume_sets(void)
{
    return host_open_in_store(HOME_VOLUME_SETS, make_dir);
}

int volumes_join(struct volume_set *volumes, int other_sandbox, int sandbox_dir)
{
    if (linkat(other_sandbox, SANDBOX_VOLUMES, sandbox_dir, SANDBOX_VOLUMES, 0) < 0)
        return fail_errno("record the sandbox's base");
    return store_become_fork(volumes->store, other_sandbox, sandbox_dir);
}

int volumes_leave(int sandbox_dir)
{
    auto_fd int fd = open_at(sandbox_dir, SANDBOX_VOLUMES, O_RDONLY);
    if (fd == -ENOENT)
        return 0;
    auto_vec buffer id = {0};
    auto_fd int volume_sets = open_volume_sets();
    TRY(fd);
    TRY(volume_sets);
    TRY(read_whole(fd, &id));
    if (strspn(id.at, "0123456789abcdef") != ID_LENGTH || id.count != ID_LENGTH)
        return 0;
    blob_dir_keep_holds(sandbox_dir, &(string_list){0});
    /* The last sandbox keeps its link until the volume set is gone, so that a crash leaves no
     * orphan. */
    struct stat status;
    if (fstat(fd, &status) == 0 && status.st_nlink > 1)
        TRY(remove_tree(sandbox_dir, SANDBOX_VOLUMES));
    else
        status.st_nlink = 0;
    if (!status.st_nlink || (fstat(fd, &status) == 0 && !status.st_nlink)) {
        TRY(remove_tree(volume_sets, id.at));
        kept_bases_sweep(false);
        return image_sweep(), 0;
    }
    auto_fd int volumes = open_dir(volume_sets, id.at);
    blob_dir_sweep(volumes);
    return 0;
}

int volumes_add_base(struct volume_set *volumes, const char *path, int dir, bool is_hosts)
{
    TRY(dir);
    volumes->bases[volumes->count++] =
        (struct base){.path = copy_string(path),
                      .blob_dir = blob_dir_adopt(volumes->store, dir),
                      .is_hosts = is_hosts,
                      .has_store = is_hosts && path_below(host.store, path)};
    volumes->mounted = volumes->count;
    return 0;
}

void volumes_add_snapshot(struct volume_set *volumes, const char *path, struct blob_dir *blob_dir)
{
    struct base *home = &volumes->bases[HOME_VOLUME], *base = &volumes->bases[volumes->count++];
    *base = (struct base){.path = copy_string(path), .blob_dir = blob_dir, .is_snapshot = true};
    volumes->workspace = base->path;
    if (!volumes->nests) {
        volumes->mounted = volumes->count;
        return;
    }
    auto_fd int layer = blob_dir->dir;
    const char *within = path_below(base->path, home->path);
    blob_dir->dir = open_in_root(layer, within, O_DIRECTORY);
    vec_push(&home->fixed_layers, copy_string(ENTRY_PATH(volumes->dir, blob_dir->name)));
    home->parts.nested[home->parts.nested_count].path = within;
    home->parts.nested[home->parts.nested_count++].blob_dir = blob_dir;
}

/* The directory alone, without the mounts below it. A user namespace may not uncover those. */
static int open_bare(const char *path)
{
    int fd = open_tree(AT_FDCWD, path, OPEN_TREE_CLONE | OPEN_TREE_CLOEXEC);
    return fd < 0 ? fail_errno("use %s as a base", path) : fd;
}

bool volumes_share_system(const struct volume_set *volumes)
{
    return !host.privileged && !volumes->view.image.count;
}

/* Walks read the image through a mount of their own. */
static int add_image(struct volume_set *volumes)
{
    string_list layers = {0};
    int result = image_hold_layers(&volumes->view.image, volumes->dir, &layers);
    if (result == 0)
        result = volumes_add_base(volumes, "/", overlay_read_only(&layers), false);
    volumes->bases[0].fixed_layers = layers;
    volumes->bases[0].is_image = true;
    return result;
}

static int add_root(struct volume_set *volumes)
{
    if (volumes->view.image.count)
        return add_image(volumes);
    if (host.privileged)
        return volumes_add_base(volumes, "/", open_bare("/"), true);
    return volumes_add_base(volumes, "/", make_dir(volumes->dir, "root"), false);
}

static bool needs_volume(const struct volume_set *volumes, const char *home)
{
    struct stat status, root;
    if (stat(home, &status) < 0 || stat("/", &root) < 0)
        return false;
    /* Rootless, the host's directories are read-only, and only the user's own can be copied up. */
    auto_fd int bare = !host.privileged && volumes->view.is_flat ? open_bare(home) : -1;
    if (!host.privileged)
        return status.st_uid == 0 && bare != -EINVAL;
    return !volumes->view.is_flat || status.st_dev != root.st_dev || view_lacks(home);
}

static int open_home(struct volume_set *volumes, const char *home)
{
    return volumes_add_base(
        volumes, home, volumes->view.has_home_rules ? open_dir(AT_FDCWD, home) : open_bare(home),
        true);
}

static void choose_nesting(struct volume_set *volumes, const char *repository,
                           const char *workspace)
{
    const char *home = volumes->count > HOME_VOLUME ? volumes->bases[HOME_VOLUME].path : NULL;
    volumes->nests =
        !volumes->view.is_flat && home && path_below(workspace, home) &&
        (!*repository || (path_below(repository, home) && !path_below(home, repository) &&
                          !path_below(workspace, repository)));
}

int volumes_begin(struct volume_set *volumes, int sandbox_dir, const char *home,
                  const char *repository, const char *workspace)
{
    auto_fd int volume_sets = open_volume_sets();
    TRY(volume_sets);
    random_hex(volumes->id, ID_LENGTH);
    volumes->home = copy_string(home);
    TRY(write_file(sandbox_dir, SANDBOX_VOLUMES, volumes->id));
    TRY(volumes->dir = make_dir(volume_sets, volumes->id));
    TRY(store_open(volumes->store, volumes->dir));
    TRY(add_root(volumes));
    if (!volumes->view.image.count && *home == '/' && home[1] && !path_below(home, workspace) &&
        needs_volume(volumes, home))
        TRY(open_home(volumes, home));
    choose_nesting(volumes, repository, workspace);
    return 0;
}

struct stored_base {
    char *path;
    bool is_snapshot;
};

static int open_bases(struct volume_set *volumes, const struct stored_base *bases, size_t count)
{
    TRY(add_root(volumes));
    for (size_t i = 1; i < count; i++) {
        struct blob_dir *blob_dir = NULL;
        if (!bases[i].is_snapshot) {
            TRY(open_home(volumes, bases[i].path));
            choose_nesting(volumes, i + 2 < count ? bases[i + 1].path : "", bases[count - 1].path);
            continue;
        }
        TRY(blob_dir_open(volumes->store, SHORT_TEXT(SNAPSHOT_NAME, i), &blob_dir));
        volumes_add_snapshot(volumes, bases[i].path, blob_dir);
        TRY(blob_dir->dir);
    }
    return 0;
}

static int open_volumes(struct volume_set *volumes, bool privileged)
{
    if (privileged != host.privileged)
        return fail(-EPERM, "it was made %s", privileged ? "by root" : "rootless");
    auto_fd int volume_sets = open_volume_sets();
    TRY(volume_sets);
    TRY(volumes->dir = open_dir(volume_sets, volumes->id));
    return store_open(volumes->store, volumes->dir);
}

void codec_volumes(struct codec *codec, struct volume_set *volumes)
{
    bool privileged = host.privileged;
    codec_bool(codec, &privileged);
    codec_text(codec, volumes->id);
    codec_string(codec, &volumes->home);
    codec_strings(codec, &volumes->shared);
    size_t count = codec_count(codec, volumes->count);
    if (codec->reading && codec_require(codec, count <= VOLUME_MAX && volumes->home))
        codec_try(codec, open_volumes(volumes, privileged));
    struct stored_base bases[VOLUME_MAX] = {0};
    for (size_t i = 0; i < count && !codec->error; i++) {
        bases[i] = (struct stored_base){volumes->bases[i].path, volumes->bases[i].is_snapshot};
        codec_string(codec, &bases[i].path);
        codec_bool(codec, &bases[i].is_snapshot);
        codec_require(codec, bases[i].path);
    }
    if (codec->reading && !codec->error)
        codec_try(codec, open_bases(volumes, bases, count));
    for (size_t i = 0; codec->reading && i < VOLUME_MAX; i++)
        free(bases[i].path);
    codec_require(codec, volumes->workspace);
}
