#include "fs/image.h"

#include <sys/file.h>
#include <sys/stat.h>

#include "base/fields.h"
#include "base/home.h"
#include "base/host.h"
#include "base/io.h"
#include "fs/oci.h"
#include "fs/untar.h"
#include "store/digest.h"
#include "store/hash.h"
#include "store/stash.h"

#define RECORD "image-1.json"
#define CONTENT "0"
#define EMPTY "empty"
#define SEED "seed"
enum { LAYERS_MOST = 256, NAME_MOST = 200 };

static int open_images(void)
{
    auto_fd int store = open_dir(AT_FDCWD, host.store);
    TRY(store);
    return make_dir(store, HOME_IMAGES);
}

static int name_directory(const char *name, char directory[NAME_MAX])
{
    size_t length =
        strspn(name, "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_.-/:@");
    if (!length || name[length] || length > NAME_MOST)
        return fail(-EINVAL, "an image's name has up to %d letters, digits and _.-/:@", NAME_MOST);
    format_into(directory, NAME_MAX, "named-%s", name);
    for (char *slash = directory; (slash = strchr(slash, '/'));)
        *slash = '+';
    return 0;
}

static int hold_layer(int images, const char *layer, int holder)
{
    if (strchr(layer, '/') || (linkat(images, SHORT_TEXT("%s/" HOLD_MARK, layer), holder,
                                      SHORT_TEXT("image.%s", layer), 0) < 0 &&
                               errno != EEXIST))
        return fail(-ENOENT, "a layer of its image is gone");
    return 0;
}

int image_hold_layers(const string_list *layers, int holder, string_list *paths)
{
    auto_fd int images = open_images();
    TRY(images);
    vec_each(layer, layers) {
        TRY(hold_layer(images, *layer, holder));
        /* An overlay takes no directory twice, and the upper of two equal layers hides the lower.
         */
        if (!string_list_has(&(string_list){layers->at, (size_t)(layer - layers->at), 0}, *layer))
            vec_push(paths, format_string("%s/" HOME_IMAGES "/%s/" CONTENT, host.store, *layer));
    }
    vec_push(paths, format_string("%s/" HOME_IMAGES "/" EMPTY, host.store));
    return 0;
}

void image_sweep(void)
{
    auto_free char *path = format_string("%s/" HOME_IMAGES, host.store);
    auto_fd int images = open_dir(AT_FDCWD, path);
    stash_sweep(images);
}

struct import {
    int images, holder;
    uint64_t seed, fingerprint;
    json_t *layers;
};

/* The seed is the store's secret, so that no image can be made to stand in for another's layer. */
static int read_seed(struct import *import)
{
    char text[17];
    random_hex(text, 16);
    symlinkat(text, import->images, SEED);
    char seed[PATH_MAX];
    TRY(read_link(import->images, SEED, seed));
    import->seed = strtoull(seed, NULL, 16);
    return 0;
}

static int unpack(const struct import *import, int fd, struct stash **stash)
{
    TRY(stash_create(import->images, stash));
    auto_fd int dir = make_dir((*stash)->dir, CONTENT);
    TRY(dir);
    return untar_layer(fd, dir);
}

/* `unpacked` may have the file's content already. */
static int add_layer(struct import *import, int fd, struct stash **unpacked)
{
    uint64_t sum = import->seed;
    TRY(digest_file(fd, &sum));
    TRY(digest_file(fd, &import->fingerprint));
    const char *name = SHORT_TEXT("stash-%016lx", sum);
    json_array_insert_new(import->layers, 0, json_string(name));
    auto_fd int known = open_dir(import->images, name);
    if (known >= 0 && flock(known, LOCK_SH) == 0 &&
        hold_layer(import->images, name, import->holder) == 0)
        return 0;
    lseek(fd, 0, SEEK_SET);
    if (!*unpacked)
        TRY(unpack(import, fd, unpacked));
    if (syncfs((*unpacked)->dir) < 0 || mknodat((*unpacked)->dir, HOLD_MARK, 0600, 0) < 0 ||
        (renameat(import->images, (*unpacked)->name, import->images, name) < 0 &&
         errno != ENOTEMPTY))
        return fail_errno("keep a layer");
    return hold_layer(import->images, name, import->holder);
}

