/* A sandbox's records lie in packs: files in its directory that are only appended to. A fork has
 * hard links to its parent's. A record's place is its pack, its offset and its type. */
#pragma once

#include "base/index.h"
#include "store/codec.h"

enum { RECORD_ALIGN = 32, PACK_OFFSET_BITS = 40 };

/* Followed by the references and the bytes. The checksum covers all after it, seeded by the place.
 */
struct record_header {
    uint64_t checksum;
    uint32_t references, size;
};

typedef VEC(uint64_t) place_list;

/* The keeper's two directories. */
extern struct depot {
    int volumes, sandbox_dir;
} depot;

/* Every object in memory that has a record, by its place. */
extern struct index placed;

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

static inline uint64_t record_extent(const struct record_header *header)
{
    uint64_t size = sizeof *header + header->references * sizeof(uint64_t) + header->size;
    return (size + RECORD_ALIGN - 1) & -(uint64_t)RECORD_ALIGN;
}

void place_remember(uint64_t place, void *object);
/* For an object that is freed or about to change. */
void place_forget(uint64_t *place);
/* How many of the objects that have a place are pages. */
uint64_t places_of_pages(void);

/* Each has a pack of its own to append to, so that neither waits for the other. */
enum lane { LANE_BACKGROUND, LANE_DIRECT, LANES };

#define PACK_PREFIX "pack-"
#define PACK_NAME(number) SHORT_TEXT(PACK_PREFIX "%lu", number)

/* Takes up the packs of a directory. */
int packs_open(int volumes, int sandbox_dir);
void packs_close(void);
/* Links every pack and hold of another directory, and the manifest, into `member`. */
int packs_inherit(int parent, int sandbox_dir);
/* The highest number so far. */
uint64_t packs_last(void);
/* The lowest number of a pack that may still grow. */
uint64_t packs_first_growing(void);
/* Returns the pack to append to, which stays ours, and its end. */
int packs_tail(enum lane lane, uint64_t *number, uint64_t *end);
void packs_set_end(enum lane lane, uint64_t end);
void packs_remove(uint64_t number);

/* Fills an empty codec, after checking the record. */
int record_read(uint64_t place, struct codec *codec, struct record_header *header);
