/* Files that clients send. A request is first taken whole, into a nameless file of the store. So
 * one that breaks off or is damaged leaves the sandbox's files as they were. */
#include <sys/mman.h>

#include "base/fields.h"
#include "base/io.h"
#include "base/text.h"
#include "client/entries.h"
#include "serve/entries.h"
#include "serve/guests.h"
#include "serve/handlers.h"
#include "serve/libraries.h"
#include "serve/scripts.h"

#define METADATA_HEADER "x-metadata-"

enum {
    BLOCK = 64 << 10,
    PARTS_MAX = 10000,
    METADATA_MAX = 4096,
    GZIP_WINDOW = 16 + MAX_WBITS,
};

struct part {
    char *path;
    uint64_t offset, size;
};

struct upload {
    struct rpc *rpc;
    int spool;
    uint64_t size;
    VEC(struct part) parts;
    struct MHD_PostProcessor *form;
    int form_result;
    bool is_gzip, gzip_has_ended;
    z_stream gzip;
};

static void upload_free(void *state)
{
    struct upload *upload = state;
    if (upload->form)
        lib.MHD_destroy_post_processor(upload->form);
    if (upload->is_gzip)
        lib.inflateEnd(&upload->gzip);
    vec_each(part, &upload->parts)
        free(part->path);
    vec_free(&upload->parts);
    close_fd(&upload->spool);
    free(upload);
}

static int add_part(struct upload *upload, const char *path)
{
    if (upload->parts.count == PARTS_MAX)
        return fail(-E2BIG, "a request has at most %d files", PARTS_MAX);
    if (!*path || strlen(path) >= PATH_MAX)
        return fail(-EINVAL, "bad request: a file needs a path, of less than %d bytes", PATH_MAX);
    vec_push(&upload->parts, (struct part){copy_string(path), upload->size, 0});
    return 0;
}

static int spool(struct upload *upload, const char *data, size_t size)
{
    uint64_t most = upload->rpc->route->most;
    uint64_t disk = (uint64_t)field_number(upload->rpc->server->policy, "disk");
    if (disk && upload->size + size > disk)
        return fail(-EFBIG, "the upload is larger than the limit of %s", SIZE_TEXT(disk));
    if (upload->size + size > most)
        return fail(-EMSGSIZE, "the upload unpacks to more than %s", SIZE_TEXT(most));
    upload->size += size;
    vec_last(&upload->parts)->size += size;
    return write_all(upload->spool, data, size);
}

/* The library may give a part's start twice, the first time without data. */
static int take_field(struct upload *upload, const char *name, const char *data, uint64_t offset,
                      size_t size)
{
    const struct part *last = upload->parts.count ? vec_last(&upload->parts) : NULL;
    const char *named = field_text(upload->rpc->query, "path");
    const char *path = *named ? named : name;
    bool is_new = !last || (offset == 0 && (last->size || strcmp(last->path, path) != 0));
    if (is_new && last && *named)
        return fail(-EINVAL, "bad request: it has one path and several files");
    if (is_new)
        TRY(add_part(upload, path));
    return spool(upload, data, size);
}

static enum MHD_Result on_field(void *state, enum MHD_ValueKind kind, const char *key,
                                const char *name, const char *type, const char *encoding,
                                const char *data, uint64_t offset, size_t size)
{
    struct upload *upload = state;
    (void)kind, (void)type, (void)encoding;
    if (key && strcmp(key, "file") == 0)
        upload->form_result = take_field(upload, name ?: "", data, offset, size);
    return upload->form_result < 0 ? MHD_NO : MHD_YES;
}

static int form_failure(const struct upload *upload)
{
    return upload->form_result ?: fail(-EINVAL, "bad request: its form is malformed or cut short");
}

static int take_plain(struct upload *upload, const char *data, size_t size)
{
    if (!upload->form)
        return spool(upload, data, size);
    return lib.MHD_post_process(upload->form, data, size) == MHD_YES ? 0 : form_failure(upload);
}

/* A gzip file may have several members. */
static int take_gzip(struct upload *upload, const char *data, size_t size)
{
    z_stream *gzip = &upload->gzip;
    char block[BLOCK];
    gzip->next_in = (Bytef *)data;
    gzip->avail_in = (uInt)size;
    while (gzip->avail_in || (!upload->gzip_has_ended && !gzip->avail_out)) {
        if (upload->gzip_has_ended)
            lib.inflateReset(gzip);
        gzip->next_out = (Bytef *)block;
        gzip->avail_out = sizeof block;
        int result = lib.inflate(gzip, Z_NO_FLUSH);
        if (result != Z_OK && result != Z_STREAM_END && result != Z_BUF_ERROR)
            return fail(-EINVAL, "bad request: it is not gzip: %s", gzip->msg ?: "it is damaged");
        upload->gzip_has_ended = result == Z_STREAM_END;
        TRY(take_plain(upload, block, sizeof block - gzip->avail_out));
    }
    return 0;
}

