#include "proc/state.h"

#include <sys/prctl.h>
#include <sys/ptrace.h>
#include <sys/uio.h>

#include "base/io.h"
#include "proc/credentials.h"
#include "proc/signals.h"

#define GET_RSEQ_CONFIGURATION 0x420f

#define FIELD(base, type, member) ((base) + offsetof(struct type, member))

static int read_rseq(const struct task *task, struct rseq_area *rseq)
{
    if (ptrace(GET_RSEQ_CONFIGURATION, task->host, sizeof *rseq, rseq) < 0)
        return fail_errno("read its rseq area");
    return 0;
}

static int read_from_outside(const struct task *task, struct thread_image *thread)
{
    thread->id = task->id;
    thread->regs = task->regs;
    thread->blocked = task->blocked;
    thread->nice = getpriority(PRIO_PROCESS, (id_t)task->host);
    arch_detach_from_sleep(&thread->regs, &task->sleep);
    TRY(arch_read_vectors(task->host, &thread->vectors));
    TRY(signals_peek(task, false, &thread->pending));
    if (syscall(SYS_get_robust_list, task->host, &thread->robust_list, &thread->robust_size) < 0)
        return fail_errno("read its robust futexes");
    return read_rseq(task, &thread->rseq);
}

struct questions {
    remote_address answers;
    size_t personality;
};

static struct questions ask_thread(struct plan *plan)
{
    remote_address at = plan_data(plan, NULL, sizeof(struct thread_answers));
    plan_add(plan, sigaltstack, 0, FIELD(at, thread_answers, signal_stack));
    plan_add(plan, prctl, PR_GET_TID_ADDRESS, FIELD(at, thread_answers, clear_tid));
    plan_add(plan, prctl, PR_GET_NAME, FIELD(at, thread_answers, name));
    plan_add(plan, prctl, PR_GET_PDEATHSIG, FIELD(at, thread_answers, parent_death_signal));
    return (struct questions){at, plan_add(plan, personality, UINT32_MAX)};
}

/* Runs `plan` in the leader, with each thread's questions added. */
static int capture_threads(struct process *process, struct process_image *image, struct plan *plan)
{
    auto_vec VEC(struct questions) asked = {0};
    vec_each(task, &process->tasks) {
        vec_push(&image->threads, (struct thread_image){0});
        TRY(read_from_outside(task, vec_last(&image->threads)));
        vec_push(&asked, ask_thread(plan));
        plan_end_share(plan, task);
    }
    TRY(plan_run_shares(plan));
    for (size_t i = 0; i < asked.count; i++) {
        struct thread_image *thread = &image->threads.at[i];
        memcpy(&thread->answers, plan_local(plan, asked.at[i].answers), sizeof thread->answers);
        thread->personality = (uint64_t)plan_result(plan, asked.at[i].personality);
    }
    return 0;
}

static int capture_from_inside(struct process *process, struct process_image *image)
{
    auto_plan struct plan plan = {0};
    remote_address at = plan_data(&plan, NULL, sizeof image->answers);
    signals_plan_query(&plan, &process->status, FIELD(at, process_answers, actions));
    for (unsigned i = 0; i < COUNT(image->answers.timers); i++)
        plan_add(&plan, getitimer, i,
                 FIELD(at, process_answers, timers) + i * sizeof(struct itimerval));
    plan_add(&plan, prctl, PR_GET_CHILD_SUBREAPER, FIELD(at, process_answers, subreaper));
    size_t dumpable = plan_add(&plan, prctl, PR_GET_DUMPABLE);
    size_t heap_end = plan_add(&plan, brk, 0);
    TRY(capture_threads(process, image, &plan));
    memcpy(&image->answers, plan_local(&plan, at), sizeof image->answers);
    image->dumpable = plan_result(&plan, dumpable) == 1 && !process->exposed;
    image->exec.map.brk = (uint64_t)plan_result(&plan, heap_end);
    return 0;
}

static int capture_path(const struct process *process, const char *link, char **ret)
{
    char path[PATH_MAX];
    TRY(read_link(process->dir, link, path));
    if (*path != '/' || (path_is_deleted(path) && strcmp(link, "cwd") != 0))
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

int state_capture(struct process *process, struct process_image *image)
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
    image->job_stopped = process->tasks.at->job_stopped;
    TRY(signals_peek(process->tasks.at, true, &image->pending));
    return capture_from_inside(process, image);
}

static struct task *task_with_id(const struct process *process, pid_t id, size_t likely)
{
    if (process->tasks.at[likely].id == id)
        return &process->tasks.at[likely];
    vec_each(task, &process->tasks)
        if (task->id == id)
            return task;
    return NULL;
}

