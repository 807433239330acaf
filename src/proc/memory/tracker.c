#include "proc/memory/tracker.h"

#include <linux/userfaultfd.h>
#include <sys/ioctl.h>
#include <sys/mman.h>

#include "base/io.h"
#include "base/system.h"

/* The interface of Linux 6.7, for building with older headers. */
struct scan_request {
    uint64_t size, flags, start, end, walk_end, regions, region_count, max_pages;
    uint64_t inverted, all_of, any_of, report;
};
struct region {
    uint64_t start, end, categories;
};
#define SCAN_PAGES _IOWR('f', 16, struct scan_request)
enum { SCAN_PROTECT = 1 };
enum { REGISTERED = 1, WRITTEN = 2, FILE_PAGE = 4, PRESENT = 8, SWAPPED = 16, ZERO_PAGE = 32 };
enum { FEATURE_UNPOPULATED = 1 << 13, FEATURE_ASYNC = 1 << 15 };

typedef VEC(struct region) region_list;

/* The pages that are the process's own. Protecting any others would cost page tables for
 * untouched ranges, and leave markers that look like swapped pages. */
static const struct scan_request own_pages = {
    .inverted = FILE_PAGE | ZERO_PAGE,
    .all_of = FILE_PAGE | ZERO_PAGE,
    .any_of = PRESENT | SWAPPED,
    .report = WRITTEN | SWAPPED,
};

/* The prescan asks only for what is not write-protected, since the kernel has a fast loop for just
 * this request. The full scan then visits what that has found. */
static const struct scan_request prescan = {.all_of = WRITTEN, .report = WRITTEN};
/* Whether that includes ranges with no page table, so that it finds every dropped page. */
static bool prescan_sees_holes;

/* Areas of these sizes are worth a scan of their own, and a prescan before it. */
#define SEPARATE_AREA ((uint64_t)256 << 10)
#define LARGE_AREA ((uint64_t)4 << 20)
/* Protecting all of a mapping costs its page tables. */
#define CODE_MAX ((uint64_t)256 << 20)

static int scan(const struct tracker *tracker, struct scan_request request, remote_address start,
                remote_address end, region_list *regions)
{
    request.size = sizeof request;
    request.end = end;
    for (request.start = start; request.start < end; request.start = request.walk_end) {
        vec_reserve(regions, 512);
        request.regions = (uintptr_t)(regions->at + regions->count);
        /* The kernel gathers 512 at a time, and `walk_end` is right only within one batch. */
        request.region_count = 512;
        int found = ioctl(tracker->pagemap, SCAN_PAGES, &request);
        if (found < 0)
            return fail_errno("scan its pages");
        regions->count += (size_t)found;
    }
    return 0;
}

int tracker_start(struct tracker *tracker, int userfault)
{
    tracker->userfault = userfault;
    struct uffdio_api api = {.api = UFFD_API, .features = FEATURE_ASYNC | FEATURE_UNPOPULATED};
    return ioctl(userfault, UFFDIO_API, &api) < 0 ? fail_errno("asynchronous write protection") : 0;
}

static int register_range(const struct tracker *tracker, remote_address start, remote_address end)
{
    struct uffdio_register range = {{start, end - start}, UFFDIO_REGISTER_MODE_WP, 0};
    /* Before Linux 6.13, pages that mremap moved here still carry their protection. */
    struct uffdio_writeprotect unprotect = {range.range, 0};
    if (ioctl(tracker->userfault, UFFDIO_REGISTER, &range) < 0 ||
        (tracker->has_protected && ioctl(tracker->userfault, UFFDIO_WRITEPROTECT, &unprotect) < 0))
        return fail_errno("track its memory at %#lx", start);
    return 0;
}

