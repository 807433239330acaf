#include "fs/oci/oci.h"

#include <sys/stat.h>

#include "base/arch.h"
#include "base/fields.h"
#include "base/io.h"

enum { JSON_MAX = 16 << 20, INDEX_DEPTH_MAX = 4 };

static int load(int dir, const char *path, json_t **value)
{
    struct stat status;
    json_error_t error;
    auto_fd int fd = open_following(dir, path, O_RDONLY | O_NONBLOCK);
    TRY(fd);
    if (fstat(fd, &status) < 0 || !S_ISREG(status.st_mode) || status.st_size > JSON_MAX)
        return fail(-EBADMSG, "%s is not a file of at most 16 MiB", path);
    json_decref(*value);
    return (*value = json_loadfd(fd, 0, &error)) ? 0 : fail(-EBADMSG, "%s: %s", path, error.text);
}

static char *blob_path(const json_t *descriptor)
{
    char *path = format_string("blobs/%s", field_text(descriptor, "digest"));
    if (strchr(path, ':'))
        *strchr(path, ':') = '/';
    return path;
}

static const json_t *choose(const json_t *manifests)
{
    for (size_t i = 0; i < json_array_size(manifests); i++) {
        const json_t *platform = json_object_get(json_array_get(manifests, i), "platform");
        if (!platform || (strcmp(field_text(platform, "architecture"), ARCH_NAME) == 0 &&
                          strcmp(field_text(platform, "os"), "linux") == 0))
            return json_array_get(manifests, i);
    }
    return NULL;
}

static int read_layout(int dir, string_list *layers, char **config)
{
    json_auto_t *manifest = NULL;
    TRY(load(dir, "index.json", &manifest));
    for (int depth = 0; json_object_get(manifest, "manifests"); depth++) {
        const json_t *chosen = choose(json_object_get(manifest, "manifests"));
        if (!chosen || depth == INDEX_DEPTH_MAX)
            return fail(-ENOTSUP, "it has no image for linux/" ARCH_NAME);
        auto_free char *path = blob_path(chosen);
        TRY(load(dir, path, &manifest));
    }
    const json_t *list = json_object_get(manifest, "layers");
    for (size_t i = 0; i < json_array_size(list); i++)
        vec_push(layers, blob_path(json_array_get(list, i)));
    *config = blob_path(json_object_get(manifest, "config"));
    return 0;
}

static int read_saved(int dir, string_list *layers, char **config)
{
    json_auto_t *manifest = NULL;
    TRY(load(dir, "manifest.json", &manifest));
    if (json_array_size(manifest) != 1)
        return fail(-EINVAL, "it has %zu images, and not one", json_array_size(manifest));
    field_list(json_array_get(manifest, 0), "Layers", layers);
    *config = copy_string(field_text(json_array_get(manifest, 0), "Config"));
    return 0;
}

/* Docker writes null for none. */
static json_t *list_of(const json_t *settings, const char *key)
{
    json_t *list = json_object_get(settings, key);
    return json_is_array(list) ? json_incref(list) : json_array();
}

int oci_read(int dir, string_list *layers, json_t *record)
{
    bool is_layout = faccessat(dir, "oci-layout", F_OK, AT_SYMLINK_NOFOLLOW) == 0;
    if (!is_layout && (faccessat(dir, "manifest.json", F_OK, AT_SYMLINK_NOFOLLOW) < 0 ||
                       faccessat(dir, "etc", F_OK, AT_SYMLINK_NOFOLLOW) == 0))
        return 0;
    auto_free char *path = NULL;
    json_auto_t *config = NULL;
    TRY((is_layout ? read_layout : read_saved)(dir, layers, &path));
    TRY(load(dir, path, &config));
    const char *architecture = field_text(config, "architecture");
    if (*architecture && strcmp(architecture, ARCH_NAME) != 0)
        return fail(-ENOTSUP, "it is for %.40s, and not " ARCH_NAME, architecture);
    const json_t *settings = json_object_get(config, "config");
    json_auto_t *wanted =
        json_pack("{sO* ss ss}", "env", json_object_get(settings, "Env"), "user",
                  field_text(settings, "User"), "cwd", field_text(settings, "WorkingDir"));
    json_object_update(record, wanted);
    json_object_set_new(record, "entrypoint", list_of(settings, "Entrypoint"));
    json_object_set_new(record, "cmd", list_of(settings, "Cmd"));
    return 1;
}
