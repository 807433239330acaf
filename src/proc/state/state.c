#include "proc/state/state.h"

#include <linux/kcmp.h>
#include <sys/prctl.h>

#include "base/host.h"
#include "base/io.h"
#include "proc/ptrace/rseq.h"
#include "proc/state/credentials.h"
#include "proc/state/signals.h"

#define FIELD(base, type, member) ((base) + offsetof(struct type, member))

static int read_from_outside(const struct task *task, struct thread_image *thread)
{
    thread->id = task->id;
    thread->regs = task->regs;
    thread->blocked = task->blocked;
    arch_detach_from_sleep(&thread->regs, &task->sleep);
    TRY(arch_read_vectors(task->host, &task->stop, &thread->vectors));
    TRY(signals_peek(task, false, &thread->pending));
    if (syscall(SYS_get_robust_list, task->host, &thread->robust_list, &thread->robust_size) < 0)
        return fail_errno("read its robust futexes");
    return task_read_rseq(task, &thread->rseq);
}

static struct thread_questions ask_thread(struct plan *plan, bool may_differ)
{
    remote_address at = plan_data(plan, NULL, sizeof(struct thread_answers));
    plan_add(plan, sigaltstack, 0, FIELD(at, thread_answers, signal_stack));
    plan_add(plan, prctl, PR_GET_TID_ADDRESS, FIELD(at, thread_answers, clear_tid));
    plan_add(plan, prctl, PR_GET_NAME, FIELD(at, thread_answers, name));
    plan_add(plan, prctl, PR_GET_PDEATHSIG, FIELD(at, thread_answers, parent_death_signal));
    struct thread_questions asked = {at, .personality = plan_add(plan, personality, UINT32_MAX)};
    asked.identity = may_differ ? credentials_plan_query(plan) : 0;
    asked.settings = settings_ask_thread(plan);
    return asked;
}

static void ask_process(const struct process *process, struct questions *questions)
{
    struct plan *plan = &questions->plan;
    remote_address at = questions->answers = plan_data(plan, NULL, sizeof(struct process_answers));
    signals_plan_query(plan, &process->status, FIELD(at, process_answers, actions));
    for (unsigned i = ITIMER_REAL; i <= ITIMER_PROF; i++)
        plan_add(plan, getitimer, i,
                 FIELD(at, process_answers, timers) + i * sizeof(struct itimerval));
    plan_add(plan, prctl, PR_GET_CHILD_SUBREAPER, FIELD(at, process_answers, subreaper));
    questions->dumpable = plan_add(plan, prctl, PR_GET_DUMPABLE);
    questions->heap_end = plan_add(plan, brk, 0);
    questions->settings = settings_ask_process(plan);
}

/* Without capabilities, no thread can change its own. */
static bool credentials_may_differ(const struct process_image *image, size_t threads)
{
    return threads > 1 && image->status.credentials.bounding;
}

static int check_shares(const struct process *process, const struct task *task)
{
    if (task != process->tasks.at &&
        (syscall(SYS_kcmp, process->host, task->host, KCMP_FILES, 0, 0) > 0 ||
         syscall(SYS_kcmp, process->host, task->host, KCMP_FS, 0, 0) > 0))
        return fail(-ENOTSUP, "its thread %d has descriptors or a directory of its own", task->id);
    return 0;
}

static int ask(struct process *process, struct process_image *image, struct questions *questions)
{
    ask_process(process, questions);
    vec_each(task, &process->tasks) {
        vec_push(&image->threads, (struct thread_image){0});
        TRY(read_from_outside(task, vec_last(&image->threads)));
        TRY(check_shares(process, task));
        vec_push(&questions->threads,
                 ask_thread(&questions->plan, credentials_may_differ(image, process->tasks.count)));
        plan_end_share(&questions->plan, task);
    }
    return plan_start(&questions->plan);
}