int tracker_register(struct tracker *tracker, const struct layout *layout)
{
    static region_list regions;
    regions.count = 0;
    struct scan_request unregistered = {
        .inverted = REGISTERED, .all_of = REGISTERED, .report = REGISTERED};
    struct region all = {layout->areas.at[0].start, vec_last(&layout->areas)->end, 0};
    /* That scan walks each page that it finds, and at first it would find them all. */
    if (tracker->has_protected)
        TRY(scan(tracker, unregistered, all.start, all.end, &regions));
    else
        vec_push(&regions, all);
    const struct region *region = regions.at, *last = regions.at + regions.count;
    for (const struct area *area = layout->areas.at; area <= vec_last(&layout->areas); area++) {
        if (!area_is_private(area))
            continue;
        remote_address start = area->start;
        while (area < vec_last(&layout->areas) && area_is_private(area + 1) &&
               area[1].start == area->end)
            area++;
        while (region < last && region->end <= start)
            region++;
        for (const struct region *part = region; part < last && part->start < area->end; part++)
            TRY(register_range(tracker, part->start > start ? part->start : start,
                               part->end < area->end ? part->end : area->end));
    }
    tracker->has_protected = true;
    return 0;
}

static void mark_unknown(struct store *store, struct pages **pages, const struct region *region)
{
    if (region->categories & WRITTEN) {
        pages_set_unknown(store, pages, region->start, region->end);
        return;
    }
    /* A dropped page of a file mapping leaves a marker that looks like a swapped page. */
    for (remote_address at = region->start; at < region->end; at += PAGE_BYTES)
        if (pages_get(*pages, at) != PAGE_NONE)
            pages_set(store, pages, at, PAGE_UNKNOWN);
}

/* Brings the map up to date for one range. */
static int scan_range(const struct tracker *tracker, struct scan_request request,
                      remote_address start, remote_address end, struct pages **pages)
{
    static region_list regions;
    regions.count = 0;
    int result = scan(tracker, request, start, end, &regions);
    vec_each(region, &regions) {
        pages_clear(pages, start, region->start);
        if (region->categories)
            mark_unknown(tracker->store, pages, region);
        start = region->end;
    }
    if (result == 0)
        pages_clear(pages, start, end);
    return result;
}

/* Scans in full only what a prescan finds unprotected. */
static int scan_suspects(const struct tracker *tracker, struct scan_request request,
                         const struct area *area, struct pages **pages)
{
    static region_list suspects;
    suspects.count = 0;
    TRY(scan(tracker, prescan, area->start, area->end, &suspects));
    for (size_t first = 0, last = 0; first < suspects.count; first = ++last) {
        while (last + 1 < suspects.count &&
               suspects.at[last + 1].start - suspects.at[last].end <= TRACKER_GAP)
            last++;
        TRY(scan_range(tracker, request, suspects.at[first].start, suspects.at[last].end, pages));
    }
    return suspects.count > 0;
}

/* Telling file pages apart takes three quarters of a scan, and anonymous memory has none. */
static int scan_anonymous(const struct tracker *tracker, struct scan_request request,
                          const struct area *area, struct pages **pages)
{
    request.inverted = request.all_of = ZERO_PAGE;
    if (!prescan_sees_holes || area->end - area->start < LARGE_AREA ||
        !pages_any(*pages, area->start, area->end))
        return scan_range(tracker, request, area->start, area->end, pages);
    return scan_suspects(tracker, request, area, pages);
}

/* Code has no page of its own to lose, so all of it is protected, and a prescan finds a first
 * one. */
static int scan_code(const struct tracker *tracker, struct scan_request request,
                     const struct area *area, struct pages **pages)
{
    int found = scan_suspects(tracker, request, area, pages);
    if (found <= 0 || pages_any(*pages, area->start, area->end))
        return found;
    struct uffdio_writeprotect protect = {{area->start, area->end - area->start},
                                          UFFDIO_WRITEPROTECT_MODE_WP};
    return ioctl(tracker->userfault, UFFDIO_WRITEPROTECT, &protect) < 0
               ? fail_errno("track its code")
               : 0;
}

