#include "proc/ptrace/asleep.h"

#include <sched.h>

#include "base/io.h"
#include "proc/ptrace/interrupted.h"

/* A task that was held this recently has slept too little for a look to be worth its cost. */
enum { RECENT_NS = 10000000 };

static buffer text;

static const char *read_about(const struct process *process, const struct task *task,
                              const char *name)
{
    return read_file(process->dir, SHORT_TEXT("task/%d/%s", task->host, name), &text) < 0 ? ""
                                                                                          : text.at;
}

static const char *value_of(const char *lines, const char *name)
{
    const char *line = strstr(lines, name), *colon = line ? strchr(line, ':') : NULL;
    return colon ? colon + 1 : "";
}

static struct last_run last_run_in(const char *lines)
{
    char *rest;
    int64_t milliseconds = strtoll(value_of(lines, "\nse.exec_start"), &rest, 10);
    return (struct last_run){
        .at = milliseconds * 1000000 + (*rest == '.' ? strtol(rest + 1, NULL, 10) : 0),
        .sleeps = strtoul(value_of(lines, "\nnr_voluntary_switches"), NULL, 10)};
}

void asleep_note(const struct process *process, struct task *task)
{
    task->last_run = (struct last_run){0};
    if (monotonic_ns() - task->released_at < RECENT_NS)
        return;
    char *end;
    const char *call = read_about(process, task, "syscall");
    uint64_t number = strtoull(call, &end, 10);
    if (end == call || !interrupted_may_time_out(number))
        return;
    task->last_run = last_run_in(read_about(process, task, "sched"));
    task->last_run.cpu = status_last_cpu(process->dir, task->host);
}

/* Each CPU has its own clock, which only a task on it can read. It stands still while the CPU is
 * stolen, so a reading from after a moment never puts that moment too early. */
struct reading {
    int64_t theirs, monotonic;
};

static struct reading read_clock(int cpu)
{
    cpu_set_t own, one;
    CPU_ZERO(&one);
    CPU_SET(cpu, &one);
    if (sched_getaffinity(0, sizeof own, &own) < 0 || sched_setaffinity(0, sizeof one, &one) < 0)
        return (struct reading){0};
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &(struct timespec){0}); /* brings the note up to date */
    bool is_read = read_file(AT_FDCWD, "/proc/thread-self/sched", &text) == 0;
    struct reading reading = {is_read ? last_run_in(text.at).at : 0, monotonic_ns()};
    sched_setaffinity(0, sizeof own, &own);
    return reading;
}

void asleep_backdate(const struct process *process, struct task *task)
{
    enum { DRIFT = 1024 }; /* the two clocks differ by less than one part in this many */
    static struct reading readings[CPU_SETSIZE];
    struct last_run run = task->last_run;
    task->last_run.at = 0;
    if (!run.at || run.cpu < 0 || run.cpu >= CPU_SETSIZE || task->state != TASK_HELD ||
        !interrupted_may_continue(task) || arch_is_continued(&task->regs))
        return;
    /* Its stop is one more sleep. After any other, it may be in a later call. */
    if (last_run_in(read_about(process, task, "sched")).sleeps != run.sleeps + 1)
        return;
    struct reading *reading = &readings[run.cpu];
    if (reading->theirs < run.at)
        *reading = read_clock(run.cpu);
    int64_t slept = reading->theirs - run.at, since = reading->monotonic - slept + slept / DRIFT;
    if (slept >= 0 && since < task->asleep_since)
        task->asleep_since = since;
}
