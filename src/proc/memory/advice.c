#include "proc/memory/advice.h"

#include <sys/mman.h>

#include "base/io.h"

enum { LOCK = -1, BY_MMAP = -2, LOCK_ON_FAULT = -3 };

/* Bit N + 1 of `advice` is for row N. */
static const struct {
    char flag[5];
    int advice;
} kinds[] = {{" dc ", MADV_DONTFORK},   {" dd ", MADV_DONTDUMP},
             {" hg ", MADV_HUGEPAGE},   {" nh ", MADV_NOHUGEPAGE},
             {" sr ", MADV_SEQUENTIAL}, {" rr ", MADV_RANDOM},
             {" mg ", MADV_MERGEABLE},  {" lo ", LOCK},
             {" gd ", BY_MMAP},         {" lf ", LOCK_ON_FAULT},
             {" bt ", BY_MMAP}};

/* What mmap sets with no report. MAP_STACK means no huge pages. */
enum { UNREPORTED = ADVICE_RESERVED | 2 << 3, LOCKS_ON_FAULT = 2 << 9 };

static size_t count_advised(const struct layout *layout)
{
    size_t count = 0;
    vec_each(area, &layout->areas)
        count += (area->advice & ~UNREPORTED) != 0;
    return count;
}

void advice_carry_over(const struct layout *from, struct layout *to)
{
    const struct area *old = from->areas.at, *end = old + from->areas.count;
    size_t unmoved = 0;
    vec_each(area, &to->areas) {
        while (old < end && old->end <= area->start)
            old++;
        if (old == end || old->kind != area->kind ||
            (old->start != area->start && old->end != area->end))
            continue;
        area->advice = old->advice;
        unmoved += old->start == area->start && old->end == area->end && old->advice & ~UNREPORTED;
    }
    to->advice = from->advice;
    if (unmoved != count_advised(from))
        to->advice = ADVICE_STALE;
    else if (to->advice == ADVICE_KNOWN && from->areas.count != to->areas.count)
        to->advice = ADVICE_GUESSED;
}

static unsigned parse_flags(const struct area *area, const char *flags)
{
    unsigned advice = strstr(flags, " nr ") ? 0 : ADVICE_RESERVED;
    for (size_t i = 0; area->kind != AREA_KERNEL && i < COUNT(kinds); i++)
        advice |= strstr(flags, kinds[i].flag) ? 2U << i : 0;
    return area->kind == AREA_STACK ? advice & ~ADVICE_GROWS_DOWN : advice;
}

int advice_read(int proc_dir, bool is_thorough, struct layout *layout)
{
    if (layout->advice < (is_thorough ? ADVICE_GUESSED : ADVICE_STALE))
        return 0;
    auto_vec buffer text = {0};
    TRY(read_file(proc_dir, "smaps", &text));
    struct area *area = layout->areas.at, *end = area + layout->areas.count;
    for (char *at = text.at, *flags; area < end && (flags = strstr(at, "\nVmFlags:"));) {
        remote_address start = strtoull(at, NULL, 16);
        at = flags + 1;
        strsep(&at, "\n");
        if (start == area->start) {
            area->advice = parse_flags(area, flags);
            area++;
        }
        if (!at)
            break;
    }
    layout->advice = ADVICE_KNOWN;
    return 0;
}

bool advice_can_become(const struct area *from, const struct area *to)
{
    return from->kind == AREA_KERNEL || (!(from->advice & ~to->advice & ~UNREPORTED) &&
                                         area_grows_down(from) == area_grows_down(to));
}

/* Locking fills the range, unless it is of the kind that waits for a fault. */
void advice_plan(struct plan *plan, unsigned advice, remote_address start, remote_address end)
{
    for (size_t i = 0; i < COUNT(kinds); i++) {
        if (!(advice & 2U << i))
            continue;
        if (kinds[i].advice == LOCK)
            plan_add_with(plan, CALL_MAY_FAIL, mlock2, start, end - start,
                          advice & LOCKS_ON_FAULT ? MLOCK_ONFAULT : 0);
        else if (kinds[i].advice >= 0)
            plan_add_with(plan, CALL_MAY_FAIL, madvise, start, end - start, kinds[i].advice);
    }
}
