/* Makes an image of a checkpoint's files: the sandbox's own image, with one more layer.
 *
 * The layer has what changed since the sandbox was made, so it lacks what deltabox put there, such
 * as /dev and /etc/hosts. A workspace that came from the host is in it whole. It is written as a
 * tar and imported, and so is named, shared and checked like any other. */
#include "base/fields.h"
#include "base/io.h"
#include "engine/ops/ops.h"
#include "fs/oci/image.h"
#include "fs/oci/layers.h"
#include "fs/oci/tar_writer.h"
#include "fs/tree/content.h"
#include "fs/tree/walk.h"

struct committer {
    struct walk walk;
    struct tar_writer *writer;
    const struct volume_set *volumes;
    size_t volume;
};

/* What other volumes and the kernel show, and where deltabox mounts its own files. */
static bool is_left_out(const struct committer *committer, const char *path)
{
    const char *rest;
    return volume_of(committer->volumes, path, &rest) != committer->volume ||
           (!committer->volume &&
            (path_below(path, "/dev") || path_below(path, "/proc") || path_below(path, "/sys") ||
             strncmp(path, KEPT_INSIDE, strlen(KEPT_INSIDE)) == 0));
}

static bool is_unchanged(const struct pair *pair)
{
    return S_ISREG(pair->to->mode) && !pair->to->link_group &&
           node_same_attributes(pair->from, pair->to) && content_same(pair->from, pair->to);
}

static int put_change(struct walk *walk, struct pair *pair)
{
    const struct committer *committer = (struct committer *)walk;
    const char *top = committer->volume ? committer->volumes->bases[committer->volume].path : "";
    auto_free char *path = format_string("%s%s", top, pair->path);
    if ((*path && is_left_out(committer, path)) || is_unchanged(pair))
        return 0;
    if (!pair->to->mode || S_ISSOCK(pair->to->mode))
        return pair->from->mode ? tar_put_whiteout(committer->writer, path) : 0;
    TRY(tar_put(committer->writer, path, pair->to));
    if (!pair->parent && !pair->from->mode)
        TRY(tar_put_opaque(committer->writer, path));
    return node_is_dir(pair->to) ? walk_children(walk, pair) : 0;
}

static int put_volume(const struct sandbox *sandbox, const struct file_state *files, size_t volume,
                      struct tar_writer *writer)
{
    const struct volume_set *volumes = &sandbox->volumes;
    const struct base *base = &volumes->bases[volume];
    auto_node struct node *nothing = node_new(".", 0);
    struct committer committer = {{base->blob_dir, .visit = put_change}, writer, volumes, volume};
    const struct node *from =
        !volume ? sandbox->commits.base.trees[0]
        : *volumes->view.image_workspace || strcmp(base->path, EMPTY_WORKSPACE) == 0 ? NULL
                                                                                     : nothing;
    return walk_trees(&committer.walk, from, files->trees[volume]);
}

static int commit_by_scratch(const struct sandbox *sandbox, const struct file_state *files,
                             const char *name)
{
    auto_blob_dir struct blob_dir *scratch = NULL;
    TRY(layers_make_scratch(&scratch));
    auto_fd int fd = open_at(scratch->dir, "layer", O_RDWR | O_CREAT);
    TRY(fd);
    scoped(tar_writer_free) struct tar_writer writer;
    TRY(tar_writer_start(&writer, fd));
    for (size_t i = 0; i < sandbox->volumes.count; i++)
        TRY(put_volume(sandbox, files, i, &writer));
    TRY(tar_writer_finish(&writer));
    return image_import_layer(json_object_get(sandbox->confinement.policy, "from"), fd, name);
}

int sandbox_commit_image(const struct sandbox *sandbox, const struct checkpoint *checkpoint,
                         const char *name)
{
    int result = commit_by_scratch(sandbox, &checkpoint->files, name);
    CLEAN_UP(image_sweep());
    return result;
}
