#include "store/pages.h"

#include "base/error.h"
#include "base/scope.h"
#include "store/places.h"

enum {
    FAN_BITS = 6,
    FAN = 1 << FAN_BITS,
    LEAF_SHIFT = 12,
    TOP_SHIFT = 48 - FAN_BITS,
};

struct pages {
    uint32_t references, used;
    struct store *store;
    uint64_t place;
    union {
        struct pages *below[FAN];
        page_id page[FAN];
    };
};

static unsigned slot_of(uint64_t offset, int shift)
{
    return (offset >> shift) & (FAN - 1);
}

struct pages *pages_hold(struct pages *map)
{
    if (map)
        map->references++;
    return map;
}

static void drop_node(struct pages *node, int shift)
{
    if (!node || --node->references)
        return;
    for (unsigned i = 0; i < FAN; i++) {
        if (shift == LEAF_SHIFT)
            page_drop(node->store, node->page[i]);
        else if (node->below[i])
            drop_node(node->below[i], shift - FAN_BITS);
    }
    place_forget(node->store, &node->place);
    free(node);
}

void pages_drop(struct pages *map)
{
    drop_node(map, TOP_SHIFT);
}

/* Makes the node at `link` exist and belong to this version alone. */
static struct pages *own(struct store *store, struct pages **link, int shift)
{
    struct pages *old = *link;
    if (old && old->references == 1)
        return place_forget(store, &old->place), old;
    struct pages *node = old ? copy_bytes(old, sizeof *old) : allocate(1, sizeof *node);
    node->references = 1;
    node->store = store;
    node->place = 0;
    for (unsigned i = 0; old && i < FAN; i++) {
        if (shift > LEAF_SHIFT)
            pages_hold(node->below[i]);
        else
            page_hold(store, node->page[i]);
    }
    if (old)
        old->references--;
    return *link = node;
}

page_id pages_get(const struct pages *map, uint64_t offset)
{
    for (int shift = TOP_SHIFT; map && shift > LEAF_SHIFT; shift -= FAN_BITS)
        map = map->below[slot_of(offset, shift)];
    return map ? map->page[slot_of(offset, LEAF_SHIFT)] : PAGE_NONE;
}

const void *pages_bytes(const struct pages *map, page_id id)
{
    return page_bytes(map->store, id);
}

static struct pages *own_leaf(struct store *store, struct pages **map, uint64_t offset)
{
    for (int shift = TOP_SHIFT; shift > LEAF_SHIFT; shift -= FAN_BITS) {
        struct pages *node = own(store, map, shift);
        map = &node->below[slot_of(offset, shift)];
        node->used += !*map;
    }
    return own(store, map, LEAF_SHIFT);
}

static void set_in(struct pages *leaf, uint64_t offset, page_id id)
{
    page_id *slot = &leaf->page[slot_of(offset, LEAF_SHIFT)];
    leaf->used += *slot == PAGE_NONE;
    page_drop(leaf->store, *slot);
    *slot = id;
}

void pages_set(struct store *store, struct pages **map, uint64_t offset, page_id id)
{
    set_in(own_leaf(store, map, offset), offset, id);
}

void pages_set_unknown(struct store *store, struct pages **map, uint64_t start, uint64_t end)
{
    for (struct pages *leaf = NULL; start < end; start += PAGE_BYTES) {
        leaf = leaf && slot_of(start, LEAF_SHIFT) ? leaf : own_leaf(store, map, start);
        set_in(leaf, start, PAGE_UNKNOWN);
    }
}

static void mark_held_in(struct pages **link, const struct pages *base, int shift)
{
    if (!*link || *link == base)
        return;
    struct pages *node = own((*link)->store, link, shift);
    for (unsigned i = 0; i < FAN; i++) {
        if (shift > LEAF_SHIFT)
            mark_held_in(&node->below[i], base ? base->below[i] : NULL, shift - FAN_BITS);
        else if (node->page[i] == PAGE_UNKNOWN)
            node->page[i] = PAGE_HELD;
    }
}

void pages_mark_held(struct pages **map, const struct pages *base)
{
    mark_held_in(map, base, TOP_SHIFT);
}

/* One node's view of a range of offsets. */
struct span {
    uint64_t base, start, end;
    int shift;
};

static uint64_t offset_of(struct span span, unsigned slot)
{
    return span.base + ((uint64_t)slot << span.shift);
}

static struct span descend(struct span span, unsigned slot)
{
    return (struct span){offset_of(span, slot), span.start, span.end, span.shift - FAN_BITS};
}

#define each_slot(i, span)                                                                         \
    for (unsigned i = (span).start > (span).base ? slot_of((span).start, (span).shift) : 0;        \
         i < FAN && offset_of(span, i) < (span).end; i++)

static bool any_in(const struct pages *node, struct span span)
{
    each_slot(i, span) {
        if (span.shift == LEAF_SHIFT ? node->page[i] != PAGE_NONE
                                     : node->below[i] && any_in(node->below[i], descend(span, i)))
            return true;
    }
    return false;
}

bool pages_any(const struct pages *map, uint64_t start, uint64_t end)
{
    return map && start < end && any_in(map, (struct span){0, start, end, TOP_SHIFT});
}

