/* The input is a manifest. Every reference in it leads to that same record, so that the readers of
 * a volume set, a catalog and a checkpoint get past the checksums. */
#include "store/manifest.h"

#include "base/io.h"
#include "engine/persist/catalog.h"
#include "fuzz.h"

static const uint8_t *input;
static size_t input_size, parts_left;

static int get_nothing(void *context, const struct object_type *type, uint64_t reference,
                       void **object)
{
    (void)context, (void)type, (void)reference, (void)object;
    return 0;
}

static int get_part(uint64_t reference, struct codec *part)
{
    size_t start = (uint16_t)reference, size = (uint16_t)(reference >> 16);
    if (start + size > input_size)
        start = size = 0;
    for (size_t i = 0; i < (reference >> 32) % 40; i++)
        vec_push(&part->references, reference * (i + 3));
    buffer_add(&part->bytes, input + start, size);
    return parts_left-- ? 0 : fail(-E2BIG, "enough");
}

static void free_sandbox(struct sandbox *sandbox)
{
    struct volume_set *volumes = &sandbox->volumes;
    vec_each(each, &sandbox->history.all)
        checkpoint_free(*each);
    vec_free(&sandbox->history.all);
    vec_free(&sandbox->history.automatic);
    vec_free(&sandbox->commits.past);
    for (size_t i = 0; i < volumes->count; i++) {
        free(volumes->bases[i].path);
        blob_dir_release(&volumes->bases[i].blob_dir);
    }
    string_list_free(&volumes->bases[0].fixed_layers);
    string_list_free(&volumes->shared);
    free(volumes->home);
    string_list_free(&volumes->view.hidden);
    string_list_free(&volumes->view.read_only);
    string_list_free(&volumes->view.image);
    json_decref(sandbox->confinement.policy);
    json_decref(sandbox->confinement.refusals.rows);
    close_fd(&volumes->dir);
    store_free(&sandbox->store);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static const struct medium medium = {.get = get_nothing, .get_part = get_part};
    auto_vec buffer file = {0};
    auto_codec struct codec checked = {0};
    auto_codec struct codec codec = {.medium = &medium, .reading = true};
    struct sandbox sandbox = {.volumes.dir = -1};
    input = data;
    input_size = size;
    file.at = copy_bytes(data, file.count = size);
    manifest_unpack(&file, &checked);
    enum { COUNT_AT = 12, HEADER = 24 };
    if (size < HEADER)
        return 0;
    size_t count = data[COUNT_AT], body = HEADER + 8 * count;
    if (body > size)
        return 0;
    codec.references.at = copy_bytes(data + HEADER, 8 * (codec.references.count = count));
    buffer_add(&codec.bytes, data + body, size - body);
    parts_left = 50;
    sandbox.location.dir = fuzz_scratch();
    sandbox_start_store(&sandbox);
    codec.store = sandbox.store;
    catalog_visit(&codec, &(struct catalog){.sandbox = &sandbox});
    free_sandbox(&sandbox);
    return 0;
}
