#include "store/packs.h"

#include <sys/stat.h>

#include "base/io.h"
#include "store/blob_dir.h"
#include "store/hash.h"
#include "store/manifest.h"
#include "store/pages.h"

/* A pack that a fork shares is given back only whole, so none grows large. */
enum { PACK_FULL = 64 << 20, RECORD_MAX = 1 << 30 };

struct depot depot = {-1, -1};
struct index placed;

static struct index open_packs; /* descriptors, plus one */
static uint64_t last, placed_pages;
static struct tail {
    uint64_t number, end; /* the number is 0 for none */
} tails[LANES];

void place_remember(uint64_t place, void *object)
{
    index_put(&placed, place, (uintptr_t)object);
    placed_pages += place_type(place) == RECORD_PAGE;
}

void place_forget(uint64_t *place)
{
    if (*place)
        index_remove(&placed, *place);
    placed_pages -= place_type(*place) == RECORD_PAGE;
    *place = 0;
}

uint64_t places_of_pages(void)
{
    return placed_pages;
}

static void close_pack(uint64_t number)
{
    int fd = (int)index_get(&open_packs, number) - 1;
    close_fd(&fd);
    index_remove(&open_packs, number);
}

static uint64_t pack_number(const char *name)
{
    return strncmp(name, PACK_PREFIX, strlen(PACK_PREFIX))
               ? 0
               : strtoull(name + strlen(PACK_PREFIX), NULL, 10);
}

int packs_open(int volumes, int sandbox_dir)
{
    auto_strings string_list names = {0};
    depot = (struct depot){volumes, sandbox_dir};
    memset(tails, 0, sizeof tails);
    TRY(list_dir(sandbox_dir, &names));
    vec_each(name, &names)
        last = pack_number(*name) > last ? pack_number(*name) : last;
    return 0;
}

void packs_close(void)
{
    for (; last; last--)
        close_pack(last);
}

int packs_inherit(int parent, int sandbox_dir)
{
    auto_strings string_list names = {0};
    auto_fd int own = open_dir(parent, "."); /* forks would share the position of the other */
    TRY(own);
    TRY(list_dir(own, &names));
    vec_each(name, &names)
        if ((pack_number(*name) || strstr(*name, HOLD_SUFFIX) ||
             strcmp(*name, MANIFEST_WRITTEN) == 0) &&
            linkat(parent, *name, sandbox_dir, *name, 0) < 0)
            return fail_errno("share %s", *name);
    depot.sandbox_dir = sandbox_dir;
    memset(tails, 0, sizeof tails);
    return 0;
}

uint64_t packs_last(void)
{
    return last;
}

static int pack_fd(uint64_t number, int flags)
{
    int fd = (int)index_get(&open_packs, number) - 1;
    if (fd >= 0)
        return fd;
    TRY(fd = open_at(depot.sandbox_dir, PACK_NAME(number), flags));
    index_put(&open_packs, number, (uint64_t)fd + 1);
    return fd;
}

uint64_t packs_first_growing(void)
{
    uint64_t first = last + 1;
    for (const struct tail *tail = tails; tail < tails + LANES; tail++)
        first = tail->number && tail->number < first ? tail->number : first;
    return first;
}

int packs_tail(enum lane lane, uint64_t *number, uint64_t *end)
{
    struct tail *tail = &tails[lane];
    if (!tail->number || tail->end >= PACK_FULL) {
        TRY(pack_fd(last + 1, O_RDWR | O_CREAT | O_EXCL));
        *tail = (struct tail){++last, 0};
    }
    *number = tail->number;
    *end = tail->end;
    return pack_fd(tail->number, O_RDWR);
}

void packs_set_end(enum lane lane, uint64_t end)
{
    tails[lane].end = end;
}

void packs_remove(uint64_t number)
{
    close_pack(number);
    unlinkat(depot.sandbox_dir, PACK_NAME(number), 0);
    for (struct tail *tail = tails; tail < tails + LANES; tail++)
        tail->number = tail->number == number ? 0 : tail->number;
}

static int damaged(uint64_t place)
{
    return fail(-EBADMSG, "the store is damaged: the record at byte %lu of %s fails its check",
                place_offset(place), PACK_NAME(place_pack(place)));
}

/* Most records, and every page, take one read. */
static int read_raw(uint64_t place, buffer *raw, struct record_header *header)
{
    enum { FIRST = sizeof *header + PAGE_BYTES };
    int fd = place_pack(place) ? pack_fd(place_pack(place), O_RDONLY) : damaged(place);
    TRY(fd);
    vec_reserve(raw, FIRST);
    ssize_t got = pread(fd, raw->at, FIRST, (off_t)place_offset(place));
    if (got < (ssize_t)sizeof *header)
        return got < 0 ? fail_errno("read the store") : damaged(place);
    memcpy(header, raw->at, sizeof *header);
    size_t size = sizeof *header + header->references * sizeof(uint64_t) + header->size;
    if (size > RECORD_MAX)
        return damaged(place);
    vec_reserve(raw, size);
    if ((size_t)got < size && pread(fd, raw->at, size, (off_t)place_offset(place)) != (ssize_t)size)
        return damaged(place);
    raw->count = size;
    size_t skip = sizeof header->checksum;
    return checksum(raw->at + skip, size - skip, place) == header->checksum ? 0 : damaged(place);
}

int record_read(uint64_t place, struct codec *codec, struct record_header *header)
{
    TRY(read_raw(place, &codec->bytes, header));
    codec->references.at =
        copy_bytes(codec->bytes.at + sizeof *header, header->references * sizeof(uint64_t));
    codec->references.count = header->references;
    codec->next_byte = codec->bytes.count - header->size;
    return 0;
}