static uint64_t count_in(const struct pages *node, struct span span)
{
    uint64_t count = 0;
    if (span.shift == LEAF_SHIFT && span.start <= span.base && offset_of(span, FAN) <= span.end)
        return node->used;
    each_slot(i, span) {
        if (span.shift == LEAF_SHIFT)
            count += node->page[i] != PAGE_NONE;
        else if (node->below[i])
            count += count_in(node->below[i], descend(span, i));
    }
    return count;
}

uint64_t pages_count(const struct pages *map, uint64_t start, uint64_t end)
{
    return map && start < end ? count_in(map, (struct span){0, start, end, TOP_SHIFT}) : 0;
}

static void clear_in(struct pages **link, struct span span)
{
    struct pages *node = own((*link)->store, link, span.shift);
    each_slot(i, span) {
        if (span.shift == LEAF_SHIFT) {
            node->used -= node->page[i] != PAGE_NONE;
            page_drop(node->store, node->page[i]);
            node->page[i] = PAGE_NONE;
        } else if (node->below[i]) {
            clear_in(&node->below[i], descend(span, i));
            node->used -= !node->below[i];
        }
    }
    if (!node->used) {
        free(node);
        *link = NULL;
    }
}

void pages_clear(struct pages **map, uint64_t start, uint64_t end)
{
    if (pages_any(*map, start, end))
        clear_in(map, (struct span){0, start, end, TOP_SHIFT});
}

static int diff_in(const struct pages *from, const struct pages *to, struct span span,
                   page_visitor *visit, void *context)
{
    static const struct pages empty;
    from = from ? from : &empty;
    to = to ? to : &empty;
    each_slot(i, span) {
        if (span.shift == LEAF_SHIFT) {
            if (from->page[i] != to->page[i])
                TRY(visit(context, offset_of(span, i), to->page[i]));
        } else if (from->below[i] != to->below[i]) {
            TRY(diff_in(from->below[i], to->below[i], descend(span, i), visit, context));
        }
    }
    return 0;
}

int pages_diff(const struct pages *from, const struct pages *to, uint64_t start, uint64_t end,
               page_visitor *visit, void *context)
{
    if (from == to || start >= end)
        return 0;
    return diff_in(from, to, (struct span){0, start, end, TOP_SHIFT}, visit, context);
}

/* As an object, a page is its id. */
static page_id id_of(const void *object)
{
    return (page_id)(uintptr_t)object;
}

static void visit_page(struct codec *codec, void **object)
{
    page_id id = id_of(*object);
    if (!codec->reading && codec_require(codec, !page_is_unsaved(id)))
        codec->page = page_bytes(codec->store, id);
    else if (codec->reading && codec_try(codec, page_new(codec->store, &id)))
        codec_bytes(codec, page_bytes(codec->store, id), PAGE_BYTES);
    *object = (void *)(uintptr_t)id;
}

/* A bit for each slot that is in use, and a reference for each of those. */
static void visit_map(struct codec *codec, void **object)
{
    bool is_leaf = codec->type == RECORD_MAP;
    struct pages *node = codec->reading ? own(codec->store, (struct pages **)object, 0) : *object;
    uint64_t present = 0;
    for (unsigned i = 0; i < FAN; i++)
        present |= (uint64_t)(is_leaf ? node->page[i] != PAGE_NONE : node->below[i] != NULL) << i;
    codec_field(codec, present);
    node->used = (uint32_t)__builtin_popcountll(present);
    for (unsigned i = 0; i < FAN; i++) {
        void *below = is_leaf ? (void *)(uintptr_t)node->page[i] : node->below[i];
        if (!(present >> i & 1))
            continue;
        codec_object(codec, pages_type(codec->type - 1), &below);
        codec_require(codec, below);
        if (is_leaf)
            node->page[i] = id_of(below);
        else
            node->below[i] = below;
    }
}

static void hold_page(struct store *store, void *object)
{
    page_hold(store, id_of(object));
}

static void hold_map(struct store *store, void *map)
{
    (void)store;
    pages_hold(map);
}

static void drop_object(struct store *store, const struct object_type *type, void *object)
{
    if (type->number == RECORD_PAGE)
        page_drop(store, id_of(object));
    else
        drop_node(object, LEAF_SHIFT + (int)(type->number - RECORD_MAP) * FAN_BITS);
}

static uint64_t *place_of_page(struct store *store, void *object)
{
    return page_place(store, id_of(object));
}

static uint64_t *place_of_map(struct store *store, void *map)
{
    (void)store;
    return &((struct pages *)map)->place;
}

const struct object_type *pages_type(enum record_type number)
{
#define LEVEL(n)                                                                                   \
    {                                                                                              \
        RECORD_MAP + (n), visit_map, hold_map, drop_object, place_of_map                           \
    }
    static const struct object_type types[] = {
        {RECORD_PAGE, visit_page, hold_page, drop_object, place_of_page},
        LEVEL(0),
        LEVEL(1),
        LEVEL(2),
        LEVEL(3),
        LEVEL(4),
        LEVEL(5)};
    return &types[number - RECORD_PAGE];
}

void codec_pages(struct codec *codec, struct pages **map)
{
    codec_object(codec, pages_type(RECORD_BLOB_DIR - 1), map);
}
