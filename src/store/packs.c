#include "store/packs.h"

#include <stdio.h>
#include <sys/file.h>
#include <sys/stat.h>

#include "base/io.h"
#include "store/hash.h"
#include "store/store.h"

/* A pack that a fork shares is given back only whole, so none grows large. */
enum { PACK_FULL = 64 << 20, RECORD_MAX = 1 << 30 };

/* Negative if it is not open. */
static int fd_of(const struct packs *packs, uint64_t number)
{
    return (int)index_get(&packs->open, number) - 1;
}

static void close_pack(struct packs *packs, uint64_t number)
{
    int fd = fd_of(packs, number);
    close_fd(&fd);
    index_remove(&packs->open, number);
}

uint64_t pack_number(const char *name)
{
    return strncmp(name, PACK_PREFIX, strlen(PACK_PREFIX))
               ? 0
               : strtoull(name + strlen(PACK_PREFIX), NULL, 10);
}

int packs_open(struct store *store)
{
    auto_strings string_list names = {0};
    struct packs *packs = &store->packs;
    TRY(list_dir(store->sandbox_dir, &names));
    vec_each(name, &names)
        packs->last = pack_number(*name) > packs->last ? pack_number(*name) : packs->last;
    packs->last_found = packs->last;
    return 0;
}

void packs_become_fork(struct packs *packs)
{
    memset(packs->tails, 0, sizeof packs->tails);
    packs->last_found = packs->last;
}

void packs_free(struct packs *packs)
{
    for (; packs->last; packs->last--)
        close_pack(packs, packs->last);
    index_free(&packs->open);
}

int packs_pin(const struct packs *packs, struct packs *pinned, fd_list *fds)
{
    pinned->last = packs->last;
    for (uint64_t number = 1; number <= packs->last; number++) {
        if (fd_of(packs, number) < 0)
            continue;
        int fd = reopen(fd_of(packs, number), O_RDONLY);
        TRY(fd);
        index_put(&pinned->open, number, (uint64_t)fd + 1);
        vec_push(fds, fd);
        if (flock(fd, LOCK_SH) < 0)
            return fail_errno("lock %s", PACK_NAME(number));
    }
    return 0;
}

static int pack_fd(struct store *store, uint64_t number, int flags)
{
    int fd = fd_of(&store->packs, number);
    if (fd >= 0)
        return fd;
    TRY(fd = open_at(store->sandbox_dir, PACK_NAME(number), flags));
    index_put(&store->packs.open, number, (uint64_t)fd + 1);
    return fd;
}

uint64_t packs_first_growing(const struct store *store)
{
    uint64_t first = store->packs.last + 1;
    for (const struct pack_tail *tail = store->packs.tails; tail < store->packs.tails + LANES;
         tail++)
        first = tail->number && tail->number < first ? tail->number : first;
    return first;
}

int packs_tail(struct store *store, enum lane lane, uint64_t *number, uint64_t *end)
{
    struct pack_tail *tail = &store->packs.tails[lane];
    if (!tail->number || tail->end >= PACK_FULL) {
        TRY(pack_fd(store, store->packs.last + 1, O_RDWR | O_CREAT | O_EXCL));
        *tail = (struct pack_tail){++store->packs.last, 0};
    }
    *number = tail->number;
    *end = tail->end;
    return pack_fd(store, tail->number, O_RDWR);
}

void packs_set_end(struct store *store, enum lane lane, uint64_t end)
{
    store->packs.tails[lane].end = end;
}

int packs_replace(struct store *store, uint64_t number, const char *draft, int copy)
{
    int dir = store->sandbox_dir, old = fd_of(&store->packs, number);
    if (fsync(copy) < 0 || renameat(dir, draft, dir, PACK_NAME(number)) < 0 ||
        (old >= 0 && dup3(copy, old, O_CLOEXEC) < 0) || fsync(dir) < 0)
        return fail_errno("replace %s", PACK_NAME(number));
    return 0;
}

