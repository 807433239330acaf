#include "proc/tracker.h"

#include <linux/userfaultfd.h>
#include <sys/ioctl.h>

#include "base/io.h"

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

int tracker_probe(void)
{
    struct tracker tracker;
    auto_fd int userfault = (int)syscall(SYS_userfaultfd, TRACKER_FLAGS);
    int result = userfault < 0 ? fail_errno("userfaultfd") : tracker_start(&tracker, userfault);
    if (result < 0)
        return fail_context(result, "this kernel cannot track written pages (Linux 6.8 or newer "
                                    "with CONFIG_USERFAULTFD is needed)");
    return 0;
}

static int register_range(const struct tracker *tracker, remote_address start, remote_address end)
{
    struct uffdio_register range = {{start, end - start}, UFFDIO_REGISTER_MODE_WP, 0};
    /* Before Linux 6.13, pages that mremap moved here still carry their protection. */
    struct uffdio_writeprotect unprotect = {range.range, 0};
    if (ioctl(tracker->userfault, UFFDIO_REGISTER, &range) < 0 ||
        ioctl(tracker->userfault, UFFDIO_WRITEPROTECT, &unprotect) < 0)
        return fail_errno("track its memory at %#lx", start);
    return 0;
}

int tracker_register(const struct tracker *tracker, const struct layout *layout)
{
    static region_list regions;
    regions.count = 0;
    struct scan_request unregistered = {
        .inverted = REGISTERED, .all_of = REGISTERED, .report = REGISTERED};
    TRY(scan(tracker, unregistered, layout->areas.at[0].start, vec_last(&layout->areas)->end,
             &regions));
    const struct region *region = regions.at, *last = regions.at + regions.count;
    vec_each(area, &layout->areas) {
        while (region < last && region->end <= area->start)
            region++;
        for (const struct region *part = region;
             area_is_private(area) && part < last && part->start < area->end; part++)
            TRY(register_range(tracker, part->start > area->start ? part->start : area->start,
                               part->end < area->end ? part->end : area->end));
    }
    return 0;
}

static void mark_unknown(struct pages **pages, const struct region *region)
{
    for (remote_address at = region->start; at < region->end; at += PAGE_BYTES) {
        /* A dropped page of a file mapping leaves a marker that looks like a swapped page. */
        if (region->categories & WRITTEN || pages_get(*pages, at) != PAGE_NONE)
            pages_set(pages, at, PAGE_UNKNOWN);
    }
}

static int scan_range(const struct tracker *tracker, remote_address start, remote_address end,
                      bool protect, struct pages **pages)
{
    static region_list regions;
    regions.count = 0;
    struct scan_request request = own_pages;
    request.flags = protect ? SCAN_PROTECT : 0;
    int result = scan(tracker, request, start, end, &regions);
    vec_each(region, &regions) {
        pages_clear(pages, start, region->start);
        if (region->categories)
            mark_unknown(pages, region);
        start = region->end;
    }
    if (result == 0)
        pages_clear(pages, start, end);
    return result;
}

int tracker_scan(const struct tracker *tracker, const struct layout *layout, bool protect,
                 struct pages **pages)
{
    /* Runs of private areas are scanned in one call each. */
    remote_address start = 0, end = 0, done = 0;
    for (size_t i = 0; i <= layout->areas.count; i++) {
        const struct area *area = i < layout->areas.count ? &layout->areas.at[i] : NULL;
        if (area && area_is_private(area)) {
            start = start < end ? start : area->start;
            end = area->end;
        } else if (start < end) {
            pages_clear(pages, done, start);
            TRY(scan_range(tracker, start, end, protect, pages));
            done = start = end;
        }
    }
    pages_clear(pages, done, PAGES_END);
    return 0;
}

int tracker_protect(const struct tracker *tracker, remote_address start, remote_address end)
{
    static region_list regions;
    regions.count = 0;
    struct scan_request request = own_pages;
    request.flags = SCAN_PROTECT;
    return scan(tracker, request, start, end, &regions);
}
