#include "fs/oci/image.h"

#include <poll.h>
#include <sys/file.h>
#include <sys/stat.h>

#include "base/fields.h"
#include "base/home.h"
#include "base/host.h"
#include "base/io.h"
#include "fs/mount/overlay.h"
#include "fs/oci/layers.h"
#include "fs/oci/oci.h"
#include "fs/oci/tar_parents.h"
#include "fs/oci/untar.h"
#include "store/blob_dir.h"
#include "store/digest.h"
#include "store/hash.h"

#define RECORD "image-1.json"
#define SPOOL "spool"
#define SEED "seed"
enum { LAYERS_MOST = 256, NAME_MOST = 200 };
/* Counts up when a tar comes to unpack differently, so that no older result is shared. */
enum { UNPACKING_VERSION = 1 };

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

int image_name_check(const char *name)
{
    return name_directory(name, (char[NAME_MAX]){0});
}

/* What is imported. At most one of the last two is set. */
struct source {
    int fd;
    const json_t *known, *parent;
};

struct import {
    int images, holder;
    uint64_t seed, fingerprint;
    uint64_t chain; /* stands for the layers so far */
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
    import->seed = strtoull(seed, NULL, 16) + UNPACKING_VERSION;
    return 0;
}

static int mount_layers(const struct import *import)
{
    auto_strings string_list layers = {0};
    auto_strings string_list paths = {0};
    for (size_t i = 0; i < json_array_size(import->layers); i++)
        vec_push(&layers, copy_string(json_string_value(json_array_get(import->layers, i))));
    TRY(image_hold_layers(&layers, import->holder, &paths));
    return overlay_read_only(&paths);
}

struct unpacked {
    struct blob_dir *blob_dir;
    bool depends_on_lower;
};

static void unpacked_release(struct unpacked *unpacked)
{
    blob_dir_release(&unpacked->blob_dir);
}

static int unpack(const struct import *import, int fd, struct unpacked *unpacked)
{
    auto_fd int lower = -1;
    if (json_array_size(import->layers))
        TRY(lower = mount_layers(import));
    TRY(blob_dir_create_scratch(import->images, &unpacked->blob_dir));
    auto_fd int dir = make_dir(unpacked->blob_dir->dir, LAYER_CONTENT);
    TRY(dir);
    lseek(fd, 0, SEEK_SET);
    int result = untar_layer(fd, dir, lower);
    unpacked->depends_on_lower = result > 0;
    return result;
}

static int put_on_top(struct import *import, uint64_t sum)
{
    auto_fd int dir = open_dir(import->images, LAYER_NAME(sum));
    TRY(dir);
    flock(dir, LOCK_SH);
    TRY(layer_link_mark(import->images, LAYER_NAME(sum), import->holder));
    /* An overlay ignores that mark on the top of a layer. */
    auto_fd int top = open_dir(dir, LAYER_CONTENT);
    if (tar_is_opaque(top))
        json_array_clear(import->layers);
    json_array_insert_new(import->layers, 0, json_string(LAYER_NAME(sum)));
    import->chain = checksum(&sum, sizeof sum, import->chain);
    return 0;
}

/* A layer is named by its tar, and also by the layers below if it depends on them. `unpacked` may
 * have the file's content already. */
static int add_layer(struct import *import, int fd, struct unpacked *unpacked)
{
    uint64_t alone = import->seed;
    TRY(digest_file(fd, &alone));
    TRY(digest_file(fd, &import->fingerprint));
    uint64_t stacked = checksum(&alone, sizeof alone, import->chain);
    if (put_on_top(import, alone) == 0 || put_on_top(import, stacked) == 0)
        return 0;
    if (!unpacked->blob_dir)
        TRY(unpack(import, fd, unpacked));
    uint64_t sum = unpacked->depends_on_lower ? stacked : alone;
    TRY(layer_publish(import->images, unpacked->blob_dir, LAYER_NAME(sum)));
    return put_on_top(import, sum);
}

static int put_named_on_top(struct import *import, const char *layer)
{
    return put_on_top(import, strtoull(layer + strcspn(layer, "-") + 1, NULL, 16));
}

static int add_blob(struct import *import, int dir, const char *path, const char *known_as)
{
    struct stat status;
    scoped(unpacked_release) struct unpacked layer = {0};
    auto_fd int blob = open_following(dir, path, O_RDONLY | O_NONBLOCK);
    TRY(blob);
    if (fstat(blob, &status) < 0 || !S_ISREG(status.st_mode))
        return fail(-EBADMSG, "it is not a file");
    if (!*known_as)
        return add_layer(import, blob, &layer);
    TRY(digest_file(blob, &import->fingerprint));
    return put_named_on_top(import, known_as);
}

static int add_to_parent(struct import *import, const struct source *source, json_t *record)
{
    scoped(unpacked_release) struct unpacked layer = {0};
    auto_strings string_list below = {0};
    field_list(source->parent, "layers", &below);
    if (below.count >= LAYERS_MOST)
        return fail(-E2BIG, "an image has up to %d layers", LAYERS_MOST);
    for (size_t i = below.count; i-- > 0;)
        TRY(put_named_on_top(import, below.at[i]));
    import->fingerprint = strtoull(field_text(source->parent, "fingerprint"), NULL, 16);
    json_object_update_missing(record, (json_t *)source->parent);
    return add_layer(import, source->fd, &layer);
}

