#include "fs/overlay.h"

#include <sys/mount.h>

#include "base/fault.h"
#include "base/host.h"
#include "base/io.h"

static int set(int context, const char *key, const char *value)
{
    if (fsconfig(context, value ? FSCONFIG_SET_STRING : FSCONFIG_SET_FLAG, key, value, 0) < 0)
        return fail_errno("set overlayfs option %s (Linux 6.8 or newer is needed)", key);
    return 0;
}

static int begin(void)
{
    auto_fd int context = fsopen("overlay", FSOPEN_CLOEXEC);
    if (context < 0)
        return fail_errno("this kernel offers no overlayfs");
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
    int fd = fsmount(context, FSMOUNT_CLOEXEC, MOUNT_ATTR_NODEV | MOUNT_ATTR_NOSUID);
    return fd < 0 ? fail_errno("mount an overlay") : fd;
}

static int attach(int mount, int scratch, const char *name)
{
    auto_fd int point = make_dir(scratch, name);
    TRY(point);
    if (move_mount(mount, "", point, "", MOVE_MOUNT_F_EMPTY_PATH | MOVE_MOUNT_T_EMPTY_PATH) < 0)
        return fail_errno("attach a base");
    return 0;
}

/* Overlayfs refuses a layer that lies below another, but not one below an overlay of it. The
 * wrapper needs a second layer, which is empty, and before Linux 6.15 it must be attached. */
static int wrap(const struct overlay *overlay)
{
    auto_fd int empty_context = fsopen("tmpfs", FSOPEN_CLOEXEC);
    if (empty_context < 0)
        return fail_errno("this kernel offers no tmpfs");
    auto_fd int empty = finish(empty_context);
    TRY(empty);
    TRY(attach(empty, overlay->scratch, "wrapper"));
    auto_fd int context = begin();
    TRY(context);
    TRY(set(context, "lowerdir+", overlay->base->path));
    TRY(set(context, "lowerdir+", FD_PATH(empty)));
    auto_fd int wrapper = finish(context);
    TRY(wrapper);
    TRY(attach(wrapper, overlay->scratch, "wrapper"));
    return take_fd(&wrapper);
}

static int mount_over(const struct overlay *overlay, const char *base)
{
    auto_fd int context = begin();
    TRY(context);
    for (const struct layer *layer = overlay->layer; layer->below; layer = layer->below)
        TRY(set(context, "lowerdir+", ENTRY_PATH(layer->stash->dir, volume_name(layer->volume))));
    vec_each(path, &overlay->base->fixed_layers)
        TRY(set(context, "lowerdir+", *path));
    if (!overlay->base->is_image)
        TRY(set(context, "lowerdir+", base));
    TRY(set(context, "upperdir", FD_PATH(overlay->upper)));
    TRY(set(context, "workdir", FD_PATH(overlay->work)));
    TRY(set(context, "xino", "auto"));
    TRY(set(context, "volatile", NULL));
    int mount = finish(context);
    /* Overlayfs makes these with mode 0, which would keep their owner from deleting the store. */
    static const char *const made[] = {"work", "work/incompat", "work/incompat/volatile"};
    for (size_t i = 0; i < COUNT(made); i++)
        fchmodat(overlay->work, made[i], 0700, 0);
    return mount;
}

int overlay_read_only(const string_list *layers)
{
    auto_fd int context = begin();
    TRY(context);
    vec_each(path, layers)
        TRY(set(context, "lowerdir+", *path));
    return finish(context);
}

int overlay_mount(const struct overlay *overlay)
{
    const struct base *base = overlay->base;
    if (!base->has_store)
        return mount_over(overlay, base->is_hosts ? base->path : FD_PATH(base->stash->dir));
    int wrapper = *overlay->wrapper = wrap(overlay);
    int mount = wrapper < 0 ? wrapper : mount_over(overlay, FD_PATH(wrapper));
    fault_point("amid-mount");
    overlay_clear_scratch(overlay->scratch);
    return mount;
}

void overlay_clear_scratch(int scratch)
{
    while (umount2(ENTRY_PATH(scratch, "wrapper"), MNT_DETACH) == 0)
        ;
}
