#include "proc/rebuild.h"

#include <sched.h>
#include <sys/prctl.h>
#include <sys/ptrace.h>
#include <sys/wait.h>

#include "base/error.h"
#include "proc/state.h"
#include "proc/tree.h"

static int unpack(struct process *process, const struct template *template,
                  const struct process_image *saved, struct pages **pages)
{
    auto_plan struct plan plan = {0};
    template_plan_unpack(template, saved, &plan, pages);
    state_plan_exec_facts(&plan, saved, true);
    TRY(plan_run(&plan, process->tasks.at));
    process->lineage = saved->lineage;
    process->exec = saved->exec;
    TRY(status_read(process->status_fd, &process->status));
    memcpy(process->status.name, saved->status.name, sizeof saved->status.name);
    TRY(memory_read_layout(&process->memory, process->dir));
    TRY(process_attach(process));
    return memory_assume(&process->memory, *pages);
}

int rebuild_start(struct process *process, const struct template *template,
                  const struct process_image *saved)
{
    struct pages *pages = NULL;
    int result = unpack(process, template, saved, &pages);
    pages_drop(pages);
    return result;
}

/* What the template does not hold is put right as in a rewind. */
static int finish_memory(struct process *process, const struct process_image *saved)
{
    auto_plan struct plan plan = {0};
    auto_vec struct memory_rewind rewind = {0};
    TRY(memory_plan_rewind(&process->memory, saved->layout, saved->pages, &plan, &rewind));
    state_plan_directory(&plan, process, saved);
    TRY(plan_run(&plan, process->tasks.at));
    return memory_finish_rewind(&process->memory, saved->layout, saved->pages, &rewind);
}

int rebuild_finish(struct process *process, const struct process_image *saved)
{
    TRY(finish_memory(process, saved));
    process->tasks.at->leads_threads = saved->threads.count > 1;
    for (size_t i = 1; i < saved->threads.count; i++) {
        vec_push(&process->tasks, (struct task){0});
        TRY(clone_as(&process->tasks.at[i - 1],
                     CLONE_VM | CLONE_FS | CLONE_FILES | CLONE_SIGHAND | CLONE_THREAD |
                         CLONE_SYSVSEM,
                     saved->threads.at[i].id, vec_last(&process->tasks)));
    }
    for (size_t i = 0; i < saved->threads.count; i++)
        TRY(state_start_thread(process, &process->tasks.at[i], saved, &saved->threads.at[i]));
    return 0;
}

static void plan_default_action(struct plan *plan, int signal)
{
    remote_address action = plan_data(plan, NULL, sizeof(struct signal_action));
    plan_add_with(plan, CALL_MAY_FAIL, rt_sigaction, signal, action, 0, 8);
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
