#include "store/page_io.h"

#include "base/io.h"

bool page_is_zero(const char *bytes)
{
    return !*bytes && memcmp(bytes, bytes + 1, PAGE_BYTES - 1) == 0;
}

int pages_keep(struct store *store, struct pages **map, uint64_t offset, const char *bytes)
{
    page_id id = pages_get(*map, offset);
    if (id > PAGE_UNKNOWN && memcmp(page_bytes(store, id), bytes, PAGE_BYTES) == 0)
        return 0;
    TRY(page_new(store, &id));
    memcpy(page_bytes(store, id), bytes, PAGE_BYTES);
    pages_set(store, map, offset, id);
    return 0;
}

int pages_keep_all(struct store *store, struct pages **map, uint64_t offset, const char *bytes,
                   uint64_t size)
{
    for (uint64_t at = 0; at < size; at += PAGE_BYTES) {
        if (page_is_zero(bytes + at))
            pages_clear(map, offset + at, offset + at + PAGE_BYTES);
        else
            TRY(pages_keep(store, map, offset + at, bytes + at));
    }
    return 0;
}

int pages_read_file(struct store *store, struct pages **map, uint64_t offset, int fd, uint64_t from,
                    uint64_t size)
{
    static char chunk[64 * PAGE_BYTES];
    for (uint64_t done = 0; done < size;) {
        ssize_t got = pread(fd, chunk, size - done < sizeof chunk ? size - done : sizeof chunk,
                            (off_t)(from + done));
        if (got < 0 && errno != EIO)
            return fail_errno("read");
        size_t filled = got > 0 ? (size_t)got : 0,
               whole = got > 0 ? (filled + PAGE_BYTES - 1) & -PAGE_BYTES : PAGE_BYTES;
        memset(chunk + filled, 0, whole - filled);
        TRY(pages_keep_all(store, map, offset + done, chunk, whole));
        done += whole;
    }
    return 0;
}

struct sink {
    const struct pages *map;
    int fd;
};

static int write_page(void *context, uint64_t offset, page_id id)
{
    const struct sink *sink = context;
    return pwrite(sink->fd, pages_bytes(sink->map, id), PAGE_BYTES, (off_t)offset) == PAGE_BYTES
               ? 0
               : fail_errno("write");
}

int pages_write_file(const struct pages *map, int fd)
{
    return pages_diff(NULL, map, 0, PAGES_END, write_page, &(struct sink){map, fd});
}
