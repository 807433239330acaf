#include "proc/memory/memory.h"

#include <sys/mman.h>
#include <sys/pidfd.h>

#include "base/io.h"

void memory_init(struct memory *memory, struct store *store, pid_t pid)
{
    *memory = (struct memory){
        .store = store, .pid = pid, .maps = -1, .bytes = -1, .tracker = {-1, -1, false, store}};
}

void memory_close(struct memory *memory)
{
    close_fd(&memory->maps);
    close_fd(&memory->bytes);
    close_fd(&memory->tracker.userfault);
    close_fd(&memory->tracker.pagemap);
    layout_drop(memory->layout);
    pages_drop(memory->pages);
    pages_drop(memory->known);
    held_release(&memory->held);
    memory_init(memory, memory->store, memory->pid);
}

int memory_read_layout(struct memory *memory, int proc_dir)
{
    if (memory->maps < 0)
        TRY(memory->maps = open_at(proc_dir, "maps", O_RDONLY));
    TRY(layout_read(proc_dir, memory->maps, memory->was_advised, &memory->layout));
    memory->was_advised = false;
    return 0;
}

static int take_userfault(struct memory *memory, int pidfd, struct task *task)
{
    auto_plan struct plan make = {0};
    auto_plan struct plan drop = {0};
    plan_add(&make, userfaultfd, TRACKER_FLAGS);
    TRY(plan_run(&make, task));
    int theirs = (int)plan_result(&make, 0);
    int ours = pidfd_getfd(pidfd, theirs, 0);
    int result =
        ours < 0 ? fail_errno("take its userfaultfd") : tracker_start(&memory->tracker, ours);
    plan_add(&drop, close, theirs);
    TRY(plan_run(&drop, task));
    return result;
}

/* Chromium keeps everything out of the low addresses by a mapping that it never uses. */
static bool is_only_reserved(const struct layout *layout, int proc_dir)
{
    uint64_t entries[(STUB_END - STUB_START) / PAGE_BYTES], used = 0;
    const struct area *area = layout->areas.at;
    while (area < vec_last(&layout->areas) && area->end <= STUB_START)
        area++;
    if (area->start > STUB_START || area->end < STUB_END || !area_is_anonymous(area) ||
        area->protection)
        return false;
    auto_fd int pagemap = open_at(proc_dir, "pagemap", O_RDONLY);
    if (pread(pagemap, entries, sizeof entries, STUB_START / PAGE_BYTES * sizeof *entries) !=
        sizeof entries)
        return false;
    for (size_t i = 0; i < COUNT(entries); i++)
        used |= entries[i] >> 62; /* present or swapped */
    return !used;
}

int memory_ensure_stub(struct memory *memory, int proc_dir, struct task *task)
{
    if (memory->layout->has_stub)
        return 0;
    TRY(stub_install(task, memory->layout->vdso, is_only_reserved(memory->layout, proc_dir)));
    return memory_read_layout(memory, proc_dir);
}

int memory_attach(struct memory *memory, int proc_dir, int pidfd, struct task *task)
{
    if (memory->bytes < 0)
        TRY(memory->bytes = open_at(proc_dir, "mem", O_RDWR));
    if (memory->tracker.pagemap < 0)
        TRY(memory->tracker.pagemap = open_at(proc_dir, "pagemap", O_RDONLY));
    TRY(memory_ensure_stub(memory, proc_dir, task));
    return memory->tracker.userfault < 0 ? take_userfault(memory, pidfd, task) : 0;
}

static void set_known(struct memory *memory, struct pages *pages)
{
    pages_hold(pages_hold(pages));
    pages_drop(memory->pages);
    pages_drop(memory->known);
    memory->pages = memory->known = pages;
}

/* Pages that a holder has lost are still in the process, unless they have been written since. With
 * no known version, the next capture reads them from there. */
static void take_from_holder(struct memory *memory)
{
    const struct held *held = memory->held;
    if (!held || held->state == HELD_WAITING)
        return;
    if (held->state == HELD_LOST) {
        pages_drop(memory->known);
        memory->known = NULL;
    } else if (memory->pages == memory->known) {
        held_fill_in(held, memory->store, &memory->pages);
        set_known(memory, memory->pages);
    } else {
        held_fill_in(held, memory->store, &memory->pages);
        held_fill_in(held, memory->store, &memory->known);
    }
    held_release(&memory->held);
}

static int count_page(void *count, uint64_t address, page_id id)
{
    (void)address;
    *(int *)count += page_is_unsaved(id);
    return 0;
}

int memory_scan(struct memory *memory)
{
    int count = 0;
    take_from_holder(memory);
    TRY(tracker_register(&memory->tracker, memory->layout));
    TRY(tracker_scan(&memory->tracker, memory->layout, true, &memory->pages));
    pages_diff(memory->known, memory->pages, 0, PAGES_END, count_page, &count);
    return count;
}

struct gathering {
    page_list pages;
    struct store *store;
    size_t most;
    remote_address end;
};

