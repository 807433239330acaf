/* A record's place is one number: its pack, its offset and its type. Records are aligned, which
 * leaves the low bits to the type. An object in memory notes the place of its record, or 0, so that
 * it is written only once. The store maps places back to objects, so that it is read only once. */
#pragma once

#include "base/index.h"
#include "store/codec.h"

enum { RECORD_ALIGN = 32, PACK_OFFSET_BITS = 40 };

typedef VEC(uint64_t) place_list;

struct places {
    struct index objects; /* every object in memory that has a record, by its place */
    uint64_t pages;       /* how many of them are pages */
};

static inline uint64_t place_at(uint64_t pack, uint64_t offset, enum record_type type)
{
    return pack << PACK_OFFSET_BITS | offset | type;
}

static inline uint64_t place_pack(uint64_t place)
{
    return place >> PACK_OFFSET_BITS;
}

static inline uint64_t place_offset(uint64_t place)
{
    return place & (((uint64_t)1 << PACK_OFFSET_BITS) - RECORD_ALIGN);
}

static inline enum record_type place_type(uint64_t place)
{
    return place % RECORD_ALIGN;
}

void place_remember(struct store *store, uint64_t place, void *object);
/* For an object that is freed or about to change. One that has no place needs no store. */
void place_forget(struct store *store, uint64_t *place);
