#include "fs/oci/image_export.h"

#include <sys/mman.h>

#include "base/arch.h"
#include "base/fields.h"
#include "fs/oci/image.h"
#include "fs/oci/layers.h"
#include "fs/oci/oci.h"
#include "fs/oci/tar_writer.h"
#include "net/openssl.h"
#include "store/digest.h"

#define MEDIA_TYPE "application/vnd.oci.image."
#define BLOBS "blobs/sha256"
#define DRAFT "draft"
enum { SHA256_BYTES = 32 };

struct layout {
    int dir, images, holder;
    json_t *known;
    uint64_t fingerprint; /* as an import will find it */
};

static int sha256_of(int fd, size_t size, char hex[2 * SHA256_BYTES + 1])
{
    unsigned char sum[SHA256_BYTES];
    if (openssl_load() < 0)
        return fail(-ELIBACC, "that needs OpenSSL 3 (the package libssl3)");
    void *data = mmap(NULL, size, PROT_READ, MAP_SHARED, fd, 0);
    if (data == MAP_FAILED)
        return fail_errno("read a blob");
    bool is_done = ssl.SHA256(data, size, sum);
    munmap(data, size);
    for (size_t i = 0; is_done && i < sizeof sum; i++)
        format_into(hex + 2 * i, 3, "%02x", sum[i]);
    return is_done ? 0 : fail(-EIO, "OpenSSL has no SHA-256");
}

static int open_draft(const struct layout *layout)
{
    return open_at(layout->dir, DRAFT, O_RDWR | O_CREAT | O_EXCL);
}

/* Gives the draft the name of its content, and appends its descriptor. */
static int publish(const struct layout *layout, int fd, const char *type, json_t *descriptors)
{
    char hex[2 * SHA256_BYTES + 1];
    off_t size = lseek(fd, 0, SEEK_END);
    TRY(sha256_of(fd, (size_t)size, hex));
    if (fchmod(fd, 0644) < 0 ||
        renameat(layout->dir, DRAFT, layout->dir, SHORT_TEXT(BLOBS "/%s", hex)) < 0)
        return fail_errno("keep a blob");
    return json_array_append_new(descriptors,
                                 json_pack("{ss+ ss+ sI}", "mediaType", MEDIA_TYPE, type, "digest",
                                           "sha256:", hex, "size", (json_int_t)size));
}

static int add_json(const struct layout *layout, const json_t *value, const char *type,
                    json_t *descriptors)
{
    auto_fd int fd = open_draft(layout);
    TRY(fd);
    if (json_dumpfd(value, fd, JSON_COMPACT) < 0)
        return fail_errno("write a blob");
    return publish(layout, fd, type, descriptors);
}

static int add_layer(struct layout *layout, const char *layer, json_t *descriptors)
{
    auto_fd int dir = open_dir(layout->images, layer);
    auto_fd int content = open_dir(dir, LAYER_CONTENT);
    auto_fd int fd = open_draft(layout);
    TRY(content < 0 ? content : fd);
    TRY(tar_write_dir(fd, content));
    TRY(digest_file(fd, &layout->fingerprint));
    TRY(publish(layout, fd, "layer.v1.tar", descriptors));
    auto_free char *path =
        oci_blob_path(json_array_get(descriptors, json_array_size(descriptors) - 1));
    json_object_set_new(layout->known, path, json_string(layer));
    return 0;
}

static json_t *config_of(const json_t *record, const json_t *layers)
{
    json_t *sums = json_array(), *history = json_array();
    for (size_t i = 0; i < json_array_size(layers); i++) {
        json_array_append(sums, json_object_get(json_array_get(layers, i), "digest"));
        json_array_append_new(history, json_pack("{ss}", "created_by", "deltabox"));
    }
    return json_pack("{ss ss so s{ss so} so}", "architecture", ARCH_NAME, "os", "linux", "config",
                     oci_settings_of(record), "rootfs", "type", "layers", "diff_ids", sums,
                     "history", history);
}

static int add_manifest(const struct layout *layout, const json_t *record, json_t *layers,
                        json_t *manifests)
{
    json_auto_t *config = config_of(record, layers);
    json_auto_t *configs = json_array();
    TRY(add_json(layout, config, "config.v1+json", configs));
    json_auto_t *manifest = json_pack(
        "{si ss sO sO s{ss}}", "schemaVersion", 2, "mediaType", MEDIA_TYPE "manifest.v1+json",
        "config", json_array_get(configs, 0), "layers", layers, "annotations", OCI_FINGERPRINT,
        SHORT_TEXT("%016lx=%s", layout->fingerprint, field_text(record, "fingerprint")));
    return add_json(layout, manifest, "manifest.v1+json", manifests);
}

static int write_top(int dir, const char *name, const char *text)
{
    TRY(write_file(dir, name, text));
    return fchmodat(dir, name, 0644, 0) < 0 ? fail_errno("set a mode") : 0;
}

static int write_layout(struct layout *layout, const json_t *record)
{
    auto_strings string_list stored = {0};
    json_auto_t *layers = json_array();
    json_auto_t *manifests = json_array();
    field_list(record, "layers", &stored);
    vec_each(layer, &stored)
        TRY(layer_link_mark(layout->images, *layer, layout->holder));
    if (mkdirat(layout->dir, "blobs", 0755) < 0 || mkdirat(layout->dir, BLOBS, 0755) < 0)
        return fail_errno("make a layout");
    for (size_t i = stored.count; i-- > 0;)
        TRY(add_layer(layout, stored.at[i], layers));
    TRY(add_manifest(layout, record, layers, manifests));
    json_auto_t *index = json_pack("{si sO}", "schemaVersion", 2, "manifests", manifests);
    auto_free char *text = must(json_dumps(index, JSON_COMPACT));
    TRY(write_top(layout->dir, "index.json", text));
    return write_top(layout->dir, "oci-layout", "{\"imageLayoutVersion\":\"1.0.0\"}");
}

int image_write_layout(const char *name, int scratch, const char *subdir, json_t *known)
{
    json_auto_t *record = NULL;
    TRY(image_find_record(name, &record));
    auto_fd int images = layers_open();
    auto_fd int dir = make_dir(scratch, subdir);
    TRY(images < 0 ? images : dir);
    return write_layout(&(struct layout){dir, images, scratch, known, 0}, record);
}

static int export_by_scratch(const char *name, int fd)
{
    auto_blob_dir struct blob_dir *scratch = NULL;
    TRY(layers_make_scratch(&scratch));
    TRY(image_write_layout(name, scratch->dir, "layout", NULL));
    auto_fd int dir = open_dir(scratch->dir, "layout");
    TRY(dir);
    fchmod(dir, 0755);
    fchmodat(dir, "blobs", 0755, 0);
    fchmodat(dir, BLOBS, 0755, 0);
    return tar_write_dir(fd, dir);
}

int image_export(const char *name, int fd)
{
    int result = export_by_scratch(name, fd);
    CLEAN_UP(image_sweep());
    return result < 0 ? fail_context(result, "cannot export %.200s", name) : 0;
}
