#include "store/dump.h"

#include "base/fault.h"
#include "base/io.h"
#include "base/worker.h"
#include "store/hash.h"
#include "store/manifest.h"
#include "store/pages.h"
#include "store/prealloc.h"
#include "store/store.h"

enum { SMALL_DUMP = 128 << 10, BLOCK = 1 << 20, PARTS_REMEMBERED = 16384 };
/* A page's header and padding, and its share of the maps that lead to it. */
enum { PAGE_OVERHEAD = 64 };

struct pending {
    uint64_t place;
    const struct object_type *type; /* NULL for a part */
    void *object;                   /* held until it is written */
    size_t at;                      /* of its header in `heads` */
    const void *page;               /* which has no record yet, and so is in the arena */
};

struct remembered {
    XXH128_hash_t hash;
    uint64_t place;
};

void dump_init(struct store *store)
{
    store->dump.background = (struct batch){store, LANE_BACKGROUND, .pack = -1};
}

void dump_free(struct store *store)
{
    worker_stop(&store->dump.writer);
    dump_forget_parts(store);
}

static bool is_background(const struct batch *batch)
{
    return batch->lane == LANE_BACKGROUND;
}

static int append(const struct codec *codec, const struct object_type *type, void *object,
                  uint64_t *place)
{
    struct batch *batch = codec->context;
    if (batch->pack < 0) {
        TRY(batch->pack = packs_tail(batch->store, batch->lane, &batch->number, &batch->start));
        batch->end = batch->start;
    }
    struct record_header header = {0, (uint32_t)codec->references.count,
                                   (uint32_t)(codec->bytes.count + (codec->page ? PAGE_BYTES : 0))};
    *place = place_at(batch->number, batch->end, codec->type);
    const void *page = codec->page ? page_buffer(batch->store, codec->page) : NULL;
    vec_push(&batch->records, (struct pending){*place, type, object, batch->heads.count, page});
    buffer_add(&batch->heads, &header, sizeof header);
    buffer_add(&batch->heads, codec->references.at, header.references * sizeof(uint64_t));
    buffer_add(&batch->heads, codec->bytes.at, codec->bytes.count);
    batch->end += record_extent(&header);
    return 0;
}

static int put_part(struct codec *part, uint64_t *place)
{
    XXH128_hash_t hash = XXH3_128bits_withSeed(
        part->bytes.at, part->bytes.count,
        checksum(part->references.at, part->references.count * sizeof(uint64_t), 0));
    struct dump *dump = &part->store->dump;
    if (!dump->parts)
        dump->parts = allocate(PARTS_REMEMBERED, sizeof *dump->parts);
    struct remembered *slot = &dump->parts[hash.low64 % PARTS_REMEMBERED];
    if (!slot->place || !XXH128_isEqual(slot->hash, hash)) {
        TRY(append(part, NULL, NULL, &slot->place));
        slot->hash = hash;
    }
    *place = slot->place;
    return 0;
}

static bool is_under_way(const struct batch *background, uint64_t place)
{
    return background->pack >= 0 && place_pack(place) == background->number &&
           place_offset(place) >= background->start;
}

static int put(void *context, const struct object_type *type, void *object, uint64_t *place);
static const struct medium packs = {.put = put, .put_part = put_part};

static int put(void *context, const struct object_type *type, void *object, uint64_t *place)
{
    const struct batch *batch = context;
    struct store *store = batch->store;
    uint64_t *noted = type->place(store, object);
    if ((*place = *noted))
        return !is_background(batch) && is_under_way(&store->dump.background, *place)
                   ? fail(-EINPROGRESS, "a record is still being written")
                   : 0;
    auto_codec struct codec codec = {&packs, context, .type = type->number, .store = store};
    type->visit(&codec, &object);
    TRY(codec.error);
    TRY(append(&codec, type, object, place));
    type->hold(store, object);
    *noted = *place;
    place_remember(store, *place, object);
    return 0;
}

static int write_block(const struct batch *batch, size_t size, uint64_t *offset)
{
    for (const char *bytes = batch->block; size;) {
        ssize_t put = pwrite(batch->pack, bytes, size, (off_t)*offset);
        int result = put < 0 ? fail_errno("write to the store") : 0;
        if (is_background(batch) && prealloc_spend(batch->store, result, size))
            continue;
        TRY(result);
        bytes += put, size -= (size_t)put, *offset += (uint64_t)put;
    }
    return 0;
}

