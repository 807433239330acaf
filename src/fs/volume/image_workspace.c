#include "fs/volume/image_workspace.h"

#include <sys/file.h>

#include "base/home.h"
#include "base/io.h"
#include "fs/copy/parallel.h"
#include "fs/oci/layers.h"
#include "store/hash.h"

#define HAS_LINKS "has-links"

int image_workspace_resolve(const struct volume_set *volumes, char path[PATH_MAX])
{
    const char *given = volumes->view.image_workspace;
    auto_fd int dir = open_following(volumes->bases[0].blob_dir->dir, given, O_PATH | O_DIRECTORY);
    if (dir == -ENOENT || dir == -ENOTDIR)
        return fail(dir, "its image has no directory %.200s", given);
    TRY(dir);
    /* The image's mount is attached nowhere, so a path in it starts at its top. */
    TRY(read_link(AT_FDCWD, FD_PATH(dir), path));
    return workspace_check(path);
}

/* Layers' names come of the store's secret, so no image can be made to have another's sum. */
static uint64_t sum_of(const string_list *layers, const char *path)
{
    uint64_t sum = checksum(path, strlen(path), 0);
    vec_each(layer, layers)
        sum = checksum(*layer, strlen(*layer), sum);
    return sum;
}

static int copy_out(const struct volume_set *volumes, const char *path, int into)
{
    int dir = open_in_root(volumes->bases[0].blob_dir->dir, path, O_DIRECTORY);
    TRY(dir);
    auto_blob_dir struct blob_dir *source = blob_dir_adopt(NULL, dir);
    auto_fd int content = make_dir(into, LAYER_CONTENT);
    TRY(content);
    struct copy copy = {.walk = {source},
                        .destination = content,
                        .progress = &(struct progress){.what = "Copying"}};
    TRY(parallel_copy(&copy, NULL, volumes->dir));
    return copy.linked ? write_file(into, HAS_LINKS, "") : 0;
}

/* Creates that come together wait for one copy. A sweep takes no lock on the content. */
static int provide_copy(const struct volume_set *volumes, const char *path, int images,
                        const char *name)
{
    auto_blob_dir struct blob_dir *draft = NULL;
    auto_fd int top = open_dir(images, volumes->view.image.at[0]);
    auto_fd int lock = open_dir(top, LAYER_CONTENT);
    TRY(lock);
    if (flock(lock, LOCK_EX) < 0)
        return fail_errno("wait for another copy");
    if (layer_link_mark(images, name, top) == 0)
        return 0;
    TRY(blob_dir_create_scratch(images, &draft));
    TRY(copy_out(volumes, path, draft->dir));
    TRY(layer_publish(images, draft, name));
    return layer_link_mark(images, name, top);
}

int image_workspace_link(const struct volume_set *volumes, const char *path)
{
    const char *name = LAYER_NAME(sum_of(&volumes->view.image, path));
    auto_fd int images = layers_open();
    TRY(images);
    TRY(provide_copy(volumes, path, images, name));
    TRY(layer_link_mark(images, name, volumes->dir));
    if (symlinkat(SHORT_TEXT("../../" HOME_IMAGES "/%s/" LAYER_CONTENT, name), volumes->dir,
                  SHORT_TEXT(SNAPSHOT_NAME, volumes->count)) < 0)
        return fail_errno("link to the copy");
    return faccessat(images, SHORT_TEXT("%s/" HAS_LINKS, name), F_OK, 0) == 0;
}
