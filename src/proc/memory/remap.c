/* Plans the calls that turn one layout into another. Both are walked side by side and cut at every
 * edge of either. A piece with the same backing on both sides keeps its pages, and any other is
 * mapped anew or unmapped. */
#include <sys/mman.h>

#include "base/io.h"
#include "proc/memory/advice.h"

/* A plan, and the area whose file its kept result is open on. Neighbours mostly have the same. */
struct mapper {
    struct plan *plan;
    const struct area *open;
};

static void plan_close(struct mapper *mapper)
{
    if (mapper->open)
        plan_add_with(mapper->plan, CALL_USE(0), close, 0);
    mapper->open = NULL;
}

static void plan_open(struct mapper *mapper, const struct area *area)
{
    if (mapper->open && mapper->open->may_write == area->may_write &&
        strcmp(mapper->open->path, area->path) == 0)
        return;
    plan_close(mapper);
    remote_address path =
        plan_string(mapper->plan, locator_find(mapper->plan->locator, area->path));
    int access = area->may_write ? O_RDWR : O_RDONLY;
    plan_add_with(mapper->plan, CALL_KEEP, openat, AT_FDCWD, path,
                  access | O_NOFOLLOW | O_NONBLOCK);
    mapper->open = area;
}

static void plan_map(struct mapper *mapper, const struct area *area, remote_address at,
                     uint64_t skip, uint64_t size, int protection)
{
    int flags = MAP_FIXED | (area->shared ? MAP_SHARED : MAP_PRIVATE);
    if (area_is_anonymous(area)) {
        flags |= MAP_ANONYMOUS | (area->advice & ADVICE_RESERVED ? 0 : MAP_NORESERVE) |
                 (area_grows_down(area) ? MAP_GROWSDOWN : 0);
        plan_add(mapper->plan, mmap, at, size, protection, flags, -1, 0);
        return;
    }
    plan_open(mapper, area);
    plan_add_with(mapper->plan, CALL_USE(4), mmap, at, size, protection, flags, 0,
                  area->offset + skip);
}

void area_plan_map(struct plan *plan, const struct area *area, remote_address at, int protection)
{
    scoped(plan_close) struct mapper mapper = {plan, NULL};
    plan_map(&mapper, area, at, 0, area->end - area->start, protection);
}

static bool same_backing(const struct area *a, const struct area *b)
{
    if (a->kind != b->kind || a->shared != b->shared || !advice_can_become(a, b))
        return false;
    /* A shared mapping of a file opened for reading cannot be made writable. */
    if (b->may_write && !a->may_write)
        return false;
    return area_is_anonymous(a) ||
           (strcmp(a->path, b->path) == 0 && a->offset - a->start == b->offset - b->start);
}

static int plan_segment(struct mapper *mapper, const struct area *from, const struct area *to,
                        remote_address start, remote_address end, struct pages **pages)
{
    if (to && area_comes_with_object(to)) {
        advice_plan(mapper->plan, to->advice, start, end);
        return pages_clear(pages, start, end), 0;
    }
    if (from && to && same_backing(from, to)) {
        if (area_protection(from) != area_protection(to))
            plan_add(mapper->plan, mprotect, start, end - start, area_protection(to));
        advice_plan(mapper->plan, to->advice & ~from->advice, start, end);
        return 0;
    }
    if ((from && from->kind == AREA_KERNEL) || (to && to->kind == AREA_KERNEL))
        return fail(-ENOTSUP, "it has moved its vdso");
    if (to) {
        plan_map(mapper, to, start, start - to->start, end - start, area_protection(to));
        advice_plan(mapper->plan, to->advice, start, end);
    } else if (from) {
        plan_add(mapper->plan, munmap, start, end - start);
    }
    pages_clear(pages, start, end);
    return 0;
}

/* The area that holds `at`, if any. Lowers `*end` to the next edge in this layout. */
static const struct area *area_at(const struct layout *layout, size_t *index, remote_address at,
                                  remote_address *end)
{
    while (*index < layout->areas.count && layout->areas.at[*index].end <= at)
        ++*index;
    if (*index == layout->areas.count)
        return NULL;
    const struct area *area = &layout->areas.at[*index];
    remote_address edge = area->start <= at ? area->end : area->start;
    *end = edge < *end ? edge : *end;
    return area->start <= at ? area : NULL;
}

int layout_plan_change(struct plan *plan, const struct layout *from, const struct layout *to,
                       struct pages **pages)
{
    scoped(plan_close) struct mapper mapper = {plan, NULL};
    size_t i = 0, j = 0;
    for (remote_address at = 0, end; (from != to || layout_has_objects(to)) && at < USER_SPACE_END;
         at = end) {
        end = USER_SPACE_END;
        const struct area *old = area_at(from, &i, at, &end);
        const struct area *new = area_at(to, &j, at, &end);
        TRY(plan_segment(&mapper, old, new, at, end, pages));
    }
    return 0;
}
