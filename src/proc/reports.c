#include "proc/reports.h"

#include "proc/fd/watched.h"
#include "proc/memory/aio.h"

static bool has_thread(const struct process *process, pid_t task)
{
    return syscall(SYS_tgkill, process->host, task, 0) == 0;
}

/* One that has no record yet is looked at in full when it gets one. */
static struct process *find_caller(const struct processes *processes, pid_t task)
{
    bool is_leader = syscall(SYS_tgkill, task, task, 0) == 0;
    vec_each(process, &processes->all)
        if (is_leader ? (*process)->host == task : has_thread(*process, task))
            return *process;
    return NULL;
}

static void note_change(const struct processes *processes, const struct reported_call *call)
{
    struct process *caller = find_caller(processes, call->task);
    if (!caller)
        return;
    if (call->rule->report != REPORT_SETTING)
        caller->memory.was_advised = true;
    if (call->rule->report != REPORT_ADVICE)
        caller->generation = 0;
}

void processes_serve_report(struct processes *processes, struct reported_call *call)
{
    enum report report = call->rule->report;
    usage_add(processes->usage.reports, report);
    if (report == REPORT_OPTION)
        usage_add(processes->usage.options, (size_t)(call->rule - socket_options.rules));
    if (report == REPORT_WATCH && call->entries[0] >= 0)
        watched_note(processes->watched, processes->jail->root, call->entries[0]);
    if (report == REPORT_LOCK_ALL)
        usage_add(processes->usage.reports, REPORT_ADVICE);
    if (report == REPORT_ADVICE || report == REPORT_SETTING || report == REPORT_LOCK_ALL)
        note_change(processes, call);
    if (report == REPORT_AIO)
        aio_serve_report(&processes->aio, call);
    else
        call_allow(call);
}
