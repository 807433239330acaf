/* A sandbox's records lie in packs: files in its directory that are only appended to. A fork has
 * hard links to its parent's. */
#pragma once

#include "store/arena.h"
#include "store/places.h"

/* Followed by the references and the bytes. The checksum covers all after it, seeded by the place.
 */
struct record_header {
    uint64_t checksum;
    uint32_t references, size;
};

struct page_record {
    struct record_header header;
    char bytes[PAGE_BYTES], padding[RECORD_ALIGN - sizeof(struct record_header)];
};

static inline uint64_t record_extent(const struct record_header *header)
{
    uint64_t size = sizeof *header + header->references * sizeof(uint64_t) + header->size;
    return (size + RECORD_ALIGN - 1) & -(uint64_t)RECORD_ALIGN;
}

/* Each has a pack of its own to append to, so that neither waits for the other. */
enum lane { LANE_BACKGROUND, LANE_DIRECT, LANES };

#define PACK_PREFIX "pack-"
#define PACK_NAME(number) SHORT_TEXT(PACK_PREFIX "%lu", number)

struct packs {
    struct index open;   /* descriptors, plus one, by number */
    uint64_t last;       /* the highest number so far */
    uint64_t last_found; /* of those that this keeper did not start */
    struct pack_tail {
        uint64_t number, end; /* the number is 0 for none */
    } tails[LANES];
};

/* Takes up the packs of the sandbox's directory. */
int packs_open(struct store *store);
/* The parent goes on appending to its packs, so a fork starts new ones. */
void packs_become_fork(struct packs *packs);
void packs_free(struct packs *packs);
/* Opens the open packs anew, with locks that keep holes from being punched, and lists those
 * descriptors too. Free `pinned` even on failure. */
int packs_pin(const struct packs *packs, struct packs *pinned, fd_list *fds);
/* 0 for a name that is not a pack's. */
uint64_t pack_number(const char *name);
/* The lowest number of a pack that may still grow. */
uint64_t packs_first_growing(const struct store *store);
/* Returns the pack to append to, which stays ours, and its end. */
int packs_tail(struct store *store, enum lane lane, uint64_t *number, uint64_t *end);
void packs_set_end(struct store *store, enum lane lane, uint64_t end);
/* Puts a synced copy with the same places in a pack's stead. `copy` is open on the file `draft`. */
int packs_replace(struct store *store, uint64_t number, const char *draft, int copy);
/* What they take on the disk. */
uint64_t packs_bytes(const struct store *store);
void packs_remove(struct store *store, uint64_t number);

/* Fills an empty codec, after checking the record. */
int record_read(struct store *store, uint64_t place, struct codec *codec,
                struct record_header *header);
/* For pages of the arena, whose packs are open since they were written or read. Returns how many it
 * read before any failure, and fails if that is none. */
int records_read_pages(const struct store *store, const uint64_t *places, size_t count,
                       struct page_record *records);
