#include "proc/rebuild/fork_tree.h"

#include <linux/sched.h>
#include <sys/pidfd.h>
#include <sys/prctl.h>

#include "base/host.h"
#include "base/io.h"
#include "jail/calls.h"
#include "jail/filter.h"
#include "jail/init.h"

static int clone_after(struct plan *plan, struct task *parent, uint64_t flags, pid_t id,
                       struct task *child)
{
    struct clone_args arguments = {.flags = flags & ~(uint64_t)CSIGNAL,
                                   .exit_signal = flags & CSIGNAL,
                                   .set_tid = plan_data(plan, &id, sizeof id),
                                   .set_tid_size = 1};
    remote_address at = plan_data(plan, &arguments, sizeof arguments);
    plan_add(plan, clone3, at, sizeof arguments);
    int result = plan_run(plan, parent);
    if (result < 0)
        return fail_context(result, "make pid %d", id);
    *child = (struct task){.host = parent->newborn, .id = id, .state = TASK_STOPPING};
    return task_await(child);
}

int clone_as(struct task *parent, uint64_t flags, pid_t id, struct task *child)
{
    auto_plan struct plan plan = {0};
    return clone_after(&plan, parent, flags | (flags & CLONE_THREAD ? 0 : SIGCHLD), id, child);
}

static bool is_wanted(const struct image *image, pid_t id)
{
    vec_each(process, &image->processes) {
        const struct status *status = &process->status;
        if (status->pid == id || status->session == id || status->process_group == id)
            return true;
        vec_each(thread, &process->threads)
            if (thread->id == id)
                return true;
    }
    return false;
}

/* An id can also be that of a session or a group whose leader is gone. */
static bool is_taken(const struct fork_tree *tree, pid_t id)
{
    vec_each(process, &tree->processes->pinned)
        if ((*process)->status.session == id || (*process)->status.process_group == id)
            return true;
    return faccessat(tree->processes->jail->root, SHORT_TEXT("proc/%d", id), F_OK, 0) == 0;
}

/* Helpers share their parent's memory, so they cost no page tables. They take pids that the
 * checkpoint does not use. Their parents ignore SIGCHLD, so they leave no zombie. */
static pid_t unused_pid(const struct fork_tree *tree, pid_t above)
{
    pid_t id = above + 1;
    while (is_wanted(tree->image, id) || (tree->processes->has_pins && is_taken(tree, id)))
        id++;
    return id;
}

static int run_one(struct task *task, const char *name, struct call call)
{
    auto_plan struct plan plan = {0};
    plan_push(&plan, name, call);
    return plan_run(&plan, task);
}
#define CALL(task, name, ...) run_one(task, #name, (struct call){SYS_##name, {__VA_ARGS__}, 0, 0})

static int arrange_terminal(const struct fork_tree *tree, struct process *leader, bool foreground)
{
    auto_plan struct plan plan = {0};
    terminals_plan(tree->terminals, leader->status.pid, foreground, &plan);
    return plan_run(&plan, leader->tasks.at);
}

/* A fork costs what it holds, so it gets only its own memory and that of those which will come from
 * it. */
static int fork_with_share(const struct fork_tree *tree, size_t index, struct task *parent,
                           struct task *child)
{
    const struct process_image *all = tree->image->processes.at;
    auto_free bool *wanted = allocate(tree->image->processes.count, sizeof *wanted);
    auto_vec VEC(size_t) heirs = {0};
    auto_plan struct plan plan = {0};
    wanted[index] = true;
    vec_push(&heirs, index);
    for (size_t done = 0; done < heirs.count; done++) {
        for (size_t i = 0; i < tree->image->processes.count; i++) {
            if (!wanted[i] && (wanted[i] = tree->descents[i].source == heirs.at[done]))
                vec_push(&heirs, i);
        }
    }
    template_plan_passing_on(tree->template, tree->image, wanted, &plan);
    return clone_after(&plan, parent, all[index].exit_signal & CSIGNAL, all[index].status.pid,
                       child);
}

static int make_process(const struct fork_tree *tree, size_t index, struct task *parent);

static int make_children(const struct fork_tree *tree, size_t parent, struct task *task,
                         unsigned how)
{
    for (size_t i = 0; i < tree->image->processes.count; i++)
        if (!tree->live[i] && tree->descents[i].source == parent && tree->descents[i].how == how)
            TRY(make_process(tree, i, task));
    return 0;
}

