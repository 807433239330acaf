#include "store/dump.h"

#include "base/fault.h"
#include "base/io.h"
#include "base/worker.h"
#include "store/hash.h"
#include "store/manifest.h"
#include "store/packs.h"
#include "store/pages.h"

enum { SMALL_DUMP = 128 << 10, BLOCK = 1 << 20, PARTS_REMEMBERED = 16384 };

struct pending {
    uint64_t place;
    const struct object_type *type; /* NULL for a part */
    void *object;                   /* held until it is written */
    size_t at;                      /* of its header in `heads` */
    const void *page;
};

static struct {
    int pack, result;
    uint64_t number, start, end;
    VEC(struct pending) records;
    buffer heads, manifest;
    char *block;
} batch;

static struct worker writer;
static struct remembered {
    XXH128_hash_t hash;
    uint64_t place;
} * parts;

static int append(const struct codec *codec, const struct object_type *type, void *object,
                  uint64_t *place)
{
    if (batch.pack < 0) {
        TRY(batch.pack = packs_tail(&batch.number, &batch.start));
        batch.end = batch.start;
    }
    struct record_header header = {0, (uint32_t)codec->references.count,
                                   (uint32_t)(codec->bytes.count + (codec->page ? PAGE_BYTES : 0))};
    *place = place_at(batch.number, batch.end, codec->type);
    vec_push(&batch.records,
             (struct pending){*place, type, object, batch.heads.count, codec->page});
    buffer_add(&batch.heads, &header, sizeof header);
    buffer_add(&batch.heads, codec->references.at, header.references * sizeof(uint64_t));
    buffer_add(&batch.heads, codec->bytes.at, codec->bytes.count);
    batch.end += record_extent(&header);
    return 0;
}

static int put_part(struct codec *part, uint64_t *place)
{
    XXH128_hash_t hash = XXH3_128bits_withSeed(
        part->bytes.at, part->bytes.count,
        checksum(part->references.at, part->references.count * sizeof(uint64_t), 0));
    if (!parts)
        parts = allocate(PARTS_REMEMBERED, sizeof *parts);
    struct remembered *slot = &parts[hash.low64 % PARTS_REMEMBERED];
    if (!slot->place || !XXH128_isEqual(slot->hash, hash)) {
        TRY(append(part, NULL, NULL, &slot->place));
        slot->hash = hash;
    }
    *place = slot->place;
    return 0;
}

static int put(void *context, const struct object_type *type, void *object, uint64_t *place);
static const struct medium packs = {.put = put, .put_part = put_part};

static int put(void *context, const struct object_type *type, void *object, uint64_t *place)
{
    if ((*place = *type->place(object)))
        return 0;
    auto_codec struct codec codec = {&packs, context, .type = type->number};
    type->visit(&codec, &object);
    TRY(codec.error);
    TRY(append(&codec, type, object, place));
    type->hold(object);
    *type->place(object) = *place;
    index_put(&placed, *place, (uintptr_t)object);
    return 0;
}

static int write_block(const char *bytes, size_t size, uint64_t *offset)
{
    for (ssize_t put; size; bytes += put, size -= (size_t)put, *offset += (uint64_t)put)
        if ((put = pwrite(batch.pack, bytes, size, (off_t)*offset)) < 0)
            return fail_errno("write to the store");
    return 0;
}

static void lay_out(const struct pending *record, const struct record_header *header, char *to)
{
    size_t size = sizeof *header + header->references * sizeof(uint64_t) + header->size;
    size_t head = size - (record->page ? PAGE_BYTES : 0), skip = sizeof header->checksum;
    memcpy(to, batch.heads.at + record->at, head);
    if (record->page)
        memcpy(to + head, record->page, PAGE_BYTES);
    memset(to + size, 0, record_extent(header) - size);
    memcpy(to, &(uint64_t){checksum(to + skip, size - skip, record->place)}, skip);
}

static struct record_header header_of(const struct pending *record)
{
    struct record_header header;
    memcpy(&header, batch.heads.at + record->at, sizeof header);
    return header;
}

static int write_batch(void)
{
    uint64_t offset = batch.start;
    size_t used = 0;
    vec_each(record, &batch.records) {
        struct record_header header = header_of(record);
        lay_out(record, &header, batch.block + used);
        used += record_extent(&header);
        if (used >= BLOCK || record == vec_last(&batch.records)) {
            TRY(write_block(batch.block, used, &offset));
            used = 0;
            fault_point("amid-records");
        }
    }
    return manifest_publish(MANIFEST_WRITTEN, &batch.manifest, false);
}

int dump_start(part_visitor *visit, void *root)
{
    auto_codec struct codec codec = {.medium = &packs, .type = RECORD_PART};
    batch.pack = -1;
    batch.start = batch.end = 0;
    visit(&codec, root);
    TRY(batch.result = codec.error);
    manifest_pack(&codec, &batch.manifest);
    uint64_t size = batch.end - batch.start, largest = 0;
    vec_each(record, &batch.records) {
        struct record_header header = header_of(record);
        largest = record_extent(&header) > largest ? record_extent(&header) : largest;
    }
    batch.block = must(malloc((size < BLOCK ? size : BLOCK + largest) + 1));
    return batch.result = size <= SMALL_DUMP ? write_batch() : worker_start(&writer, write_batch);
}

int dump_event(void)
{
    return worker_event(&writer);
}

int dump_finish(buffer *manifest)
{
    int result = writer.busy ? worker_finish(&writer) : batch.result;
    vec_each(record, &batch.records) {
        if (record->type && result < 0)
            place_forget(record->type->place(record->object));
        if (record->type)
            record->type->drop(record->type, record->object);
    }
    if (result < 0)
        dump_forget_parts();
    if (batch.pack >= 0 && (result == 0 || ftruncate(batch.pack, (off_t)batch.start) == 0))
        packs_set_end(result == 0 ? batch.end : batch.start);
    if (result == 0) {
        manifest->count = 0;
        buffer_add(manifest, batch.manifest.at, batch.manifest.count);
    }
    vec_free(&batch.records);
    vec_free(&batch.heads);
    vec_free(&batch.manifest);
    free(batch.block);
    batch.block = NULL;
    return result;
}

void dump_forget_parts(void)
{
    free(parts);
    parts = NULL;
}
