#include "proc/state/settings.h"

#include <sys/mman.h>
#include <sys/prctl.h>

#include "base/host.h"
#include "base/io.h"

enum { BARRIER_REGISTRATIONS = 512, IO_PRIORITY_OF_THREAD = 1 };

static const struct {
    const char *name;
    size_t offset, size;
    const char *prefix; /* to write it back with */
} files[] = {
    {"oom_score_adj", offsetof(struct process_settings, oom_score), 8, ""},
    {"coredump_filter", offsetof(struct process_settings, dump_filter), 16, "0x"},
    {"loginuid", offsetof(struct process_settings, login), 16, ""},
};
enum { LOGIN = 2 }; /* only real root can set it, and nobody inside can set it again */

static const cpu_set_t *all_processors(void)
{
    static cpu_set_t own;
    if (!CPU_COUNT(&own))
        sched_getaffinity(0, sizeof own, &own);
    return &own;
}

size_t settings_ask_thread(struct plan *plan)
{
    size_t first = plan_add(plan, prctl, PR_GET_TIMERSLACK);
    plan_add(plan, ioprio_get, IO_PRIORITY_OF_THREAD, 0);
    plan_add(plan, prctl, PR_GET_SECUREBITS);
    return first;
}

static int read_scheduling(const struct task *task, struct scheduling *scheduling)
{
    if (syscall(SYS_sched_getattr, task->host, scheduling, sizeof *scheduling, 0) < 0)
        return fail_errno("read its priority");
    return 0;
}

static void read_processors(const struct task *task, cpu_set_t *processors)
{
    if (sched_getaffinity(task->host, sizeof *processors, processors) < 0 ||
        CPU_EQUAL(processors, all_processors()))
        CPU_ZERO(processors);
}

int settings_take_thread(const struct plan *plan, size_t first, const struct task *task,
                         struct thread_settings *settings)
{
    settings->timer_slack = plan_result(plan, first);
    settings->io_priority = plan_result(plan, first + 1);
    settings->secure_bits = plan_result(plan, first + 2);
    read_processors(task, &settings->processors);
    return read_scheduling(task, &settings->scheduling);
}

size_t settings_ask_process(struct plan *plan)
{
    size_t first = plan_add(plan, prctl, PR_GET_THP_DISABLE);
    plan_add_with(plan, CALL_MAY_FAIL, membarrier, BARRIER_REGISTRATIONS);
    return first;
}

/* Only a new mapping shows MCL_FUTURE: it cannot be dropped, and without MCL_ONFAULT it is there.
 */
static int read_future_locks(const struct process *process, int64_t *flags)
{
    auto_plan struct plan plan = {0};
    remote_address present = plan_data(&plan, NULL, 1);
    plan_add_with(&plan, CALL_KEEP, mmap, 0, PAGE_BYTES, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS,
                  -1);
    plan_add_with(&plan, CALL_USE(0), mincore, 0, PAGE_BYTES, present);
    size_t drop =
        plan_add_with(&plan, CALL_USE(0) | CALL_MAY_FAIL, madvise, 0, PAGE_BYTES, MADV_DONTNEED);
    plan_add_with(&plan, CALL_USE(0), munmap, 0, PAGE_BYTES);
    TRY(plan_run(&plan, process->tasks.at));
    if (plan_result(&plan, drop) < 0)
        *flags = MCL_FUTURE | (*(char *)plan_local(&plan, present) & 1 ? 0 : MCL_ONFAULT);
    return 0;
}

static void read_text(const struct process *process, size_t index, char *to)
{
    if (index == LOGIN && !host_has_all_ids())
        return;
    auto_fd int fd = openat(process->dir, files[index].name, O_RDONLY | O_CLOEXEC);
    if (fd < 0 || read(fd, to, files[index].size - 1) < 0)
        *to = 0;
}

int settings_take_process(const struct plan *plan, size_t first, const struct process *process,
                          struct process_settings *settings)
{
    int64_t barriers = plan_result(plan, first + 1);
    settings->huge_pages_off = plan_result(plan, first);
    settings->barriers = barriers > 0 ? barriers : 0;
    for (size_t i = 0; i < COUNT(files); i++)
        read_text(process, i, (char *)settings + files[i].offset);
    return process->may_lock_future ? read_future_locks(process, &settings->locks_future) : 0;
}