static int make_process(const struct fork_tree *tree, size_t index, struct task *parent)
{
    const struct process_image *saved = &tree->image->processes.at[index];
    struct task task = {0};
    struct process *process = NULL;
    int result = fork_with_share(tree, index, parent, &task);
    if (result >= 0)
        result = process_open(tree->processes->store, task.host, &process);
    if (result < 0)
        return task_kill(&task), result;
    process->tasks.at[0] = task;
    process->parent = saved->parent;
    process->status = saved->status;
    process->seen = true;
    vec_push(&tree->processes->all, process);
    tree->live[index] = process;
    if (saved->status.session == saved->status.pid) {
        TRY(make_children(tree, index, process->tasks.at, FORKED_BEFORE_SETSID));
        TRY(CALL(process->tasks.at, setsid, 0));
        TRY(arrange_terminal(tree, process, false));
    }
    return make_children(tree, index, process->tasks.at, FORKED);
}

/* It comes from a helper that then ends, while its parent alone takes in orphans. */
static int make_adopted(const struct fork_tree *tree, size_t index, struct task *in_session,
                        pid_t last_helper)
{
    struct process *parent =
        processes_find(tree->processes, tree->image->processes.at[index].parent);
    scoped(task_kill) struct task helper = {0};
    TRY(clone_as(in_session, CLONE_VM, unused_pid(tree, last_helper), &helper));
    TRY(make_process(tree, index, &helper));
    if (!parent)
        return 0;
    TRY(CALL(parent->tasks.at, prctl, PR_SET_CHILD_SUBREAPER, 1));
    task_kill(&helper);
    return CALL(parent->tasks.at, prctl, PR_SET_CHILD_SUBREAPER, 0);
}

/* If the session's leader is gone, a helper stands in for it. */
static int make_orphans(const struct fork_tree *tree, const struct descent *first,
                        struct task *entrant)
{
    struct task *source =
        first->source == FROM_INIT ? entrant : tree->live[first->source]->tasks.at;
    scoped(task_kill) struct task stand_in = {0};
    if (source->id != first->session) {
        TRY(clone_as(source, CLONE_VM, first->session, &stand_in));
        TRY(CALL(source = &stand_in, setsid, 0));
    }
    for (size_t i = 0; i < tree->image->processes.count; i++)
        if (!tree->live[i] && tree->descents[i].how == ADOPTED &&
            tree->descents[i].session == first->session)
            TRY(make_adopted(tree, i, source, entrant->id));
    return 0;
}

static int make_all(const struct fork_tree *tree, struct task *entrant)
{
    TRY(make_children(tree, FROM_INIT, entrant, FORKED));
    /* The source of one orphan can be the descendant of another. */
    for (bool progress = true; progress;) {
        progress = false;
        for (size_t i = 0; i < tree->image->processes.count; i++) {
            const struct descent *own = &tree->descents[i];
            if (tree->live[i] || own->how != ADOPTED ||
                (own->source != FROM_INIT && !tree->live[own->source]))
                continue;
            TRY(make_orphans(tree, own, entrant));
            progress = true;
        }
    }
    return 0;
}

static int join_process_group(struct process *process, bool leader_lives)
{
    pid_t group = process->status.process_group;
    auto_plan struct plan join = {0};
    size_t call = plan_add_with(&join, leader_lives ? 0 : CALL_MAY_FAIL, setpgid, 0, group);
    TRY(plan_run(&join, process->tasks.at));
    if (plan_result(&join, call) == 0)
        return 0;
    scoped(task_kill) struct task stand_in = {0};
    TRY(clone_as(process->tasks.at, CLONE_VM, group, &stand_in));
    TRY(CALL(&stand_in, setpgid, 0, 0));
    return CALL(process->tasks.at, setpgid, 0, group);
}

/* Every process starts in the group that has its session's id. */
static int make_process_groups(const struct fork_tree *tree, size_t first)
{
    struct process **all = tree->processes->all.at;
    size_t count = tree->processes->all.count;
    for (size_t i = first; i < count; i++) {
        bool leads = false;
        for (size_t j = first; j < count; j++)
            leads |= all[j]->status.process_group == all[i]->status.pid;
        if (leads && all[i]->status.pid != all[i]->status.session)
            TRY(CALL(all[i]->tasks.at, setpgid, 0, 0));
    }
    for (size_t i = first; i < count; i++) {
        const struct status *status = &all[i]->status;
        if (status->process_group != status->session && status->process_group != status->pid)
            TRY(join_process_group(all[i], image_find(tree->image, status->process_group)));
    }
    for (size_t i = first; i < count; i++)
        TRY(arrange_terminal(tree, all[i], true));
    return 0;
}