static bool same_threads(const struct process *process, const struct process_image *image)
{
    if (process->tasks.count != image->threads.count)
        return false;
    for (size_t i = 0; i < image->threads.count; i++) {
        const struct thread_image *thread = &image->threads.at[i];
        const struct task *task = task_with_id(process, thread->id, i);
        struct rseq_area rseq;
        if (!task || read_rseq(task, &rseq) < 0 || rseq.address != thread->rseq.address ||
            getpriority(PRIO_PROCESS, (id_t)task->host) != thread->nice)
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

bool state_can_rewind(const struct process *process, const struct process_image *image)
{
    char program[PATH_MAX];
    auto_vec timer_list timers = {0};
    return process->lineage == image->lineage &&
           process->tasks.at->job_stopped == image->job_stopped &&
           process->status.seccomp_filters == image->status.seccomp_filters &&
           memcmp(&process->status.credentials, &image->status.credentials,
                  sizeof(struct credentials)) == 0 &&
           read_link(process->dir, "exe", program) == 0 && strcmp(program, image->program) == 0 &&
           same_threads(process, image) && can_restore_limits(process, image) &&
           check_root(process) == 0 && !image->timers.count && timers_list(process, &timers) == 0 &&
           !timers.count;
}

void state_plan_exec_facts(struct plan *plan, const struct process_image *image, bool program)
{
    struct prctl_mm_map map = image->exec.map;
    map.auxv = (void *)plan_data(plan, image->exec.auxv, map.auxv_size);
    /* A process that sets its program has no other descriptor, so the file is number 0. */
    map.exe_fd = program ? 0 : UINT32_MAX;
    remote_address at = plan_data(plan, &map, sizeof map);
    if (program) {
        remote_address path = plan_string(plan, image->program);
        plan_add(plan, openat, AT_FDCWD, path, O_RDONLY | O_NOFOLLOW | O_NONBLOCK);
    }
    plan_add(plan, prctl, PR_SET_MM, PR_SET_MM_MAP, at, sizeof map);
    if (program)
        plan_add(plan, close, 0);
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
    credentials_plan(&plan, &process->status.credentials, &image->status.credentials);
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
    plan_add(plan, sigaltstack, FIELD(at, thread_answers, signal_stack), 0);
    plan_add(plan, set_tid_address, answers.clear_tid);
    plan_add(plan, set_robust_list, thread->robust_list, thread->robust_size);
    plan_add(plan, prctl, PR_SET_NAME, FIELD(at, thread_answers, name));
    plan_add(plan, prctl, PR_SET_PDEATHSIG, answers.parent_death_signal);
    plan_add(plan, personality, thread->personality);
    /* sigaltstack refuses a thread whose stack pointer is on the current signal stack. */
    task->regs = thread->regs;
    arch_leave_stack(&task->regs);
    return 0;
}

static int settle_thread(struct task *task, const struct process_image *image,
                         const struct thread_image *thread)
{
    task->regs = thread->regs;
    task->blocked = thread->blocked;
    task->sleep = (struct sleep_memo){0};
    task->owed = image->job_stopped && !task->job_stopped ? signal_bit(SIGSTOP) : 0;
    return arch_write_vectors(task->host, &thread->vectors);
}

static int restore_limits(const struct process *process, const struct process_image *image)
{
    for (int i = 0; i < RLIM_NLIMITS; i++)
        if (prlimit(process->host, i, &image->limits[i], NULL) < 0)
            return fail_errno("restore its limits");
    return 0;
}

int state_restore(struct process *process, const struct process_image *image, struct plan *plan)
{
    TRY(restore_limits(process, image));
    remote_address timers = plan_data(plan, image->answers.timers, sizeof image->answers.timers);
    signals_plan_actions(plan, &process->status, image);
    for (unsigned i = 0; i < COUNT(image->answers.timers); i++)
        plan_add(plan, setitimer, i, timers + i * sizeof(struct itimerval), 0);
    state_plan_directory(plan, process, image);
    plan_add(plan, umask, image->status.umask);
    plan_add(plan, prctl, PR_SET_CHILD_SUBREAPER, image->answers.subreaper);
    plan_add(plan, prctl, PR_SET_DUMPABLE, image->dumpable);
    process->exposed = false;
    /* The leader goes first, or another thread could take a signal that it has queued for all. */
    auto_plan struct plan others = {0};
    for (size_t i = 0; i < image->threads.count; i++) {
        struct task *task = task_with_id(process, image->threads.at[i].id, i);
        TRY(plan_thread(task, image, &image->threads.at[i], i ? &others : plan));
        if (i)
            plan_end_share(&others, task);
    }
    TRY(plan_run(plan, process->tasks.at));
    TRY(plan_run_shares(&others));
    for (size_t i = 0; i < image->threads.count; i++)
        TRY(settle_thread(task_with_id(process, image->threads.at[i].id, i), image,
                          &image->threads.at[i]));
    return 0;
}

struct rseq_ids {
    uint32_t cpu[2];
    uint32_t theirs[3];
    uint32_t node_and_concurrency[2];
};

static ssize_t move_ids(const struct process *process, const struct thread_image *thread,
                        struct rseq_ids *ids, bool write)
{
    struct iovec ours = {ids, sizeof *ids}, theirs = {(void *)thread->rseq.address, sizeof *ids};
    return thread->rseq.address ? (write ? process_vm_writev
                                         : process_vm_readv)(process->host, &ours, 1, &theirs, 1, 0)
                                : -1;
}

struct rseq_ids *state_read_rseq_ids(const struct process *process,
                                     const struct process_image *image)
{
    struct rseq_ids *ids = allocate(image->threads.count, sizeof *ids);
    for (size_t i = 0; i < image->threads.count; i++)
        move_ids(process, &image->threads.at[i], &ids[i], false);
    return ids;
}

void state_keep_rseq_ids(const struct process *process, const struct process_image *image,
                         const struct rseq_ids *ids)
{
    for (size_t i = 0; i < image->threads.count; i++) {
        struct rseq_ids now, wanted = ids[i];
        if (move_ids(process, &image->threads.at[i], &now, false) < 0)
            continue;
        memcpy(wanted.theirs, now.theirs, sizeof now.theirs);
        if (memcmp(&now, &wanted, sizeof now) != 0)
            move_ids(process, &image->threads.at[i], &wanted, true);
    }
}
