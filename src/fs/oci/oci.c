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

char *oci_blob_path(const json_t *descriptor)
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

static int read_layout(int dir, string_list *layers, char **config, json_t *record)
{
    json_auto_t *manifest = NULL;
    TRY(load(dir, "index.json", &manifest));
    for (int depth = 0; json_object_get(manifest, "manifests"); depth++) {
        const json_t *chosen = choose(json_object_get(manifest, "manifests"));
        if (!chosen || depth == INDEX_DEPTH_MAX)
            return fail(-ENOTSUP, "it has no image for linux/" ARCH_NAME);
        auto_free char *path = oci_blob_path(chosen);
        TRY(load(dir, path, &manifest));
    }
    const json_t *list = json_object_get(manifest, "layers");
    for (size_t i = 0; i < json_array_size(list); i++)
        vec_push(layers, oci_blob_path(json_array_get(list, i)));
    *config = oci_blob_path(json_object_get(manifest, "config"));
    json_object_set(record, OCI_FINGERPRINT,
                    json_object_get(json_object_get(manifest, "annotations"), OCI_FINGERPRINT));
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

/* Those that a record has under names of its own. Its "other" has the rest. */
static const struct setting {
    const char *ours, *theirs;
    json_type type;
} known_settings[] = {{"env", "Env", JSON_ARRAY},
                      {"user", "User", JSON_STRING},
                      {"cwd", "WorkingDir", JSON_STRING},
                      {"entrypoint", "Entrypoint", JSON_ARRAY},
                      {"cmd", "Cmd", JSON_ARRAY}};

/* Docker writes null for none. */
static void read_settings(json_t *settings, json_t *record)
{
    json_auto_t *other = json_is_object(settings) ? json_copy(settings) : json_object();
    for (const struct setting *each = known_settings; each < known_settings + COUNT(known_settings);
         each++) {
        json_t *value = json_object_get(other, each->theirs);
        json_object_set_new(record, each->ours,
                            value && json_typeof(value) == each->type ? json_incref(value)
                            : each->type == JSON_ARRAY                ? json_array()
                                                                      : json_string(""));
        json_object_del(other, each->theirs);
    }
    if (json_object_size(other))
        json_object_set(record, "other", other);
}

json_t *oci_settings_of(const json_t *record)
{
    json_t *settings = json_object();
    json_object_update(settings, json_object_get(record, "other"));
    for (const struct setting *each = known_settings; each < known_settings + COUNT(known_settings);
         each++) {
        json_t *value = json_object_get(record, each->ours);
        if (json_array_size(value) || json_string_length(value))
            json_object_set(settings, each->theirs, value);
    }
    return settings;
}

int oci_read(int dir, string_list *layers, json_t *record)
{
    bool is_layout = faccessat(dir, "oci-layout", F_OK, AT_SYMLINK_NOFOLLOW) == 0;
    if (!is_layout && (faccessat(dir, "manifest.json", F_OK, AT_SYMLINK_NOFOLLOW) < 0 ||
                       faccessat(dir, "etc", F_OK, AT_SYMLINK_NOFOLLOW) == 0))
        return 0;
    auto_free char *path = NULL;
    json_auto_t *config = NULL;
    TRY(is_layout ? read_layout(dir, layers, &path, record) : read_saved(dir, layers, &path));
    TRY(load(dir, path, &config));
    const char *architecture = field_text(config, "architecture");
    if (*architecture && strcmp(architecture, ARCH_NAME) != 0)
        return fail(-ENOTSUP, "it is for %.40s, and not " ARCH_NAME, architecture);
    read_settings(json_object_get(config, "config"), record);
    return 1;
}