static bool is_separate(const struct area *area, const struct pages *pages)
{
    uint64_t size = area->end - area->start;
    return size >= SEPARATE_AREA &&
           (area_is_anonymous(area) || (size <= CODE_MAX && !(area->protection & PROT_WRITE) &&
                                        !pages_any(pages, area->start, area->end)));
}

int tracker_scan(const struct tracker *tracker, const struct layout *layout, bool protect,
                 struct pages **pages)
{
    struct scan_request request = own_pages;
    request.flags = protect ? SCAN_PROTECT : 0;
    const struct area *areas = layout->areas.at;
    remote_address done = 0;
    for (size_t first = 0, last = 0; first < layout->areas.count; first = ++last) {
        const struct area *area = &areas[first];
        if (!area_is_private(area))
            continue;
        pages_clear(pages, done, area->start);
        if (is_separate(area, *pages)) {
            TRY((area_is_anonymous(area) ? scan_anonymous : scan_code)(tracker, request, area,
                                                                       pages));
        } else {
            /* A run of other private areas takes one call, unless the stub lies within it. */
            while (last + 1 < layout->areas.count && area_is_private(&areas[last + 1]) &&
                   !is_separate(&areas[last + 1], *pages) &&
                   (areas[last].end > STUB_START || areas[last + 1].start < STUB_END))
                last++;
            TRY(scan_range(tracker, request, area->start, areas[last].end, pages));
        }
        done = areas[last].end;
    }
    pages_clear(pages, done, PAGES_END);
    return 0;
}

bool tracker_is_unwritten(const struct tracker *tracker, remote_address address)
{
    static region_list regions;
    regions.count = 0;
    address -= address % PAGE_BYTES;
    return scan(tracker, own_pages, address, address + PAGE_BYTES, &regions) == 0 &&
           regions.count && !regions.at->categories;
}

int tracker_protect(const struct tracker *tracker, remote_address start, remote_address end)
{
    static region_list regions;
    regions.count = 0;
    struct scan_request request = own_pages;
    /* Protecting the odd file page is cheaper than telling it apart. */
    request.inverted = request.all_of = ZERO_PAGE;
    request.flags = SCAN_PROTECT;
    return scan(tracker, request, start, end, &regions);
}

/* Drops protected pages in each way that page tables can show it, and prescans them. */
static int probe_prescan(const struct tracker *tracker, char *memory)
{
    remote_address start = (uintptr_t)memory, end = start + 2 * LARGE_AREA;
    auto_vec region_list regions = {0};
    TRY(register_range(tracker, start, end));
    memory[0] = memory[PAGE_BYTES] = 1;
    TRY(tracker_protect(tracker, start, end));
    madvise(memory, 2 * PAGE_BYTES, MADV_DONTNEED);
    TRY(scan(tracker, prescan, start, end, &regions));
    prescan_sees_holes = regions.count == 1 && regions.at->start == start && regions.at->end == end;
    return 0;
}

static int probe(void)
{
    auto_fd int userfault = (int)syscall(SYS_userfaultfd, TRACKER_FLAGS);
    if (userfault < 0)
        return fail_errno("userfaultfd");
    auto_fd int pagemap = open_at(AT_FDCWD, "/proc/self/pagemap", O_RDONLY);
    struct tracker tracker = {.pagemap = pagemap};
    TRY(pagemap);
    TRY(tracker_start(&tracker, userfault));
    char *memory =
        mmap(NULL, 2 * LARGE_AREA, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (memory == MAP_FAILED)
        return fail_errno("map memory");
    int result = probe_prescan(&tracker, memory);
    munmap(memory, 2 * LARGE_AREA);
    return result;
}

int tracker_probe(void)
{
    arch_machine(); /* once, for every keeper */
    int result = probe();
    if (result < 0)
        return system_blame_feature(fail_context(
            result, "this kernel cannot track written pages (CONFIG_USERFAULTFD is needed)"));
    return 0;
}