/* A listener belongs to one load of the filter, so the template cannot carry it. */
static int load_filter(struct jail *jail, struct task *entrant)
{
    auto_plan struct plan load = {0};
    struct sock_fprog program = *filter_program();
    program.filter = (void *)plan_data(&load, program.filter, program.len * sizeof *program.filter);
    remote_address at = plan_data(&load, &program, sizeof program);
    if (!host.allows_setuid)
        plan_add(&load, prctl, PR_SET_NO_NEW_PRIVS, 1);
    plan_add(&load, seccomp, SECCOMP_SET_MODE_FILTER, FILTER_FLAGS, at);
    TRY(plan_run(&load, entrant));
    auto_fd int pidfd = pidfd_open(entrant->host, 0);
    int listener = pidfd_getfd(pidfd, 0, 0);
    if (listener < 0)
        return fail_errno("take a seccomp listener");
    calls_listen(jail, listener);
    return CALL(entrant, close, 0);
}

/* While it still sees the host. */
static void plan_cgroup(const struct jail *jail, struct plan *plan)
{
    remote_address self = plan_string(plan, "0");
    for (int i = 0; i < CONTROLLERS; i++) {
        if (!jail->cgroup.procs_files[i])
            continue;
        remote_address path = plan_string(plan, jail->cgroup.procs_files[i]);
        plan_add_with(plan, CALL_KEEP, openat, AT_FDCWD, path, O_WRONLY);
        plan_add_with(plan, CALL_USE(0), write, 0, self, 1);
    }
}

/* The entrant is the first helper inside. It joins the other namespaces for all that follow. */
static int enter(const struct fork_tree *tree, struct task *template, struct task *entrant)
{
    enum { LANDLOCK_RULES = 3 }; /* after the lifeline and two pidfds */
    auto_plan struct plan aim = {0};
    plan_add(&aim, close_range, 1, UINT_MAX, 0);
    plan_add(&aim, pidfd_open, tree->processes->jail->init, 0);
    plan_add(&aim, setns, 1, CLONE_NEWPID);
    int rules = tree->processes->jail->landlock;
    if (rules >= 0) {
        plan_add_with(&aim, CALL_KEEP, pidfd_open, getpid(), 0);
        plan_add_with(&aim, CALL_USE(0), pidfd_getfd, 0, rules, 0);
    }
    TRY(plan_run(&aim, template));
    TRY(clone_as(template, CLONE_VM, unused_pid(tree, 1), entrant));
    auto_plan struct plan join = {0};
    plan_cgroup(tree->processes->jail, &join);
    plan_add(&join, setns, 1, JAIL_NAMESPACES & ~CLONE_NEWPID);
    if (tree->processes->jail->landlock >= 0) {
        plan_add(&join, prctl, PR_SET_NO_NEW_PRIVS, 1);
        plan_add(&join, landlock_restrict_self, LANDLOCK_RULES, 0);
    }
    plan_add(&join, close_range, 0, UINT_MAX, 0);
    for (unsigned capability = 0; capability < 64; capability++)
        if (!(capabilities_allowed() >> capability & 1))
            plan_add_with(&join, CALL_MAY_FAIL, prctl, PR_CAPBSET_DROP, capability);
    TRY(plan_run(&join, entrant));
    return load_filter(tree->processes->jail, entrant);
}

int fork_tree_make(struct fork_tree *tree)
{
    auto_free struct descent *descents = allocate(tree->image->processes.count, sizeof *descents);
    TRY(ancestry_plan(tree->image, tree->descents = descents));
    size_t first = tree->processes->all.count;
    struct task template, entrant = {0};
    int turn = template_await_turn(tree->template);
    int result = template_hold(tree->template, &template);
    if (result == 0)
        result = enter(tree, &template, &entrant);
    if (result == 0)
        result = make_all(tree, &entrant);
    task_kill(&entrant);
    template_let_go(&template);
    close_fd(&turn);
    return result < 0 ? result : make_process_groups(tree, first);
}
