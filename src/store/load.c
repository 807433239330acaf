/* Reads records back into objects. One that is in memory already is used as it is, so
 * checkpoints that shared an object when they were written share it again, and still compare by
 * pointer. */
#include "store/dump.h"
#include "store/manifest.h"
#include "store/pages.h"
#include "store/store.h"

static int get_part(uint64_t place, struct codec *part)
{
    if (place_type(place) != part->type)
        return fail(-EBADMSG, "the store is damaged: a record has the wrong type");
    return record_read(part->store, place, part, &(struct record_header){0});
}

static int get(void *context, const struct object_type *type, uint64_t place, void **object);
static const struct medium packs = {.get = get, .get_part = get_part};

static int get(void *context, const struct object_type *type, uint64_t place, void **object)
{
    struct store *store = context;
    void *found =
        place_type(place) == type->number ? (void *)index_get(&store->places.objects, place) : NULL;
    if (found)
        return type->hold(store, *object = found), 0;
    auto_codec struct codec codec = {&packs, context, .type = type->number, .reading = true,
                                     .store = store};
    TRY(get_part(place, &codec));
    type->visit(&codec, &found);
    int result = codec_result(&codec);
    if (result < 0)
        return type->drop(store, type, found), result;
    if (!*type->place(store, found))
        place_remember(store, *type->place(store, found) = place, found);
    pages_note_written(store, type, found);
    *object = found;
    return 0;
}

int load_manifest(struct store *store, const char *name, part_visitor *visit, void *root)
{
    auto_codec struct codec codec = {&packs, store, .type = RECORD_PART, .reading = true,
                                     .store = store};
    TRY(manifest_read(store, name, &codec));
    visit(&codec, root);
    return codec_result(&codec);
}

int load_part(struct store *store, uint64_t place, part_visitor *visit, void *part)
{
    auto_codec struct codec codec = {&packs, store, .type = RECORD_PART, .reading = true,
                                     .store = store};
    TRY(get_part(place, &codec));
    visit(&codec, part);
    return codec_result(&codec);
}
