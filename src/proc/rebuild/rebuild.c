#include "proc/rebuild/rebuild.h"

#include <sched.h>
#include <sys/prctl.h>
#include <sys/ptrace.h>
#include <sys/wait.h>

#include "base/io.h"
#include "proc/rebuild/fork_tree.h"
#include "proc/state/state.h"

static void plan_default_action(struct plan *plan, int signal)
{
    remote_address action = plan_data(plan, NULL, sizeof(struct signal_action));
    plan_add_with(plan, CALL_MAY_FAIL, rt_sigaction, signal, action, 0, 8);
}

/* It has no descriptor, so the file is number 0. A deleted one comes with the descriptors. */
static void plan_program(struct plan *plan, const struct locator *locator,
                         const struct process_image *saved)
{
    if (path_is_deleted(saved->program))
        return;
    remote_address path = plan_string(plan, locator_find(locator, saved->program));
    plan_add(plan, openat, AT_FDCWD, path, O_RDONLY | O_NOFOLLOW | O_NONBLOCK);
    state_plan_exec_facts(plan, saved, true);
    plan_add(plan, close, 0);
}

static int unpack(const struct processes *processes, struct process *process,
                  const struct template *template, const struct process_image *saved,
                  struct pages **pages)
{
    auto_plan struct plan plan = {0};
    template_plan_unpack(template, saved, &plan, pages);
    plan_program(&plan, processes->locator, saved);
    settings_plan_new_process(&plan, &saved->settings);
    if (saved->stop_signal)
        plan_default_action(&plan, saved->stop_signal);
    TRY(plan_run(&plan, process->tasks.at));
    process->generation = saved->generation;
    process->exec = saved->exec;
    process->exit_signal = saved->exit_signal;
    process->may_lock_future = saved->settings.locks_future;
    TRY(status_read(process->status_fd, &process->status));
    memcpy(process->status.name, saved->status.name, sizeof saved->status.name);
    TRY(memory_read_layout(&process->memory, process->dir));
    TRY(process_attach(process));
    return memory_assume(&process->memory, *pages);
}

/* The kernel drops the signals of job control in a process group that no shell could continue. */
static int stop_job(const struct processes *processes, struct process *process,
                    const struct process_image *saved)
{
    struct task *task = process->tasks.at;
    struct process *parent = processes_find(processes, saved->parent);
    auto_plan struct plan plan = {0};
    TRY(stub_stop_job(task, saved->stop_signal));
    if (!task->stop_signal)
        TRY(stub_stop_job(task, SIGSTOP));
    if (!parent || saved->wait_status)
        return 0;
    plan_add(&plan, wait4, saved->status.pid, 0, WUNTRACED | WNOHANG | __WALL, 0);
    return plan_run(&plan, parent->tasks.at);
}

static int make_threads(struct process *process, const struct process_image *saved)
{
    process->tasks.at->leads_threads = saved->threads.count > 1;
    for (size_t i = 1; i < saved->threads.count; i++) {
        vec_push(&process->tasks, (struct task){0});
        TRY(clone_as(&process->tasks.at[i - 1],
                     CLONE_VM | CLONE_FS | CLONE_FILES | CLONE_SIGHAND | CLONE_THREAD |
                         CLONE_SYSVSEM,
                     saved->threads.at[i].id, vec_last(&process->tasks)));
    }
    return 0;
}

int rebuild_start(const struct processes *processes, struct process *process,
                  const struct template *template, const struct process_image *saved)
{
    struct pages *pages = NULL;
    int result = unpack(processes, process, template, saved, &pages);
    pages_drop(pages);
    TRY(result);
    if (saved->stop_signal)
        TRY(stop_job(processes, process, saved));
    TRY(aio_restore(process, &saved->rings));
    return make_threads(process, saved);
}

/* What the template does not hold is put right as in a rewind. */
static int finish_memory(const struct processes *processes, struct process *process,
                         const struct process_image *saved)
{
    auto_plan struct plan plan = {.locator = processes->locator};
    auto_vec struct memory_rewind rewind = {0};
    TRY(memory_plan_rewind(&process->memory, saved->layout, saved->pages, &plan, &rewind));
    state_plan_directory(&plan, process, saved);
    TRY(plan_run(&plan, process->tasks.at));
    return memory_finish_rewind(&process->memory, saved->layout, saved->pages, &rewind);
}

int rebuild_finish(const struct processes *processes, struct process *process,
                   const struct process_image *saved)
{
    TRY(finish_memory(processes, process, saved));
    for (size_t i = 0; i < saved->threads.count; i++)
        TRY(state_start_thread(process, &process->tasks.at[i], saved, &saved->threads.at[i]));
    return 0;
}

int rebuild_zombie(struct process *process, struct process *parent,
                   const struct process_image *saved)
{
    struct task *task = process->tasks.at;
    auto_plan struct plan keep_children = {0};
    plan_default_action(&keep_children, SIGCHLD);
    TRY(plan_run(&keep_children, parent->tasks.at));
    auto_plan struct plan plan = {0};
    remote_address name = plan_string(&plan, saved->status.name);
    plan_add(&plan, prctl, PR_SET_NAME, name);
    plan_add(&plan, prctl, PR_SET_DUMPABLE, 0);
    if (WIFSIGNALED(saved->wait_status))
        plan_default_action(&plan, WTERMSIG(saved->wait_status));
    else
        plan_add(&plan, exit_group, WEXITSTATUS(saved->wait_status));
    int result = plan_run(&plan, task);
    if (result == 0) {
        ptrace(PTRACE_SETSIGMASK, task->host, sizeof(uint64_t), &(uint64_t){0});
        ptrace(PTRACE_CONT, task->host, 0, WTERMSIG(saved->wait_status));
        result = task_wait(task);
    }
    return task->state == TASK_DEAD ? 0 : result < 0 ? result : fail(-EIO, "it did not end");
}
