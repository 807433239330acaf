#include "store/collect.h"

#include <sys/file.h>
#include <sys/stat.h>

#include "base/fault.h"
#include "base/io.h"
#include "store/manifest.h"
#include "store/pages.h"
#include "store/store.h"

/* For each pack, a bit for each RECORD_ALIGN bytes. */
struct marks {
    struct store *store;
    place_list *packs;
    place_list stack;
    string_list blob_dirs;
};

static void marks_free(struct marks *marks)
{
    for (uint64_t i = 0; i <= marks->store->packs.last; i++)
        vec_free(&marks->packs[i]);
    free(marks->packs);
    vec_free(&marks->stack);
    string_list_free(&marks->blob_dirs);
}

static bool is_marked(const place_list *bits, uint64_t unit)
{
    return unit / 64 < bits->count && bits->at[unit / 64] >> unit % 64 & 1;
}

static void mark(place_list *bits, uint64_t unit, uint64_t units)
{
    while (bits->count <= (unit + units) / 64)
        vec_push(bits, 0);
    for (; units; unit++, units--)
        bits->at[unit / 64] |= (uint64_t)1 << unit % 64;
}

static int reach(struct marks *marks, uint64_t place)
{
    uint64_t unit = place_offset(place) / RECORD_ALIGN;
    if (!place || place_pack(place) > marks->store->packs.last ||
        is_marked(&marks->packs[place_pack(place)], unit))
        return 0;
    struct record_header header = {.size = PAGE_BYTES};
    auto_codec struct codec codec = {.reading = true};
    if (place_type(place) != RECORD_PAGE)
        TRY(record_read(marks->store, place, &codec, &header));
    mark(&marks->packs[place_pack(place)], unit, record_extent(&header) / RECORD_ALIGN);
    vec_each(reference, &codec.references)
        vec_push(&marks->stack, *reference);
    char *name = NULL;
    if (place_type(place) == RECORD_BLOB_DIR)
        codec_string(&codec, &name);
    if (name)
        vec_push(&marks->blob_dirs, name);
    return 0;
}

static int reach_all(struct marks *marks)
{
    static const char *const manifests[] = {MANIFEST_WRITTEN, MANIFEST_DURABLE};
    for (size_t i = 0; i < COUNT(manifests); i++) {
        auto_codec struct codec codec = {0};
        int result = manifest_read(marks->store, manifests[i], &codec);
        if (result != -ENOENT)
            TRY(result);
        vec_each(reference, &codec.references)
            vec_push(&marks->stack, *reference);
    }
    const struct index *placed = &marks->store->places.objects;
    for (size_t i = 0; i < placed->size; i++)
        if (placed->slots[i].key)
            vec_push(&marks->stack, placed->slots[i].key);
    while (marks->stack.count)
        TRY(reach(marks, marks->stack.at[--marks->stack.count]));
    return 0;
}

static bool block_is_used(const place_list *bits, uint64_t block)
{
    _Static_assert(PAGE_BYTES / RECORD_ALIGN == 128, "a block is two words");
    return (2 * block < bits->count && bits->at[2 * block]) ||
           (2 * block + 1 < bits->count && bits->at[2 * block + 1]);
}

/* A fork may need anything in a pack that it has a link to, and a reader in one that it locks. */
static void punch_holes(const struct store *store, uint64_t number, const place_list *bits)
{
    struct stat status;
    auto_fd int fd = open_at(store->sandbox_dir, PACK_NAME(number), O_WRONLY);
    if (fd < 0 || fstat(fd, &status) < 0 || status.st_nlink > 1 || flock(fd, LOCK_EX | LOCK_NB) < 0)
        return;
    uint64_t blocks = (uint64_t)status.st_size / PAGE_BYTES;
    for (uint64_t first = 0, end = 0; first < blocks; first = ++end) {
        while (end < blocks && !block_is_used(bits, end))
            end++;
        if (end > first)
            fallocate(fd, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, (off_t)(first * PAGE_BYTES),
                      (off_t)((end - first) * PAGE_BYTES));
    }
}

static int copy_used(int from, int to, const place_list *bits, off_t size)
{
    char block[PAGE_BYTES];
    if (ftruncate(to, size) < 0)
        return fail_errno("copy a pack");
    for (off_t at = 0; at < size; at += PAGE_BYTES) {
        ssize_t length = size - at < (off_t)PAGE_BYTES ? size - at : (off_t)PAGE_BYTES;
        if (block_is_used(bits, (uint64_t)at / PAGE_BYTES) &&
            (pread(from, block, (size_t)length, at) != length ||
             pwrite(to, block, (size_t)length, at) != length))
            return fail_errno("copy a pack");
    }
    return 0;
}

static bool is_mostly_garbage(const struct stat *pack, const place_list *bits)
{
    enum { LEAST = 256 << 10 };
    uint64_t used = 0;
    for (uint64_t block = 0; 2 * block < bits->count; block++)
        used += block_is_used(bits, block) ? PAGE_BYTES : 0;
    return (uint64_t)pack->st_blocks * 512 > 2 * used + LEAST;
}

/* A failure, as on a full disk, leaves the pack as it is. */
static void unshare_pack(struct store *store, uint64_t number, const place_list *bits)
{
    static const char draft[] = "copy-of-pack.draft";
    struct stat status;
    auto_fd int fd = open_at(store->sandbox_dir, PACK_NAME(number), O_RDONLY);
    if (fd < 0 || fstat(fd, &status) < 0 || status.st_nlink == 1 ||
        !is_mostly_garbage(&status, bits) || flock(fd, LOCK_EX | LOCK_NB) < 0)
        return;
    auto_fd int copy = open_at(store->sandbox_dir, draft, O_RDWR | O_CREAT | O_TRUNC);
    if (copy < 0 || copy_used(fd, copy, bits, status.st_size) < 0 ||
        packs_replace(store, number, draft, copy) < 0)
        unlinkat(store->sandbox_dir, draft, 0);
}

int store_collect(struct store *store, const place_list *roots, enum unsharing unsharing)
{
    scoped(marks_free) struct marks marks = {
        store, .packs = allocate(store->packs.last + 1, sizeof *marks.packs)};
    dump_forget_parts(store);
    vec_assign(&marks.stack, roots);
    TRY(reach_all(&marks));
    for (uint64_t number = 1; number <= store->packs.last; number++) {
        fault_point("amid-collection");
        if (marks.packs[number].count && unsharing != UNSHARE_NONE &&
            (unsharing == UNSHARE_ALL || number > store->packs.last_found))
            unshare_pack(store, number, &marks.packs[number]);
        if (marks.packs[number].count)
            punch_holes(store, number, &marks.packs[number]);
        else
            packs_remove(store, number);
    }
    string_list_sort(&marks.blob_dirs);
    int removed = blob_dir_keep_holds(store->sandbox_dir, &marks.blob_dirs);
    TRY(removed);
    store->blob_dirs.sweep_due |= removed > 0;
    return 0;
}