/* In other sandboxes every task has it from the start, and it is not saved. */
static int64_t no_new_privs_of(const struct process *process, const struct task *task)
{
    struct status status;
    return host.allows_setuid && process_task_status(process, task->host, &status) == 0 &&
                   status.no_new_privs
               ? SECURE_NO_NEW_PRIVS
               : 0;
}

static int take_thread(const struct process *process, const struct questions *questions,
                       size_t index, struct thread_image *thread)
{
    const struct plan *plan = &questions->plan;
    const struct thread_questions *asked = &questions->threads.at[index];
    const struct task *task = &process->tasks.at[index];
    memcpy(&thread->answers, plan_local(plan, asked->answers), sizeof thread->answers);
    thread->personality = (uint64_t)plan_result(plan, asked->personality);
    TRY(settings_take_thread(plan, asked->settings, task, &thread->settings));
    thread->settings.secure_bits |= no_new_privs_of(process, task);
    thread->nice = thread->settings.scheduling.nice;
    signals_add_owed(task, &thread->pending);
    if (!asked->identity ||
        credentials_same_answers(plan, asked->identity, questions->threads.at->identity))
        return 0;
    struct status status;
    TRY(process_task_status(process, task->host, &status));
    thread->credentials = copy_bytes(&status.credentials, sizeof status.credentials);
    return credentials_check(thread->credentials);
}

int state_finish_capture(const struct process *process, struct process_image *image,
                         struct questions *questions)
{
    struct plan *plan = &questions->plan;
    TRY(plan_finish(plan));
    memcpy(&image->answers, plan_local(plan, questions->answers), sizeof image->answers);
    image->dumpable = plan_result(plan, questions->dumpable) == 1 && !process->exposed;
    image->exec.map.brk = (uint64_t)plan_result(plan, questions->heap_end);
    TRY(settings_take_process(plan, questions->settings, process, &image->settings));
    for (size_t i = 0; i < image->threads.count; i++)
        TRY(take_thread(process, questions, i, &image->threads.at[i]));
    return 0;
}

void questions_free(struct questions *questions)
{
    plan_free(&questions->plan);
    vec_free(&questions->threads);
}

static int capture_path(const struct process *process, const char *link, char **ret)
{
    char path[PATH_MAX];
    TRY(read_link(process->dir, link, path));
    if (*path != '/')
        return fail(-ENOTSUP, "its %s is %s", link, path);
    *ret = copy_string(path);
    return 0;
}

static int check_root(const struct process *process)
{
    char root[PATH_MAX];
    TRY(read_link(process->dir, "root", root));
    if (strcmp(root, "/") != 0)
        return fail(-ENOTSUP, "it has changed its root to %s", root);
    return 0;
}

int state_start_capture(struct process *process, struct process_image *image,
                        struct questions *questions)
{
    TRY(check_root(process));
    TRY(credentials_check(&process->status.credentials));
    TRY(capture_path(process, "exe", &image->program));
    TRY(capture_path(process, "cwd", &image->directory));
    for (int i = 0; i < RLIM_NLIMITS; i++)
        if (prlimit(process->host, i, NULL, &image->limits[i]) < 0)
            return fail_errno("read its limits");
    TRY(timers_capture(process, &image->timers));
    image->exec = process->exec;
    image->exit_signal = process->exit_signal;
    image->stop_signal = process->tasks.at->stop_signal;
    TRY(signals_peek(process->tasks.at, true, &image->pending));
    return ask(process, image, questions);
}

static bool same_threads(const struct process *process, const struct process_image *image)
{
    if (process->tasks.count != image->threads.count)
        return false;
    for (size_t i = 0; i < image->threads.count; i++) {
        const struct thread_image *thread = &image->threads.at[i];
        const struct task *task = process_task(process, thread->id, i);
        struct rseq_area rseq;
        if (!task || task_read_rseq(task, &rseq) < 0 || rseq.address != thread->rseq.address ||
            no_new_privs_of(process, task) !=
                (thread->settings.secure_bits & SECURE_NO_NEW_PRIVS) ||
            thread->credentials || !settings_same_scheduling(task, thread->nice, &thread->settings))
            return false;
    }
    return true;
}

