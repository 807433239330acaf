#include "proc/memory/holder.h"

#include <sched.h>
#include <sys/mman.h>
#include <sys/ptrace.h>
#include <sys/resource.h>
#include <sys/wait.h>

#include "base/io.h"
#include "proc/memory/advice.h"

/* Copying a page takes about as long as forking this many. */
enum { FORKS_PER_COPY = 16, GAPS_MAX = 64 };
/* A gap has whole huge pages, since a cut within one would split it. */
#define HUGE_BYTES ((uint64_t)2 << 20)
#define GAP_LEAST (2 * HUGE_BYTES)

struct gap {
    remote_address start, end;
};

/* The ranges that a holder can do without. */
struct gaps {
    VEC(struct gap) all;
    const struct pages *pages;
    remote_address from; /* where the next can start */
    uint64_t resident;   /* about how many pages they have */
};

static void end_gap(struct gaps *gaps, remote_address at)
{
    struct gap gap = {(gaps->from + HUGE_BYTES - 1) & -HUGE_BYTES, at & -HUGE_BYTES};
    gaps->from = at + PAGE_BYTES;
    if (gap.start + GAP_LEAST > gap.end || gaps->all.count == GAPS_MAX)
        return;
    uint64_t resident = pages_count(gaps->pages, gap.start, gap.end);
    if (resident * PAGE_BYTES < GAP_LEAST)
        return;
    gaps->resident += resident;
    vec_push(&gaps->all, gap);
}

static int end_gap_if_written(void *gaps, uint64_t address, page_id id)
{
    if (page_is_unsaved(id))
        end_gap(gaps, address);
    return 0;
}

/* What the program has marked itself must stay marked. */
static void find_gaps(const struct memory *memory, struct gaps *gaps)
{
    gaps->pages = memory->pages;
    if (!memory->known || memory->layout->advice == ADVICE_STALE)
        return;
    vec_each(area, &memory->layout->areas) {
        if (area->kind != AREA_ANONYMOUS || area->shared || area_grows_down(area) ||
            area->advice & ADVICE_NOT_FORKED)
            continue;
        gaps->from = area->start;
        pages_diff(memory->known, memory->pages, area->start, area->end, end_gap_if_written, gaps);
        end_gap(gaps, area->end);
    }
}

static int advise_gaps(struct task *task, const struct gaps *gaps, int advice, unsigned how)
{
    auto_plan struct plan plan = {0};
    vec_each(gap, &gaps->all)
        plan_add_with(&plan, how, madvise, gap->start, gap->end - gap->start, advice);
    return plan_run(&plan, task);
}

/* With no exit signal, so that the parent hears nothing. */
static int clone_quietly(struct task *parent, uint64_t flags, struct task *child)
{
    auto_plan struct plan plan = {0};
    plan_add(&plan, clone, flags);
    task_set_options(parent, PTRACE_O_TRACECLONE);
    int result = plan_run(&plan, parent);
    task_set_options(parent, 0);
    TRY(result);
    *child = (struct task){
        .host = parent->newborn, .id = (pid_t)plan_result(&plan, 0), .state = TASK_STOPPING};
    return task_await(child);
}

int helper_start(struct task *parent, struct task *helper)
{
    return clone_quietly(parent, CLONE_VM, helper);
}

int helper_end(struct task *parent, struct task *helper)
{
    task_kill(helper);
    auto_plan struct plan plan = {0};
    if (helper->id)
        plan_add(&plan, wait4, helper->id, 0, __WALL, 0);
    return plan_run(&plan, parent);
}

/* By way of a helper that ends, so that the holder is a child of init. */
static int fork_orphan(struct task *parent, struct task *holder)
{
    struct task helper = {0};
    int result = helper_start(parent, &helper);
    if (result == 0)
        result = clone_quietly(&helper, 0, holder);
    TRY(helper_end(parent, &helper));
    return result;
}

