#include "proc/memory/holder.h"

#include <sched.h>
#include <sys/ptrace.h>
#include <sys/resource.h>
#include <sys/wait.h>

#include "base/io.h"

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
static int save_unforked(struct holder *holder)
{
    struct memory *memory = &holder->process->memory;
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
    close_fd(&holder->bytes);
    if (holder->task.state == TASK_HELD) {
        kill(holder->task.host, SIGKILL);
        ptrace(PTRACE_DETACH, holder->task.host, 0, 0);
    }
}

bool holder_start(struct process *process, struct process_image *image, uint64_t pages,
                  holder_list *holders)
{
    struct holder holder = {.bytes = -1, .process = process, .image = image, .pages = pages};
    if (fork_orphan(process->tasks.at, &holder.task) < 0 ||
        (holder.bytes = open_at(AT_FDCWD, SHORT_TEXT("/proc/%d/mem", holder.task.host), O_RDONLY)) <
            0 ||
        save_unforked(&holder) < 0 || park(&holder.task, process->memory.layout) < 0)
        return release(&holder), false;
    vec_push(holders, holder);
    return true;
}

int holders_drain(holder_list *holders, size_t most)
{
    struct holder *holder = vec_last(holders);
    struct memory *memory = &holder->process->memory;
    TRY(memory_save(memory, holder->bytes, true, &holder->done, PAGES_END, most));
    if (holder->done == PAGES_END) {
        holder->image->pages = memory_finish_save(memory);
        release(holder);
        holders->count--;
    }
    return 0;
}

void holders_release(holder_list *holders)
{
    vec_each(holder, holders)
        release(holder);
    vec_free(holders);
}
