#include "fs/oci/layers.h"

#include <stdio.h>

#include "base/home.h"
#include "base/host.h"

int layers_open(void)
{
    return host_open_in_store(HOME_IMAGES, make_dir);
}

int layers_make_scratch(struct blob_dir **scratch)
{
    auto_fd int images = layers_open();
    TRY(images);
    return blob_dir_create_scratch(images, scratch);
}

int layer_publish(int images, const struct blob_dir *draft, const char *name)
{
    if (syncfs(draft->dir) < 0 || mknodat(draft->dir, HOLD_MARK, 0600, 0) < 0 ||
        (renameat(images, draft->name, images, name) < 0 && errno != ENOTEMPTY))
        return fail_errno("keep a layer");
    return 0;
}

int layer_link_mark(int images, const char *layer, int holder)
{
    if (strchr(layer, '/') || (linkat(images, SHORT_TEXT("%s/" HOLD_MARK, layer), holder,
                                      SHORT_TEXT("image.%s", layer), 0) < 0 &&
                               errno != EEXIST))
        return fail(-ENOENT, "a layer of its image is gone");
    return 0;
}

int image_hold_layers(const string_list *layers, int holder, string_list *paths)
{
    auto_fd int images = layers_open();
    TRY(images);
    vec_each(layer, layers) {
        TRY(layer_link_mark(images, *layer, holder));
        /* An overlay takes no directory twice, and the upper of two equal layers hides the lower.
         */
        if (!string_list_has(&(string_list){layers->at, (size_t)(layer - layers->at), 0}, *layer))
            vec_push(paths,
                     format_string("%s/" HOME_IMAGES "/%s/" LAYER_CONTENT, host.store, *layer));
    }
    vec_push(paths, format_string("%s/" HOME_IMAGES "/" LAYER_EMPTY, host.store));
    return 0;
}

void image_sweep(void)
{
    auto_free char *path = format_string("%s/" HOME_IMAGES, host.store);
    auto_fd int images = open_dir(AT_FDCWD, path);
    /* A draft holds layers, and a layer holds the copies of workspaces. */
    while (blob_dir_sweep(images))
        ;
}