bool settings_same_scheduling(const struct task *task, int nice,
                              const struct thread_settings *settings)
{
    const struct scheduling *saved = &settings->scheduling;
    struct scheduling now;
    return read_scheduling(task, &now) == 0 && now.nice == nice && now.policy == saved->policy &&
           now.priority == saved->priority && now.flags == saved->flags;
}

bool settings_same_thread(const struct task *task, int nice, const struct thread_settings *settings)
{
    cpu_set_t processors;
    read_processors(task, &processors);
    return CPU_EQUAL(&processors, &settings->processors) &&
           syscall(SYS_ioprio_get, IO_PRIORITY_OF_THREAD, task->host) == settings->io_priority &&
           settings_same_scheduling(task, nice, settings);
}

static bool same_file(const struct process *process, const struct process_settings *settings,
                      size_t index)
{
    const char *saved = (const char *)settings + files[index].offset;
    char now[sizeof settings->dump_filter] = "";
    read_text(process, index, now);
    return !*saved || !*now || strncmp(saved, now, files[index].size) == 0;
}

bool settings_same_login(const struct process *process, const struct process_settings *settings)
{
    return same_file(process, settings, LOGIN);
}

bool settings_same_files(const struct process *process, const struct process_settings *settings)
{
    for (size_t i = 0; i < LOGIN; i++)
        if (!same_file(process, settings, i))
            return false;
    return true;
}

void settings_plan_new_process(struct plan *plan, const struct process_settings *settings)
{
    /* The first bit turns them off, and the others say with which exceptions. */
    if (settings->huge_pages_off)
        plan_add(plan, prctl, PR_SET_THP_DISABLE, 1, settings->huge_pages_off & ~1);
    for (int64_t command = 1; command < BARRIER_REGISTRATIONS; command <<= 1)
        if (settings->barriers & command)
            plan_add(plan, membarrier, command);
}

void settings_plan_new_thread(struct plan *plan, const struct process_settings *of_process,
                              const struct thread_settings *settings)
{
    struct scheduling scheduling = settings->scheduling;
    if (of_process->locks_future)
        plan_add(plan, mlockall, of_process->locks_future & (MCL_FUTURE | MCL_ONFAULT));
    if (!scheduling.policy && !scheduling.flags)
        return;
    scheduling.size = sizeof scheduling;
    scheduling.runtime = 0; /* the kernel's own time slice */
    remote_address at = plan_data(plan, &scheduling, sizeof scheduling);
    /* Like its priority, this is refused where the daemon has less right than it had. */
    plan_add_with(plan, CALL_MAY_FAIL, sched_setattr, 0, at, 0);
}

void settings_plan_process(struct plan *plan, const struct process *process,
                           const struct process_settings *settings)
{
    for (size_t i = 0; i < COUNT(files); i++) {
        const char *saved = (const char *)settings + files[i].offset;
        if (same_file(process, settings, i))
            continue;
        const char *text = SHORT_TEXT("%s%.*s", files[i].prefix, (int)files[i].size, saved);
        remote_address path = plan_string(plan, SHORT_TEXT("/proc/self/%s", files[i].name));
        remote_address at = plan_string(plan, text);
        plan_add(plan, prctl, PR_SET_DUMPABLE, 1); /* else its files are root's */
        plan_add_with(plan, CALL_KEEP, openat, AT_FDCWD, path, O_WRONLY);
        plan_add_with(plan, CALL_USE(0) | CALL_MAY_FAIL, write, 0, at, strlen(text));
        plan_add_with(plan, CALL_USE(0), close, 0);
    }
}

void settings_plan_thread(struct plan *plan, const struct task *task,
                          const struct thread_settings *settings)
{
    /* Another machine may have none of them. */
    if (!CPU_COUNT(&settings->processors) ||
        sched_setaffinity(task->host, sizeof settings->processors, &settings->processors) < 0)
        sched_setaffinity(task->host, sizeof settings->processors, all_processors());
    plan_add_with(plan, CALL_MAY_FAIL, ioprio_set, IO_PRIORITY_OF_THREAD, 0, settings->io_priority);
    plan_add(plan, prctl, PR_SET_TIMERSLACK, settings->timer_slack);
}