static int add_layers(struct import *import, int fd, json_t *record)
{
    struct stat status;
    auto_stash struct stash *outer = NULL;
    auto_strings string_list paths = {0};
    if (fstat(fd, &status) < 0 || !(S_ISDIR(status.st_mode) || S_ISREG(status.st_mode)))
        return fail(-EINVAL, "an image is a file or a directory");
    if (S_ISREG(status.st_mode))
        TRY(unpack(import, fd, &outer));
    auto_fd int dir = outer ? open_dir(outer->dir, CONTENT) : dup(fd);
    int is_listed = oci_read(dir, &paths, record);
    TRY(is_listed);
    if (!is_listed)
        return outer ? add_layer(import, fd, &outer)
                     : fail(-EINVAL, "that directory is no OCI layout");
    if (!paths.count || paths.count > LAYERS_MOST)
        return fail(-E2BIG, "an image has from 1 to %d layers", LAYERS_MOST);
    vec_each(path, &paths) {
        auto_stash struct stash *layer = NULL;
        auto_fd int blob = open_following(dir, *path, O_RDONLY | O_NONBLOCK);
        int result = blob < 0 ? blob
                     : fstat(blob, &status) < 0 || !S_ISREG(status.st_mode)
                         ? fail(-EBADMSG, "it is not a file")
                         : add_layer(import, blob, &layer);
        if (result < 0)
            return fail_context(result, "layer %zu", (size_t)(path - paths.at) + 1);
    }
    return 0;
}

static int import_as(int fd, const char *name, const char *directory)
{
    auto_fd int images = open_images();
    auto_stash struct stash *draft = NULL;
    TRY(images);
    mkdirat(images, EMPTY, 0755);
    TRY(stash_create(images, &draft));
    struct import import = {images, draft->dir, .layers = json_array()};
    json_auto_t *record = json_pack("{ss so}", "name", name, "layers", import.layers);
    TRY(read_seed(&import));
    TRY(add_layers(&import, fd, record));
    json_object_set_new(record, "fingerprint",
                        json_string(SHORT_TEXT("%016lx", import.fingerprint)));
    auto_fd int file = open_at(draft->dir, RECORD, O_WRONLY | O_CREAT);
    if (json_dumpfd(record, file, 0) < 0 || syncfs(file) < 0 ||
        (renameat2(images, draft->name, images, directory, RENAME_EXCHANGE) < 0 &&
         renameat(images, draft->name, images, directory) < 0))
        return fail_errno("keep the image");
    return remove_tree(images, draft->name);
}

int image_import(int fd, const char *name)
{
    char directory[NAME_MAX];
    TRY(name_directory(name, directory));
    int result = import_as(fd, name, directory);
    auto_free char *why = copy_string(error_text());
    image_sweep(); /* the draft, */
    image_sweep(); /* and then what it held */
    return result < 0 ? fail(result, "cannot import %s: %s", name, why) : 0;
}

static json_t *read_record(int images, const char *directory)
{
    auto_fd int dir = open_dir(images, directory);
    auto_fd int fd = open_at(dir, RECORD, O_RDONLY);
    return fd < 0 ? NULL : json_loadfd(fd, 0, NULL);
}

int image_find_record(const char *name, json_t **record)
{
    char directory[NAME_MAX];
    TRY(name_directory(name, directory));
    auto_fd int images = open_images();
    *record = read_record(images, directory);
    return *record
               ? 0
               : fail(-ENOENT, "there is no image \"%s\"; `deltabox image ls` lists them", name);
}

int image_list(json_t *records)
{
    auto_fd int images = open_images();
    auto_strings string_list names = {0};
    TRY(images);
    TRY(list_dir(images, &names));
    string_list_sort(&names);
    vec_each(name, &names)
        if (strncmp(*name, "named-", 6) == 0)
            json_array_append_new(records, read_record(images, *name));
    return 0;
}

int image_remove(const char *name)
{
    json_auto_t *record = NULL;
    char directory[NAME_MAX];
    TRY(image_find_record(name, &record));
    TRY(name_directory(name, directory));
    auto_fd int images = open_images();
    TRY(remove_tree(images, directory));
    image_sweep();
    return 0;
}
