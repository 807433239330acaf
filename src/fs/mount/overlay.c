#include "fs/mount/overlay.h"

#include <sys/mount.h>

#include "base/fault.h"
#include "base/host.h"
#include "base/io.h"
#include "base/system.h"
#include "jail/mounts.h"

#define PIECE_SCRATCH "piece"

static int set(int context, const char *key, const char *value)
{
    if (fsconfig(context, value ? FSCONFIG_SET_STRING : FSCONFIG_SET_FLAG, key, value, 0) < 0)
        return fail_errno("set overlayfs option %s (Linux 6.8 or newer is needed)", key);
    return 0;
}

static int open_context(void)
{
    int context = fsopen("overlay", FSOPEN_CLOEXEC);
    if (context < 0)
        return fail_errno("this system offers no overlayfs (as root, try `modprobe overlay`)");
    return context;
}

int overlay_probe(void)
{
    auto_fd int context = open_context();
    return context < 0 ? system_blame_feature(context) : 0;
}

static int begin(void)
{
    auto_fd int context = open_context();
    TRY(context);
    TRY(host.privileged ? set(context, "redirect_dir", "on") : set(context, "userxattr", NULL));
    TRY(set(context, "index", "off"));
    TRY(set(context, "metacopy", "off"));
    return take_fd(&context);
}

static int finish(int context)
{
    if (fsconfig(context, FSCONFIG_CMD_CREATE, NULL, NULL, 0) < 0)
        return fail_errno("mount an overlay (the store must be on a filesystem such as ext4, XFS, "
                          "btrfs or tmpfs; set DELTABOX_HOME)");
    int fd = fsmount(context, FSMOUNT_CLOEXEC,
                     MOUNT_ATTR_NODEV | (host.allows_setuid ? 0 : MOUNT_ATTR_NOSUID));
    return fd < 0 ? fail_errno("mount an overlay") : fd;
}

static int attach(int mount, int scratch, const char *name)
{
    auto_fd int point = make_dir(scratch, name);
    TRY(point);
    if (mount_move(mount, point, "") < 0)
        return fail_errno("attach a base");
    return 0;
}

/* An empty tmpfs. Before Linux 6.15 a layer must be attached. */
static int make_scratch_layer(const struct overlay *overlay)
{
    auto_fd int context = fsopen("tmpfs", FSOPEN_CLOEXEC);
    if (context < 0)
        return fail_errno("this kernel offers no tmpfs");
    auto_fd int layer = finish(context);
    TRY(layer);
    TRY(attach(layer, overlay->scratch, "wrapper"));
    return take_fd(&layer);
}

/* Overlayfs refuses a layer that lies below another, but not one below an overlay of it. */
static int wrap(const struct overlay *overlay, const char *top, const char *bottom)
{
    auto_fd int wrapper =
        overlay_read_only(&(string_list){(char *[]){(char *)top, (char *)bottom}, 2, 0});
    TRY(wrapper);
    TRY(attach(wrapper, overlay->scratch, "wrapper"));
    return take_fd(&wrapper);
}

/* With a `part`, only those layers count that have such a directory. */
static int add_layer(int context, const char *layer, const char *part)
{
    auto_fd int top = *part ? open_at(AT_FDCWD, layer, O_PATH) : -1;
    auto_fd int dir = *part ? open_in_root(top, part, O_PATH | O_DIRECTORY) : -1;
    return *part && dir < 0 ? 0 : set(context, "lowerdir+", *part ? FD_PATH(dir) : layer);
}

/* Mounts the volume, or one directory of it. `base` may be NULL. */
static int mount_over(const struct overlay *overlay, const char *part, const char *base)
{
    auto_fd int context = begin();
    TRY(context);
    for (const struct layer *layer = overlay->layer; layer->below; layer = layer->below)
        TRY(add_layer(context, ENTRY_PATH(layer->blob_dir->dir, volume_name(layer->volume)), part));
    vec_each(path, &overlay->base->fixed_layers)
        TRY(add_layer(context, *path, part));
    if (base)
        TRY(set(context, "lowerdir+", base));
    TRY(set(context, "upperdir", FD_PATH(overlay->upper)));
    TRY(set(context, "workdir", FD_PATH(overlay->work)));
    /* Unasked, it would give files another device than directories, since a wrapper has no file
     * handles. Workspaces lie on home's mount, and tools notice. */
    TRY(set(context, "xino", overlay->base->parts.front ? "on" : "auto"));
    TRY(set(context, "volatile", NULL));
    int mount = finish(context);
    /* Overlayfs makes these with mode 0, which would keep their owner from deleting the store. */
    static const char *const made[] = {"work", "work/incompat", "work/incompat/volatile"};
    for (size_t i = 0; i < COUNT(made); i++)
        fchmodat(overlay->work, made[i], 0700, 0);
    return mount;
}

static int mount_wrapped(const struct overlay *overlay, const char *part, const char *hosts)
{
    auto_fd int empty = make_scratch_layer(overlay);
    TRY(empty);
    int wrapper = wrap(overlay, hosts, FD_PATH(empty));
    TRY(wrapper);
    vec_push(&overlay->inner->plain, wrapper);
    return mount_over(overlay, part, FD_PATH(wrapper));
}