static int add_bytes(void *bytes, int dir, const struct dirent64 *entry)
{
    struct stat status;
    if (pack_number(entry->d_name) && fstatat(dir, entry->d_name, &status, 0) == 0)
        *(uint64_t *)bytes += (uint64_t)status.st_blocks * 512;
    return 0;
}

uint64_t packs_bytes(const struct store *store)
{
    uint64_t bytes = 0;
    auto_fd int dir = open_dir(store->sandbox_dir, ".");
    each_name(dir, add_bytes, &bytes);
    return bytes;
}

void packs_remove(struct store *store, uint64_t number)
{
    close_pack(&store->packs, number);
    unlinkat(store->sandbox_dir, PACK_NAME(number), 0);
    for (struct pack_tail *tail = store->packs.tails; tail < store->packs.tails + LANES; tail++)
        tail->number = tail->number == number ? 0 : tail->number;
}

static int damaged(uint64_t place)
{
    return fail(-EBADMSG, "the store is damaged: the record at byte %lu of %s fails its check",
                place_offset(place), PACK_NAME(place_pack(place)));
}

static bool is_sound(const void *record, size_t size, uint64_t place)
{
    uint64_t sum;
    memcpy(&sum, record, sizeof sum);
    return checksum((const char *)record + sizeof sum, size - sizeof sum, place) == sum;
}

/* Most records, and every page, take one read. */
static int read_raw(struct store *store, uint64_t place, buffer *raw, struct record_header *header)
{
    enum { FIRST = sizeof *header + PAGE_BYTES };
    int fd = place_pack(place) ? pack_fd(store, place_pack(place), O_RDONLY) : damaged(place);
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
    return is_sound(raw->at, size, place) ? 0 : damaged(place);
}

int record_read(struct store *store, uint64_t place, struct codec *codec,
                struct record_header *header)
{
    TRY(read_raw(store, place, &codec->bytes, header));
    codec->references.at =
        copy_bytes(codec->bytes.at + sizeof *header, header->references * sizeof(uint64_t));
    codec->references.count = header->references;
    codec->next_byte = codec->bytes.count - header->size;
    return 0;
}

/* How many of the records lie one after the other. */
static size_t count_adjacent(const uint64_t *places, size_t count)
{
    size_t run = 1;
    while (run < count && places[run] == places[run - 1] + sizeof(struct page_record))
        run++;
    return run;
}

/* The kernel reads ahead of one run by itself, but would wait for scattered ones in turn. */
static void prefetch(const struct packs *packs, const uint64_t *places, size_t count)
{
    for (size_t first = 0, run;
         first < count && (run = count_adjacent(places + first, count - first)) < count;
         first += run)
        posix_fadvise(fd_of(packs, place_pack(places[first])), (off_t)place_offset(places[first]),
                      (off_t)(run * sizeof(struct page_record)), POSIX_FADV_WILLNEED);
}

/* Returns how many are whole and sound, which is one at least. */
static int read_adjacent(const struct packs *packs, const uint64_t *places, size_t count,
                         struct page_record *records)
{
    ssize_t got = pread(fd_of(packs, place_pack(*places)), records, count * sizeof *records,
                        (off_t)place_offset(*places));
    if (got < 0)
        return fail_errno("read the store");
    size_t sound = 0;
    while (sound < (size_t)got / sizeof *records &&
           is_sound(&records[sound], offsetof(struct page_record, padding), places[sound]))
        sound++;
    return sound ? (int)sound : damaged(*places);
}

int records_read_pages(const struct store *store, const uint64_t *places, size_t count,
                       struct page_record *records)
{
    prefetch(&store->packs, places, count);
    for (size_t done = 0; done < count;) {
        int sound = read_adjacent(&store->packs, places + done,
                                  count_adjacent(places + done, count - done), records + done);
        if (sound < 0)
            return done ? (int)done : sound;
        done += (size_t)sound;
    }
    return (int)count;
}