static void lay_out(const struct batch *batch, const struct pending *record,
                    const struct record_header *header, char *to)
{
    size_t size = sizeof *header + header->references * sizeof(uint64_t) + header->size;
    size_t head = size - (record->page ? PAGE_BYTES : 0), skip = sizeof header->checksum;
    memcpy(to, batch->heads.at + record->at, head);
    if (record->page)
        memcpy(to + head, record->page, PAGE_BYTES);
    memset(to + size, 0, record_extent(header) - size);
    memcpy(to, &(uint64_t){checksum(to + skip, size - skip, record->place)}, skip);
}

static struct record_header header_of(const struct batch *batch, const struct pending *record)
{
    struct record_header header;
    memcpy(&header, batch->heads.at + record->at, sizeof header);
    return header;
}

static int write_records(const struct batch *batch)
{
    uint64_t offset = batch->start;
    size_t used = 0;
    vec_each(record, &batch->records) {
        struct record_header header = header_of(batch, record);
        lay_out(batch, record, &header, batch->block + used);
        used += record_extent(&header);
        if (used >= BLOCK || record == vec_last(&batch->records)) {
            TRY(write_block(batch, used, &offset));
            used = 0;
            fault_point("amid-records");
        }
    }
    return 0;
}

static void allocate_block(struct batch *batch)
{
    uint64_t size = batch->end - batch->start, largest = 0;
    vec_each(record, &batch->records) {
        struct record_header header = header_of(batch, record);
        largest = record_extent(&header) > largest ? record_extent(&header) : largest;
    }
    batch->block = must(malloc((size < BLOCK ? size : BLOCK + largest) + 1));
}

/* After a failure, what it appended is taken back. */
static void end_batch(struct batch *batch, int result)
{
    vec_each(record, &batch->records) {
        if (!record->type)
            continue;
        if (result < 0)
            place_forget(batch->store, record->type->place(batch->store, record->object));
        else
            pages_note_written(batch->store, record->type, record->object);
        record->type->drop(batch->store, record->type, record->object);
    }
    if (batch->pack >= 0 && (result == 0 || ftruncate(batch->pack, (off_t)batch->start) == 0))
        packs_set_end(batch->store, batch->lane, result == 0 ? batch->end : batch->start);
    vec_free(&batch->records);
    vec_free(&batch->heads);
    vec_free(&batch->manifest);
    free(batch->block);
    *batch = (struct batch){batch->store, batch->lane, .pack = -1};
}

static int write_dump(void *context)
{
    const struct batch *background = context;
    TRY(fault_error("write-dump"));
    TRY(write_records(background));
    int result;
    do
        result =
            manifest_publish(background->store, MANIFEST_WRITTEN, &background->manifest, false);
    while (prealloc_spend(background->store, result, background->manifest.count));
    return result;
}

int dump_start(struct store *store, part_visitor *visit, void *root)
{
    struct batch *background = &store->dump.background;
    auto_codec struct codec codec = {&packs, background, .type = RECORD_PART, .store = store};
    visit(&codec, root);
    TRY(background->result = codec.error);
    manifest_pack(&codec, &background->manifest);
    allocate_block(background);
    return background->result = background->end - background->start <= SMALL_DUMP
                                    ? write_dump(background)
                                    : worker_start(&store->dump.writer, write_dump, background);
}

int dump_event(struct store *store)
{
    return worker_event(&store->dump.writer);
}

int dump_finish(struct store *store, buffer *manifest)
{
    struct batch *background = &store->dump.background;
    int result = store->dump.writer.busy ? worker_finish(&store->dump.writer) : background->result;
    if (result < 0) {
        dump_forget_parts(store);
    } else {
        manifest->count = 0;
        buffer_add(manifest, background->manifest.at, background->manifest.count);
    }
    end_batch(background, result);
    return result;
}

int dump_directly(struct store *store, part_visitor *visit, void *part, uint64_t *place)
{
    struct batch batch = {store, LANE_DIRECT, .pack = -1};
    auto_codec struct codec codec = {&packs, &batch, .type = RECORD_PART, .store = store};
    visit(&codec, part);
    int result = codec.error ? codec.error : append(&codec, NULL, NULL, place);
    if (result == 0) {
        allocate_block(&batch);
        result = write_records(&batch);
    }
    end_batch(&batch, result);
    return result;
}

uint64_t dump_bytes_owed(const struct store *store)
{
    uint64_t pages = pages_total(store) / PAGE_BYTES - store->places.pages;
    const struct batch *background = &store->dump.background;
    return dump_bytes_for(pages) + background->end - background->start;
}

uint64_t dump_bytes_for(uint64_t pages)
{
    return pages * (PAGE_BYTES + PAGE_OVERHEAD);
}

void dump_forget_parts(struct store *store)
{
    free(store->dump.parts);
    store->dump.parts = NULL;
}