static bool can_restore_limits(const struct process *process, const struct process_image *image)
{
    struct rlimit limit;
    for (int i = 0; i < RLIM_NLIMITS; i++)
        if (prlimit(process->host, i, NULL, &limit) < 0 ||
            limit.rlim_max < image->limits[i].rlim_max)
            return false;
    return true;
}

/* The kernel drops the signal of a stopped timer as it is taken, and gives the next in its place.
 * So a thread that empties its queue could take one that the leader has just queued for all. */
static bool can_rewind_timers(const struct process *process, const struct process_image *image)
{
    vec_each(timer, &image->timers)
        vec_each(info, &image->pending)
            if (timer->event.sigev_notify == SIGEV_THREAD_ID &&
                timer->event.sigev_signo == info->si_signo)
                return false;
    return timers_are_as_saved(process, &image->timers);
}

bool state_can_rewind(const struct process *process, const struct process_image *image)
{
    char program[PATH_MAX];
    return process->generation == image->generation &&
           process->tasks.at->stop_signal == image->stop_signal &&
           !process->memory.layout->has_aio && !image->rings.count &&
           !path_is_deleted(image->program) &&
           process->status.seccomp_filters == image->status.seccomp_filters &&
           memcmp(&process->status.credentials, &image->status.credentials,
                  sizeof(struct credentials)) == 0 &&
           read_link(process->dir, "exe", program) == 0 && strcmp(program, image->program) == 0 &&
           same_threads(process, image) && can_restore_limits(process, image) &&
           settings_same_login(process, &image->settings) && check_root(process) == 0 &&
           can_rewind_timers(process, image);
}

bool state_outside_is_as_saved(const struct process *process, const struct process_image *image)
{
    char directory[PATH_MAX];
    struct rlimit limit;
    for (int i = 0; i < RLIM_NLIMITS; i++)
        if (prlimit(process->host, i, NULL, &limit) < 0 ||
            memcmp(&limit, &image->limits[i], sizeof limit) != 0)
            return false;
    for (size_t i = 0; i < image->threads.count; i++) {
        const struct thread_image *thread = &image->threads.at[i];
        if (!settings_same_thread(process_task(process, thread->id, i), thread->nice,
                                  &thread->settings))
            return false;
    }
    return read_link(process->dir, "cwd", directory) == 0 &&
           strcmp(directory, image->directory) == 0 &&
           settings_same_files(process, &image->settings);
}

void state_plan_exec_facts(struct plan *plan, const struct process_image *image, bool has_program)
{
    struct prctl_mm_map map = image->exec.map;
    map.auxv = (void *)plan_data(plan, image->exec.auxv, map.auxv_size);
    map.exe_fd = has_program ? 0 : UINT32_MAX;
    remote_address at = plan_data(plan, &map, sizeof map);
    plan_add(plan, prctl, PR_SET_MM, PR_SET_MM_MAP, at, sizeof map);
}

void state_plan_directory(struct plan *plan, const struct process *process,
                          const struct process_image *image)
{
    /* A process that has changed user may be in a directory that it could not enter again. */
    char now[PATH_MAX];
    if (read_link(process->dir, "cwd", now) == 0 && strcmp(now, image->directory) == 0)
        return;
    /* A deleted one comes back with the descriptors. */
    remote_address directory = plan_string(plan, image->directory);
    if (!path_is_deleted(image->directory))
        plan_add(plan, chdir, directory);
}