static int add_unknown(void *context, uint64_t address, page_id id)
{
    struct gathering *gathering = context;
    if (!page_is_unsaved(id))
        return 0;
    if (gathering->pages.count == gathering->most)
        return gathering->end = address, -EAGAIN;
    TRY(page_new(gathering->store, &id));
    return page_list_add(&gathering->pages, address, id);
}

int memory_save(struct memory *memory, int bytes, bool may_share, remote_address *start,
                remote_address end, size_t most)
{
    auto_vec struct gathering written = {.store = memory->store, .most = most, .end = end};
    int result = pages_diff(memory->known, memory->pages, *start, end, add_unknown, &written);
    if (result == 0 || result == -EAGAIN)
        result = may_share ? pages_read_sharing(memory->store, bytes, &written.pages)
                           : pages_read(memory->store, memory->pid, bytes, &written.pages);
    vec_each(page, &written.pages) {
        if (result == 0)
            pages_set(
                memory->store, &memory->pages, page->address,
                page_unless_same(memory->store, page->id, pages_get(memory->known, page->address)));
        else
            page_drop(memory->store, page->id);
    }
    *start = written.end;
    return result;
}

static int stop_at_once(void *context, uint64_t address, page_id id)
{
    (void)context, (void)address, (void)id;
    return -1;
}

/* Pages that were written with what they had leave a map that is equal, but not the same. */
struct pages *memory_finish_save(struct memory *memory)
{
    bool differs = pages_diff(memory->known, memory->pages, 0, PAGES_END, stop_at_once, NULL) < 0;
    set_known(memory, differs ? memory->pages : memory->known);
    return pages_hold(memory->pages);
}

struct pages *memory_leave_to(struct memory *memory, struct memory *copy)
{
    pages_mark_held(&memory->pages, memory->known);
    copy->pages = pages_hold(memory->pages);
    copy->known = pages_hold(memory->known);
    copy->held = held_new(memory->pages);
    memory->held = held_share(copy->held);
    set_known(memory, memory->pages);
    return pages_hold(memory->pages);
}

enum { DROP_EVEN_IF_LOCKED = 24 }; /* MADV_DONTNEED_LOCKED */

struct rewind_walk {
    struct plan *plan;
    page_list *writes;
    remote_address drop_end;
};

static int plan_page(void *context, uint64_t address, page_id id)
{
    struct rewind_walk *walk = context;
    if (id != PAGE_NONE)
        return page_list_add(walk->writes, address, id);
    if (walk->drop_end == address)
        vec_last(&walk->plan->calls)->arguments[1] += PAGE_BYTES;
    else
        plan_add(walk->plan, madvise, address, PAGE_BYTES, DROP_EVEN_IF_LOCKED);
    walk->drop_end = address + PAGE_BYTES;
    return 0;
}

int memory_plan_rewind(struct memory *memory, const struct layout *layout,
                       const struct pages *pages, struct plan *plan, struct memory_rewind *rewind)
{
    take_from_holder(memory);
    if (!memory->is_current) {
        TRY(tracker_register(&memory->tracker, memory->layout));
        TRY(tracker_scan(&memory->tracker, memory->layout, false, &memory->pages));
    }
    size_t before = plan->calls.count;
    TRY(layout_plan_change(plan, memory->layout, layout, &memory->pages));
    rewind->remapped = plan->calls.count > before || layout_has_objects(layout);
    struct rewind_walk walk = {plan, &rewind->writes, UINT64_MAX};
    return pages_diff(memory->pages, pages, 0, PAGES_END, plan_page, &walk);
}

static int protect_written(const struct memory *memory, const page_list *writes)
{
    for (size_t first = 0, last = 0; first < writes->count; first = ++last) {
        while (last + 1 < writes->count &&
               writes->at[last + 1].address - writes->at[last].address <= TRACKER_GAP)
            last++;
        TRY(tracker_protect(&memory->tracker, writes->at[first].address,
                            writes->at[last].address + PAGE_BYTES));
    }
    return 0;
}

int memory_finish_rewind(struct memory *memory, struct layout *layout, struct pages *pages,
                         const struct memory_rewind *rewind)
{
    /* A new range merges with its neighbours only if it is registered before it is written. */
    if (rewind->remapped) {
        TRY(tracker_register(&memory->tracker, layout));
        /* The next reading starts from this one, which has the advice. */
        layout_hold(layout);
        layout_drop(memory->layout);
        memory->layout = layout;
    }
    TRY(pages_write(memory->store, memory->pid, memory->bytes, &rewind->writes));
    TRY(protect_written(memory, &rewind->writes));
    set_known(memory, pages);
    return 0;
}

int memory_assume(struct memory *memory, struct pages *pages)
{
    TRY(tracker_register(&memory->tracker, memory->layout));
    TRY(tracker_protect(&memory->tracker, 0, USER_SPACE_END));
    set_known(memory, pages);
    memory->is_current = true;
    return 0;
}
