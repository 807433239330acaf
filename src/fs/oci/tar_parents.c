#include "fs/oci/tar_parents.h"

#include <sys/xattr.h>

#include "base/io.h"
#include "fs/copy/entry.h"
#include "fs/tree/paths.h"
#include "fs/volume/layer.h"

enum { LINKS_MAX = 40 };

#define OPAQUE_KEY SHORT_TEXT("%sopaque", overlay_xattr_prefix())

int tar_make_opaque(int dir)
{
    return fsetxattr(dir, OPAQUE_KEY, "y", 1, 0) < 0 ? fail_errno("mark it opaque") : 0;
}

bool tar_is_opaque(int dir)
{
    return fgetxattr(dir, OPAQUE_KEY, NULL, 0) > 0;
}

struct descent {
    struct tar_layer *layer;
    int dir;
    bool hides_lower;
    char *link; /* the target of the lower symlink at which it has stopped */
};

static void descent_free(struct descent *descent)
{
    close_fd(&descent->dir);
    free(descent->link);
}

static int load_lower(struct descent *descent, const char *path, struct node **node)
{
    descent->layer->has_asked_lower |= !descent->hides_lower;
    auto_fd int parent = descent->hides_lower || descent->layer->lower < 0
                             ? -1
                             : open_parent_in_root(descent->layer->lower, path, O_PATH);
    return parent < 0 ? 0 : node_load(parent, basename(path), node);
}

static int make_implied(struct descent *descent, const char *path, bool over_whiteout)
{
    const char *name = basename(path);
    auto_node struct node *lower = NULL;
    if (over_whiteout)
        unlinkat(descent->dir, name, 0);
    else
        TRY(load_lower(descent, path, &lower));
    if (lower && S_ISLNK(lower->mode))
        return descent->link = copy_string(lower->target), 0;
    auto_fd int dir = make_dir(descent->dir, name);
    TRY(dir);
    if (!node_is_dir(lower))
        return fchmod(dir, 0755), over_whiteout ? tar_make_opaque(dir) : 0;
    vec_push(&descent->layer->dirs, (struct dir_time){copy_string(path), lower->mtime});
    return entry_finish(descent->dir, NULL, lower);
}

static int descend(struct descent *descent, const char *path)
{
    struct stat status;
    bool exists = fstatat(descent->dir, basename(path), &status, AT_SYMLINK_NOFOLLOW) == 0;
    if (!exists || S_ISCHR(status.st_mode))
        TRY(make_implied(descent, path, exists));
    if (descent->link)
        return 0;
    auto_fd int above = descent->dir;
    TRY(descent->dir = open_dir(above, basename(path)));
    descent->hides_lower |= tar_is_opaque(descent->dir);
    return 0;
}

/* Gives -EAGAIN, and a new path, where it meets a symlink. */
static int try_parent(struct tar_layer *layer, char **path)
{
    scoped(descent_free) struct descent descent = {layer, .dir = open_dir(layer->dir, ".")};
    TRY(descent.dir);
    descent.hides_lower = tar_is_opaque(descent.dir);
    for (char *slash = *path; (slash = strchr(slash, '/')); slash++) {
        auto_free char *prefix = must(strndup(*path, (size_t)(slash - *path)));
        TRY(descend(&descent, prefix));
        if (!descent.link)
            continue;
        auto_free char *above = path_parent(prefix);
        auto_free char *onward = format_string("%s%s", descent.link, slash);
        auto_free char *resolved = path_resolve(above, onward);
        free(*path);
        *path = copy_string(resolved + 1);
        return -EAGAIN;
    }
    return take_fd(&descent.dir);
}

int tar_layer_open_parent(struct tar_layer *layer, char **path)
{
    int dir = open_parent_in_root(layer->dir, *path, O_RDONLY);
    for (int links = 0; dir < 0 && links < LINKS_MAX; links++)
        if ((dir = try_parent(layer, path)) != -EAGAIN)
            return dir;
    return dir >= 0 ? dir : fail(-ELOOP, "its path has too many symlinks");
}
