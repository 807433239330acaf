/* Remote calls. A plan is a list of system calls made outside and run by the stub inside, in one
 * round trip. It stops at the first call that fails. */
#pragma once

#include <sys/syscall.h>

#include "proc/locator.h"
#include "proc/ptrace/task.h"

struct share {
    struct task *task;
    size_t start, end;
};

struct plan {
    VEC(struct call) calls;
    VEC(const char *) names;
    buffer data;
    VEC(struct share) shares;
    size_t started, ended;         /* shares */
    uint64_t kept;                 /* the result that CALL_USE stands for */
    const struct locator *locator; /* for the files that it maps; may be NULL */
};

/* It waits for calls that are under way. */
void plan_free(struct plan *plan);
#define auto_plan scoped(plan_free)

/* Copies `data`, or zeros for NULL, to where the calls can use it. */
remote_address plan_data(struct plan *plan, const void *data, size_t size);
remote_address plan_string(struct plan *plan, const char *text);
/* Our copy of the data at an address; after a run, as the calls left it. */
void *plan_local(const struct plan *plan, remote_address address);

size_t plan_push(struct plan *plan, const char *name, struct call call);
/* Both return the call's index. */
#define plan_add(plan, name, ...) plan_add_with(plan, 0, name, __VA_ARGS__)
#define plan_add_with(plan, how, name, ...)                                                        \
    plan_push(plan, #name, (struct call){SYS_##name, {__VA_ARGS__}, how, 0})

static inline int64_t plan_result(const struct plan *plan, size_t index)
{
    return plan->calls.at[index].result;
}

int plan_run(struct plan *plan, struct task *task);
/* The threads of one process can run a plan side by side. Each has the calls since the last share.
 */
void plan_end_share(struct plan *plan, struct task *task);
/* Processes run side by side if each plan is started before any is finished. */
int plan_start(struct plan *plan);
int plan_finish(struct plan *plan);
/* For a task that has just run a plan: gives it a signal that may stop its job. */
int stub_stop_job(struct task *task, int signal);
/* Lets the task go, to run a plan that never ends. */
int plan_leave(struct plan *plan, struct task *task);
/* One call, by way of the vdso. */
int call_without_stub(struct task *task, remote_address vdso, const struct call *call);
/* Maps the stub into a process that does not have it. With `may_replace`, over what is there. */
int stub_install(struct task *task, remote_address vdso, bool may_replace);
