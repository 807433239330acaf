#include "proc/advice.h"

#include <sys/mman.h>

#include "base/io.h"

enum { LARGE_KILOBYTES = 128 << 10, LOCK = -1 };

/* Bit N + 1 of `advice` is for row N. */
static const struct {
    char flag[5];
    int advice;
} kinds[] = {{" dc ", MADV_DONTFORK},   {" dd ", MADV_DONTDUMP},
             {" hg ", MADV_HUGEPAGE},   {" nh ", MADV_NOHUGEPAGE},
             {" sr ", MADV_SEQUENTIAL}, {" rr ", MADV_RANDOM},
             {" mg ", MADV_MERGEABLE},  {" lo ", LOCK}};

void advice_carry_over(const struct layout *from, struct layout *to)
{
    const struct area *old = from->areas.at, *end = old + from->areas.count;
    vec_each(area, &to->areas) {
        while (old < end && old->end <= area->start)
            old++;
        if (old < end && old->kind == area->kind &&
            (old->start == area->start || old->end == area->end))
            area->advice = old->advice;
    }
    to->is_advised = from->is_advised && from->areas.count == to->areas.count;
}

static unsigned parse_flags(const char *flags)
{
    unsigned advice = strstr(flags, " nr ") ? 0 : ADVICE_RESERVED;
    for (size_t i = 0; i < COUNT(kinds); i++)
        advice |= strstr(flags, kinds[i].flag) ? 2U << i : 0;
    return advice;
}

int advice_read(int proc_dir, uint64_t resident_kilobytes, struct layout *layout)
{
    if (layout->is_advised || resident_kilobytes > LARGE_KILOBYTES)
        return 0;
    auto_vec buffer text = {0};
    TRY(read_file(proc_dir, "smaps", &text));
    struct area *area = layout->areas.at, *end = area + layout->areas.count;
    for (char *at = text.at, *flags; area < end && (flags = strstr(at, "\nVmFlags:"));) {
        remote_address start = strtoull(at, NULL, 16);
        at = flags + 1;
        strsep(&at, "\n");
        if (start == area->start)
            (area++)->advice = parse_flags(flags);
        if (!at)
            break;
    }
    layout->is_advised = true;
    return 0;
}

void advice_plan(struct plan *plan, const struct layout *layout)
{
    vec_each(area, &layout->areas) {
        for (size_t i = 0; area->kind != AREA_KERNEL && i < COUNT(kinds); i++) {
            if (!(area->advice & 2U << i))
                continue;
            if (kinds[i].advice == LOCK)
                plan_add_with(plan, CALL_MAY_FAIL, mlock2, area->start, area->end - area->start,
                              MLOCK_ONFAULT);
            else
                plan_add_with(plan, CALL_MAY_FAIL, madvise, area->start, area->end - area->start,
                              kinds[i].advice);
        }
    }
}