int state_start_thread(struct process *process, struct task *task,
                       const struct process_image *image, const struct thread_image *thread)
{
    auto_plan struct plan plan = {0};

    /* Rootless, it can be no higher than the keeper's, which a scheduler such as Ray lowers. */
    if (setpriority(PRIO_PROCESS, (id_t)task->host, thread->nice) < 0 && errno != EACCES)
        return fail_errno("restore its priority");
    settings_plan_new_thread(&plan, &image->settings, &thread->settings);
    credentials_plan(&plan, &process->status.credentials,
                     thread->credentials ? thread->credentials : &image->status.credentials,
                     thread->settings.secure_bits);
    /* Only now, since an rseq area can send the thread to code of its own. */
    if (thread->rseq.address)
        plan_add(&plan, rseq, thread->rseq.address, thread->rseq.size, 0, thread->rseq.signature);
    return plan_run(&plan, task);
}

static int plan_thread(struct task *task, const struct process_image *image,
                       const struct thread_image *thread, struct plan *plan)
{
    struct thread_answers answers = thread->answers;
    answers.signal_stack.ss_flags &= ~SS_ONSTACK;
    remote_address at = plan_data(plan, &answers, sizeof answers);
    TRY(signals_plan_queue(plan, task, image, thread));
    if (!thread->credentials && credentials_may_differ(image, image->threads.count))
        credentials_plan_return(plan, &image->status.credentials);
    plan_add(plan, sigaltstack, FIELD(at, thread_answers, signal_stack), 0);
    plan_add(plan, set_tid_address, answers.clear_tid);
    plan_add(plan, set_robust_list, thread->robust_list, thread->robust_size);
    plan_add(plan, prctl, PR_SET_NAME, FIELD(at, thread_answers, name));
    plan_add(plan, prctl, PR_SET_PDEATHSIG, answers.parent_death_signal);
    plan_add(plan, personality, thread->personality);
    settings_plan_thread(plan, task, &thread->settings);
    /* sigaltstack refuses a thread whose stack pointer is on the current signal stack. */
    task->regs = thread->regs;
    arch_leave_stack(&task->regs);
    return 0;
}

static int finish_thread(struct task *task, const struct process_image *image,
                         const struct thread_image *thread)
{
    task->regs = thread->regs;
    task->blocked = thread->blocked;
    task->sleep = (struct sleep_memo){0};
    task->held_at = 0;
    task->is_mended = true;
    task->owed = signals_owed(image, thread);
    return arch_write_vectors(task->host, &task->stop, &thread->vectors);
}

static int restore_limits(const struct process *process, const struct process_image *image)
{
    for (int i = 0; i < RLIM_NLIMITS; i++)
        if (prlimit(process->host, i, &image->limits[i], NULL) < 0)
            return fail_errno("restore its limits");
    return 0;
}

int state_plan(struct process *process, const struct process_image *image, struct plan *plan,
               struct plan *others)
{
    TRY(restore_limits(process, image));
    remote_address timers = plan_data(plan, image->answers.timers, sizeof image->answers.timers);
    signals_plan_actions(plan, &process->status, image);
    for (unsigned i = 0; i < COUNT(image->answers.timers); i++)
        plan_add(plan, setitimer, i, timers + i * sizeof(struct itimerval), 0);
    state_plan_directory(plan, process, image);
    plan_add(plan, umask, image->status.umask);
    plan_add(plan, prctl, PR_SET_CHILD_SUBREAPER, image->answers.subreaper);
    settings_plan_process(plan, process, &image->settings);
    plan_add(plan, prctl, PR_SET_DUMPABLE, image->dumpable);
    process->exposed = false;
    for (size_t i = 0; i < image->threads.count; i++) {
        struct task *task = process_task(process, image->threads.at[i].id, i);
        TRY(plan_thread(task, image, &image->threads.at[i], i ? others : plan));
        plan_end_share(i ? others : plan, task);
    }
    return 0;
}

int state_finish_restore(struct process *process, const struct process_image *image)
{
    for (size_t i = 0; i < image->threads.count; i++)
        TRY(finish_thread(process_task(process, image->threads.at[i].id, i), image,
                          &image->threads.at[i]));
    return 0;
}