static int mount_with_grafts(const struct overlay *overlay)
{
    const struct base *base = overlay->base;
    struct grafts *grafts = &overlay->inner->grafts;
    TRY(fault_error("graft"));
    TRY(grafts->scratch = make_scratch_layer(overlay));
    TRY(grafts->mount = wrap(overlay, FD_PATH(grafts->scratch), base->path));
    auto_fd int shown = grafts_start(grafts, base->blob_dir->dir, &base->grafts);
    TRY(shown);
    return mount_over(overlay, "", FD_PATH(shown));
}

static bool shows_base_at(const struct node *tree, const char *path)
{
    auto_free char *parts = copy_string(path + 1);
    for (char *rest = parts, *part; tree && (part = strsep(&rest, "/"));)
        if ((tree = node_child(tree, part)) && (!node_is_dir(tree) || tree->opaque))
            return false;
    return true;
}

/* Its upper directory is the one that the frame has there, so the two share all layers. */
static int mount_piece(const struct overlay *whole, int frame, const char *path)
{
    struct stat status;
    auto_fd int hosts = open_in_root(whole->base->blob_dir->dir, path, O_PATH | O_DIRECTORY);
    auto_fd int point = open_in_root(frame, path, O_DIRECTORY);
    if (hosts < 0 || fstat(point, &status) < 0 || !shows_base_at(whole->layer->tree, path))
        return 0;
    if (futimens(point, (struct timespec[]){status.st_atim, status.st_mtim}) < 0)
        return fail_errno("copy up %s", path);
    struct overlay piece = *whole;
    auto_fd int scratch = piece.scratch = make_dir(whole->scratch, PIECE_SCRATCH);
    auto_fd int upper = piece.upper = open_in_root(whole->upper, path, O_PATH);
    auto_fd int work = piece.work =
        make_dir(whole->work, SHORT_TEXT("%zu", whole->inner->plain.count));
    auto_free char *real = format_string("%s%s", whole->base->path, path);
    int mount =
        (path_below(host.store, real) ? mount_wrapped : mount_over)(&piece, path, FD_PATH(hosts));
    overlay_clear_scratch(scratch);
    if (mount < 0)
        return fail_context(mount, "show %s", real);
    vec_push(&whole->inner->plain, mount);
    return mount_move(mount, point, "") < 0 ? fail_errno("mount %s", path) : 0;
}

/* Rootless, a home with a mount below it cannot be a layer, and one on an overlay has no room for
 * two more. Each directory that it shows then gets a mount of its own. */
static int mount_in_pieces(const struct overlay *overlay)
{
    auto_fd int empty = make_scratch_layer(overlay);
    TRY(empty);
    TRY(remove_tree(overlay->work, "work"));
    int frame = mount_over(overlay, "", FD_PATH(empty));
    TRY(frame);
    vec_push(&overlay->inner->plain, frame);
    TRY(attach(frame, overlay->scratch, "wrapper"));
    vec_each(path, &overlay->base->grafts)
        TRY(mount_piece(overlay, frame, *path));
    int whole =
        open_tree(frame, "", OPEN_TREE_CLONE | OPEN_TREE_CLOEXEC | AT_EMPTY_PATH | AT_RECURSIVE);
    return whole < 0 ? fail_errno("put home together") : whole;
}

static int mount_home(const struct overlay *overlay)
{
    int mount = mount_with_grafts(overlay);
    if (mount >= 0 || mount == -ENOSPC || mount == -EDQUOT)
        return mount;
    grafts_release(&overlay->inner->grafts);
    overlay_clear_scratch(overlay->scratch);
    return mount_in_pieces(overlay);
}

int overlay_read_only(const string_list *layers)
{
    auto_fd int context = begin();
    TRY(context);
    vec_each(path, layers)
        TRY(set(context, "lowerdir+", *path));
    /* The high bits of inode numbers are for the overlay above. */
    TRY(set(context, "xino", "off"));
    return finish(context);
}

int overlay_mount(const struct overlay *overlay)
{
    const struct base *base = overlay->base;
    if (!base->has_store && !base->parts.front)
        return mount_over(overlay, "",
                          base->is_image   ? NULL
                          : base->is_hosts ? base->path
                                           : FD_PATH(base->blob_dir->dir));
    int mount = base->parts.front ? mount_home(overlay) : mount_wrapped(overlay, "", base->path);
    fault_point("amid-mount");
    overlay_clear_scratch(overlay->scratch);
    return mount;
}

void inner_mounts_release(struct inner_mounts *inner)
{
    fd_list_close(&inner->plain);
    grafts_release(&inner->grafts);
}

void overlay_clear_scratch(int scratch)
{
    while (umount2(ENTRY_PATH(scratch, PIECE_SCRATCH "/wrapper"), MNT_DETACH) == 0)
        ;
    while (umount2(ENTRY_PATH(scratch, "wrapper"), MNT_DETACH) == 0)
        ;
}
