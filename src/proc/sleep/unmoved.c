#include "proc/sleep/unmoved.h"

#include <sched.h>

#include "base/io.h"
#include "proc/sleep/waits.h"

enum {
    SETTLING_NS = 5000000, /* for a thread that was let go to get back into its call */
    RSEQ_LEAST = 32,
};

bool unmoved_at_a_glance(const struct process *process, const struct process_image *saved)
{
    return !saved->stop_signal && process->tasks.count == saved->threads.count &&
           tracker_is_unwritten(&process->memory.tracker,
                                arch_stack_pointer(&saved->threads.at->regs));
}

static bool is_in_libc(const struct layout *layout, remote_address address)
{
    static const char *const names[] = {"/libc.so", "/libc-", "/libpthread", "/ld-musl-"};
    vec_each(area, &layout->areas) {
        const char *name = address < area->end ? strrchr(area->path, '/') : NULL;
        for (size_t i = 0; name && i < COUNT(names); i++)
            if (strncmp(name, names[i], strlen(names[i])) == 0)
                return true;
        if (address < area->end)
            break;
    }
    return false;
}

/* The file has "running", or the call's number, six arguments, the stack pointer and the place. */
static int waits_as_saved(const struct process *process, const struct task *task,
                          const struct thread_image *thread)
{
    static buffer text;
    struct call call;
    uint64_t now[9];
    TRY(read_file(process->dir, SHORT_TEXT("task/%d/syscall", task->host), &text));
    if (*text.at == 'r')
        return -EAGAIN;
    char *at = text.at;
    for (size_t i = 0; i < COUNT(now); i++)
        now[i] = strtoull(at, &at, 0);
    return arch_stopped_call(&thread->regs, &call) &&
           memcmp(now + 1, call.arguments, sizeof call.arguments) == 0 &&
           now[7] == arch_stack_pointer(&thread->regs) && now[8] == arch_place(&thread->regs);
}

static bool all_wait_as_saved(const struct process *process, const struct process_image *saved,
                              int64_t patience)
{
    for (size_t i = 0; i < saved->threads.count; i++) {
        const struct task *task = process_task(process, saved->threads.at[i].id, i);
        int result = -ESRCH;
        while (task && (result = waits_as_saved(process, task, &saved->threads.at[i])) == -EAGAIN &&
               monotonic_ns() < task->released_at + patience)
            sched_yield();
        if (result <= 0)
            return false;
    }
    return true;
}

/* It is exact while no thread is on a CPU. */
static int64_t read_run_time(const struct process *process)
{
    clockid_t clock;
    struct timespec time;
    return clock_getcpuclockid(process->host, &clock) == 0 && clock_gettime(clock, &time) == 0
               ? nanoseconds_of(time)
               : -1;
}

struct comparison {
    const struct process *process;
    const struct process_image *saved;
};

/* The kernel notes the CPU in a thread's rseq area as it lets the thread go. Such a page says
 * nothing about having run, so it must not be the one that a call would push to. */
static int check_written(void *context, uint64_t address, page_id id)
{
    const struct comparison *comparison = context;
    const struct pages *pages = comparison->saved->pages;
    char now[PAGE_BYTES], was[PAGE_BYTES];
    page_id before = pages_get(pages, address);
    if (id != PAGE_UNKNOWN || before == PAGE_NONE || page_is_unsaved(before) ||
        pages_read_one(pages, before, was) < 0 ||
        !task_read(comparison->process->tasks.at, address, now, sizeof now))
        return -1;
    bool has_rseq = false;
    vec_each(thread, &comparison->saved->threads) {
        uint64_t offset = thread->rseq.address - address;
        if (address + PAGE_BYTES - arch_stack_pointer(&thread->regs) < PAGE_BYTES + FRAME_MAX)
            return -1;
        if (offset <= PAGE_BYTES - RSEQ_LEAST)
            has_rseq = memcpy(now + offset, was + offset, RSEQ_LEAST);
    }
    return has_rseq && memcmp(now, was, sizeof now) == 0 ? 0 : -1;
}

/* Whether the program's own code cannot come back here without writing to its stack. */
static bool waits_in_libc(const struct process *process, const struct layout *layout,
                          const registers *regs)
{
    remote_address caller = arch_unpushed_return(process->host, regs);
    return is_in_libc(layout, arch_place(regs)) && (!caller || is_in_libc(layout, caller));
}

/* Only deltabox puts a thread into the stub. */
static bool waits_are_known(const struct process *process, const struct process_image *saved)
{
    vec_each(thread, &saved->threads)
        if (!(arch_is_continued(&thread->regs) ||
              waits_in_libc(process, saved->layout, &thread->regs)) ||
            !wait_can_go_on(process, &thread->regs))
            return false;
    return true;
}

bool unmoved_was_proven(const struct process *process)
{
    return read_run_time(process) == process->rest.run_time;
}

bool unmoved_prove(struct process *process, const struct process_image *saved, bool is_trusted)
{
    if (!waits_are_known(process, saved))
        return false;
    if (is_trusted)
        return true;
    if (!unmoved_was_proven(process) && !all_wait_as_saved(process, saved, SETTLING_NS))
        return false;
    int64_t run_time = read_run_time(process);
    if (run_time < 0 || memory_compare(&process->memory, saved->pages, check_written,
                                       &(struct comparison){process, saved}) < 0)
        return false;
    process->rest.run_time = run_time;
    return true;
}

bool unmoved_since(const struct process *process, const struct process_image *saved)
{
    return all_wait_as_saved(process, saved, 0) && unmoved_was_proven(process);
}