/* A tar is read more than once, so one from a pipe is kept in a file that has no name. */
static int open_seekable(const struct import *import, int fd)
{
    struct stat status;
    if (fstat(fd, &status) < 0 || S_ISCHR(status.st_mode) || S_ISBLK(status.st_mode))
        return fail(-EINVAL, "an image is a file, a directory or a pipe");
    if (S_ISREG(status.st_mode) || S_ISDIR(status.st_mode))
        return dup(fd);
    auto_fd int file = open_at(import->holder, SPOOL, O_RDWR | O_CREAT);
    TRY(file);
    unlinkat(import->holder, SPOOL, 0);
    char chunk[1 << 16];
    for (ssize_t got = 1; got;) {
        poll(&(struct pollfd){.fd = fd, .events = POLLIN}, 1, -1);
        if ((got = read(fd, chunk, sizeof chunk)) < 0 && errno != EAGAIN && errno != EINTR)
            return fail_errno("read it");
        TRY(write_all(file, chunk, got > 0 ? (size_t)got : 0));
    }
    return lseek(file, 0, SEEK_CUR) > 0 ? take_fd(&file)
                                        : fail(-EBADMSG, "nothing came through the pipe");
}

static int add_layers(struct import *import, const struct source *source, json_t *record)
{
    struct stat status;
    scoped(unpacked_release) struct unpacked outer = {0};
    auto_strings string_list paths = {0};
    auto_fd int fd = open_seekable(import, source->fd);
    TRY(fd);
    if (fstat(fd, &status) == 0 && S_ISREG(status.st_mode))
        TRY(unpack(import, fd, &outer));
    auto_fd int dir = outer.blob_dir ? open_dir(outer.blob_dir->dir, LAYER_CONTENT) : dup(fd);
    int is_listed = oci_read(dir, &paths, record);
    TRY(is_listed);
    if (!is_listed)
        return outer.blob_dir ? add_layer(import, fd, &outer)
                              : fail(-EINVAL, "that directory is no OCI layout");
    if (!paths.count || paths.count > LAYERS_MOST)
        return fail(-E2BIG, "an image has from 1 to %d layers", LAYERS_MOST);
    vec_each(path, &paths) {
        int result = add_blob(import, dir, *path, field_text(source->known, *path));
        if (result < 0)
            return fail_context(result, "layer %zu", (size_t)(path - paths.at) + 1);
    }
    return 0;
}

static void set_fingerprint(json_t *record, uint64_t found)
{
    uint64_t fingerprint = found;
    char *rest;
    if (strtoull(field_text(record, OCI_FINGERPRINT), &rest, 16) == found && *rest == '=')
        fingerprint = strtoull(rest + 1, NULL, 16);
    json_object_del(record, OCI_FINGERPRINT);
    json_object_set_new(record, "fingerprint", json_string(SHORT_TEXT("%016lx", fingerprint)));
}

static int import_as(const struct source *source, const char *name, const char *directory)
{
    auto_fd int images = layers_open();
    auto_blob_dir struct blob_dir *draft = NULL;
    TRY(images);
    mkdirat(images, LAYER_EMPTY, 0755);
    TRY(blob_dir_create_scratch(images, &draft));
    struct import import = {images, draft->dir, .layers = json_array()};
    json_auto_t *record = json_pack("{ss so}", "name", name, "layers", import.layers);
    TRY(read_seed(&import));
    TRY((source->parent ? add_to_parent : add_layers)(&import, source, record));
    set_fingerprint(record, import.fingerprint);
    auto_fd int file = open_at(draft->dir, RECORD, O_WRONLY | O_CREAT);
    if (json_dumpfd(record, file, 0) < 0 || syncfs(file) < 0 ||
        (renameat2(images, draft->name, images, directory, RENAME_EXCHANGE) < 0 &&
         renameat(images, draft->name, images, directory) < 0))
        return fail_errno("keep the image");
    return remove_tree(images, draft->name);
}

static int import_from(const struct source *source, const char *name)
{
    char directory[NAME_MAX];
    TRY(name_directory(name, directory));
    int result = import_as(source, name, directory);
    CLEAN_UP(image_sweep());
    return result < 0 ? fail_context(result, "cannot import %s", name) : 0;
}

int image_import(int fd, const char *name)
{
    return import_from(&(struct source){.fd = fd}, name);
}

int image_import_with(int fd, const char *name, const json_t *known)
{
    return import_from(&(struct source){.fd = fd, .known = known}, name);
}

int image_import_layer(const json_t *parent, int fd, const char *name)
{
    return import_from(&(struct source){.fd = fd, .parent = parent}, name);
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
    auto_fd int images = layers_open();
    *record = read_record(images, directory);
    return *record
               ? 0
               : fail(-ENOENT, "there is no image \"%s\"; `deltabox image ls` lists them", name);
}

int image_list(json_t *records)
{
    auto_fd int images = layers_open();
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
    auto_fd int images = layers_open();
    TRY(remove_tree(images, directory));
    image_sweep();
    return 0;
}