static int upload_begin(struct rpc *rpc)
{
    const char *encoding = field_text(rpc->headers, "content-encoding");
    struct upload *upload = rpc->state = allocate(1, sizeof *upload);
    rpc->free_state = upload_free;
    upload->rpc = rpc;
    upload->spool = open(rpc->server->store, O_TMPFILE | O_RDWR | O_CLOEXEC, 0600);
    if (upload->spool < 0)
        return fail_errno("make room for the upload");
    if (*encoding && strcasecmp(encoding, "gzip") != 0 && strcasecmp(encoding, "identity") != 0)
        return fail(-ENOTSUP, "deltabox does not support the encoding \"%.80s\"", encoding);
    upload->is_gzip = strcasecmp(encoding, "gzip") == 0;
    if (upload->is_gzip && lib.inflateInit2(&upload->gzip, GZIP_WINDOW) != Z_OK)
        return fail(-ENOMEM, "cannot start zlib");
    if (strncasecmp(field_text(rpc->headers, "content-type"), "multipart/", 10) != 0)
        return add_part(upload, field_text(rpc->query, "path"));
    upload->form = lib.MHD_create_post_processor(rpc->connection, BLOCK, on_field, upload);
    return upload->form ? 0 : form_failure(upload);
}

int receive_upload(struct rpc *rpc, const char *data, size_t size)
{
    if (!rpc->state)
        TRY(upload_begin(rpc));
    struct upload *upload = rpc->state;
    return upload->is_gzip ? take_gzip(upload, data, size) : take_plain(upload, data, size);
}

static int upload_end(struct upload *upload)
{
    struct MHD_PostProcessor *form = upload->form;
    upload->form = NULL;
    if (form && lib.MHD_destroy_post_processor(form) != MHD_YES)
        return form_failure(upload);
    if (upload->is_gzip && !upload->gzip_has_ended)
        return fail(-EINVAL, "bad request: its gzip is cut short");
    return upload->parts.count ? 0 : fail(-EINVAL, "bad request: it has no file");
}

static int read_metadata(const struct rpc *rpc, json_t *metadata)
{
    size_t size = 0;
    const char *name;
    json_t *value;
    json_object_foreach(rpc->headers, name, value) {
        if (strncmp(name, METADATA_HEADER, strlen(METADATA_HEADER)) != 0)
            continue;
        json_object_set(metadata, name + strlen(METADATA_HEADER), value);
        size += strlen(name) + json_string_length(value);
        if (size > METADATA_MAX || strlen(name) > NAME_MAX)
            return fail(-EINVAL, "bad request: a file's metadata is too large");
    }
    return 0;
}

static int write_part(struct rpc *rpc, const struct part *part, const char *content,
                      json_t *metadata, json_t *written)
{
    auto_free char *path = NULL;
    json_auto_t *entry = NULL;
    TRY(path_expand(rpc, part->path, &path));
    TRY(script_run(
        rpc,
        SCRIPT("[ ! -e \"$1\" ] || [ -f \"$1\" ] || refuse %d \"$1 is not a file\"\n"
               "parents \"$1\" && exec >\"$1\" && own \"$1\" && exec cat",
               EISDIR),
        path, NULL,
        &(struct deltabox_io){.input = content + part->offset, .input_size = part->size}));
    TRY(entries_set_attributes(rpc->guest->sandbox, path, METADATA_PREFIX, metadata));
    TRY(entry_find(rpc->guest->sandbox, path, &entry));
    return json_array_append_new(
        written, json_pack("{sO sO ss sO*}", "name", json_object_get(entry, "name"), "path",
                           json_object_get(entry, "path"), "type", "file", "metadata",
                           json_object_size(metadata) ? metadata : NULL));
}

int answer_upload(struct rpc *rpc)
{
    json_auto_t *metadata = json_object();
    json_auto_t *written = json_array();
    TRY(receive_upload(rpc, "", 0));
    struct upload *upload = rpc->state;
    TRY(upload_end(upload));
    TRY(read_metadata(rpc, metadata));
    char *content = mmap(NULL, upload->size + 1, PROT_READ, MAP_SHARED, upload->spool, 0);
    if (content == MAP_FAILED)
        return fail_errno("read the upload");
    int result = 0;
    for (size_t i = 0; result == 0 && i < upload->parts.count; i++)
        result = write_part(rpc, &upload->parts.at[i], content, metadata, written);
    munmap(content, upload->size + 1);
    return result < 0 ? result : reply_json(rpc, 200, json_incref(written));
}