static int park(struct task *task, const struct layout *layout)
{
    auto_plan struct plan plan = {0};
    remote_address name = plan_string(&plan, HOLDER_NAME);
    plan_add(&plan, close_range, 0, UINT_MAX, 0);
    plan_add(&plan, setsid, 0);
    plan_add(&plan, prctl, PR_SET_NAME, name);
    vec_each(area, &layout->areas)
        if (area->shared)
            plan_add(&plan, munmap, area->start, area->end - area->start);
    TRY(plan_run(&plan, task));
    prlimit(task->host, RLIMIT_LOCKS, &(struct rlimit){0, RLIM_INFINITY},
            NULL); /* its command's tag */
    registers regs = task->regs;
    task_set_options(task, PTRACE_O_TRACEEXIT);
    TRY(arch_enter_call(&regs, layout->vdso, &(struct call){.number = SYS_exit_group}));
    TRY(task_run(task, &regs, PTRACE_CONT));
    int status = task_wait(task);
    return status >> 16 == PTRACE_EVENT_EXIT ? 0 : fail(-ESRCH, "the holder did not stop");
}

/* A fork lacks what is marked MADV_DONTFORK. */
static int save_unforked(const struct holder *holder, struct memory *memory)
{
    struct layout *own = NULL;
    auto_fd int maps = open_at(AT_FDCWD, SHORT_TEXT("/proc/%d/maps", holder->task.host), O_RDONLY);
    TRY(maps);
    TRY(layout_read(-1, maps, false, &own));
    int result = 0;
    for (size_t i = 0; i <= own->areas.count && result >= 0; i++) {
        remote_address start = i ? own->areas.at[i - 1].end : 0;
        result = memory_save(memory, memory->bytes, false, &start,
                             i < own->areas.count ? own->areas.at[i].start : PAGES_END, SIZE_MAX);
    }
    layout_drop(own);
    return result;
}

static void release(struct holder *holder)
{
    struct held *held = holder->memory.held;
    if (held && held->state == HELD_WAITING)
        held->state = HELD_LOST;
    memory_close(&holder->memory);
    if (holder->task.state == TASK_HELD) {
        kill(holder->task.host, SIGKILL);
        ptrace(PTRACE_DETACH, holder->task.host, 0, 0);
    }
}

static int take_over(struct holder *holder, struct memory *memory)
{
    TRY(holder->memory.bytes =
            open_at(AT_FDCWD, SHORT_TEXT("/proc/%d/mem", holder->task.host), O_RDONLY));
    TRY(save_unforked(holder, memory));
    return park(&holder->task, memory->layout);
}

int holder_start(struct process *process, struct process_image *image, uint64_t pages,
                 holder_list *holders)
{
    struct holder holder = {.pid = process->status.pid, .pages = pages};
    memory_init(&holder.memory, process->memory.store, 0);
    struct task *task = process->tasks.at;
    auto_vec struct gaps gaps = {0};
    find_gaps(&process->memory, &gaps);
    if (pages * FORKS_PER_COPY + gaps.resident <
        (process->status.resident_kilobytes << 10) / PAGE_BYTES)
        return 0;
    bool is_forked = advise_gaps(task, &gaps, MADV_DONTFORK, CALL_MAY_FAIL) == 0 &&
                     fork_orphan(task, &holder.task) == 0;
    int result = advise_gaps(task, &gaps, MADV_DOFORK, 0);
    if (result < 0 || !is_forked || take_over(&holder, &process->memory) < 0)
        return release(&holder), result;
    image->pages = memory_leave_to(&process->memory, &holder.memory);
    vec_push(holders, holder);
    return 1;
}

int holder_drain(struct holder *holder, size_t most)
{
    struct memory *memory = &holder->memory;
    TRY(memory_save(memory, memory->bytes, true, &holder->done, PAGES_END, most));
    holder->pages -= holder->pages < most ? holder->pages : most;
    if (holder->done < PAGES_END)
        return 0;
    memory->held->saved = memory_finish_save(memory);
    memory->held->state = HELD_SAVED;
    return 1;
}

void holder_fill_in(const struct holder *holder, struct image *image)
{
    vec_each(process, &image->processes)
        if (process->status.pid == holder->pid)
            held_fill_in(holder->memory.held, holder->memory.store, &process->pages);
}

void holders_release_last(holder_list *holders)
{
    release(&holders->at[--holders->count]);
}

void holders_release(holder_list *holders)
{
    vec_each(holder, holders)
        release(holder);
    vec_free(holders);
}
