#include "proc/ptrace/plan.h"

#include <sys/mman.h>
#include <sys/ptrace.h>
#include <sys/uio.h>
#include <sys/wait.h>

#include "base/io.h"

enum { CALLS_AT_ONCE = (STUB_DATA - STUB_CALLS) / sizeof(struct call) };

remote_address plan_data(struct plan *plan, const void *data, size_t size)
{
    size_t at = plan->data.count, padded = (size + 7) & ~(size_t)7;
    vec_reserve(&plan->data, padded);
    memset(plan->data.at + at, 0, padded);
    if (data)
        memcpy(plan->data.at + at, data, size);
    plan->data.count += padded;
    return STUB_DATA + at;
}

remote_address plan_string(struct plan *plan, const char *text)
{
    return plan_data(plan, text, strlen(text) + 1);
}

void *plan_local(const struct plan *plan, remote_address address)
{
    return plan->data.at + (address - STUB_DATA);
}

size_t plan_push(struct plan *plan, const char *name, struct call call)
{
    vec_push(&plan->names, name);
    return vec_push(&plan->calls, call);
}

static int transfer(struct plan *plan, pid_t pid, size_t first, size_t count, bool out)
{
    if (plan->data.count > STUB_END - STUB_DATA)
        return fail(-E2BIG, "its state needs more than %lu KiB of arguments",
                    (STUB_END - STUB_DATA) >> 10);
    struct iovec local[] = {{plan->calls.at + first, count * sizeof(struct call)},
                            {plan->data.at, plan->data.count}};
    struct iovec remote[] = {{(void *)STUB_CALLS, local[0].iov_len},
                             {(void *)STUB_DATA, local[1].iov_len}};
    ssize_t done = (out ? process_vm_writev : process_vm_readv)(pid, local, 2, remote, 2, 0);
    if (done < 0)
        return fail_errno("reach its memory");
    return (size_t)done == local[0].iov_len + local[1].iov_len
               ? 0
               : fail(-EFAULT, "it has unmapped deltabox's page");
}

static int start_calls(struct task *task, size_t skip, size_t count, uint64_t kept)
{
    registers regs = task->regs;
    arch_enter_stub(&regs, skip, count, kept);
    return task_run(task, &regs, PTRACE_CONT);
}

/* Returns how many calls it did not finish. */
static int await_calls(struct task *task, uint64_t *kept)
{
    for (;;) {
        registers regs;
        size_t left;
        TRY(task_await_stop(task, SIGTRAP, PTRACE_CONT, &regs));
        if (arch_stub_ended(&regs, &left, kept))
            return (int)(left < CALLS_AT_ONCE ? left : CALLS_AT_ONCE);
        task->owed |= signal_bit(SIGTRAP);
        ptrace(PTRACE_CONT, task->host, 0, 0);
    }
}

static int fail_in_call(const struct plan *plan, size_t end, size_t left)
{
    size_t failed = end - (left < end ? left : end);
    errno = (int)-plan_result(plan, failed);
    return fail_errno("%s", plan->names.at[failed]);
}

void plan_end_share(struct plan *plan, struct task *task)
{
    for (size_t start = plan->shares.count ? vec_last(&plan->shares)->end : 0, end;
         start < plan->calls.count; start = end) {
        end = plan->calls.count - start < CALLS_AT_ONCE ? plan->calls.count : start + CALLS_AT_ONCE;
        vec_push(&plan->shares, (struct share){task, start, end});
    }
}

/* Starts as many shares as the stub has room for. */
int plan_start(struct plan *plan)
{
    if (plan->started == plan->shares.count)
        return 0;
    const struct share *first = &plan->shares.at[plan->started], *last = first;
    while (last < vec_last(&plan->shares) && last[1].end - first->start <= CALLS_AT_ONCE)
        last++;
    TRY(transfer(plan, first->task->host, first->start, last->end - first->start, true));
    for (const struct share *share = first; share <= last; share++, plan->started++)
        TRY(start_calls(share->task, share->start - first->start, share->end - share->start,
                        plan->kept));
    return 0;
}

static int await_shares(struct plan *plan)
{
    if (plan->ended == plan->started)
        return 0;
    const struct share *first = &plan->shares.at[plan->ended],
                       *last = &plan->shares.at[plan->started - 1];
    size_t failed_end = 0, failed_left = 0;
    int result = 0;
    plan->ended = plan->started;
    for (const struct share *share = first; share <= last; share++) {
        int left = await_calls(share->task, &plan->kept);
        result = left < 0 ? left : result;
        if (left > 0) {
            failed_end = share->end;
            failed_left = (size_t)left;
        }
    }
    TRY(result);
    TRY(transfer(plan, first->task->host, first->start, last->end - first->start, false));
    return failed_left ? fail_in_call(plan, failed_end, failed_left) : 0;
}

int plan_finish(struct plan *plan)
{
    TRY(await_shares(plan));
    while (plan->started < plan->shares.count) {
        TRY(plan_start(plan));
        TRY(await_shares(plan));
    }
    return 0;
}

int plan_run(struct plan *plan, struct task *task)
{
    plan_end_share(plan, task);
    return plan_finish(plan);
}

void plan_free(struct plan *plan)
{
    if (plan->ended < plan->started)
        CLEAN_UP(await_shares(plan));
    vec_free(&plan->calls);
    vec_free(&plan->names);
    vec_free(&plan->data);
    vec_free(&plan->shares);
}

int stub_stop_job(struct task *task, int signal)
{
    registers regs = task->regs;
    uint64_t blocked = ~(signal_bit(SIGTRAP) | signal_bit(signal));
    arch_enter_stub(&regs, 0, 0, 0);
    if (ptrace(PTRACE_SETSIGMASK, task->host, sizeof blocked, &blocked) < 0 ||
        arch_write_registers(task->host, &regs) < 0 ||
        ptrace(PTRACE_CONT, task->host, 0, signal) < 0)
        return fail_errno("stop it");
    return await_calls(task, &(uint64_t){0});
}

int plan_leave(struct plan *plan, struct task *task)
{
    TRY(transfer(plan, task->host, 0, plan->calls.count, true));
    arch_enter_stub(&task->regs, 0, plan->calls.count, 0);
    task->blocked = UINT64_MAX;
    task->altered = true;
    task_release(task);
    return 0;
}

int call_without_stub(struct task *task, remote_address vdso, const struct call *call)
{
    registers regs = task->regs;
    TRY(arch_enter_call(&regs, vdso, call));
    TRY(task_run(task, &regs, PTRACE_SYSCALL));
    TRY(task_await_stop(task, CALL_STOP, PTRACE_SYSCALL, &regs));
    TRY(task_next_call_stop(task, &regs));
    if (ARCH_FORGETS_CALLS)
        arch_forget_call(task->host);
    errno = (int)-arch_call_result(&regs);
    return arch_call_result(&regs) < 0 ? fail_errno("system call %lu", call->number) : 0;
}

int stub_install(struct task *task, remote_address vdso, bool may_replace)
{
    int fixed = may_replace ? MAP_FIXED : MAP_FIXED_NOREPLACE;
    struct call map = {SYS_mmap,
                       {STUB_START, STUB_END - STUB_START, PROT_READ | PROT_EXEC,
                        MAP_PRIVATE | MAP_ANONYMOUS | fixed | MAP_NORESERVE, -1},
                       0,
                       0};
    struct call unlock = {
        SYS_mprotect, {STUB_CALLS, STUB_END - STUB_CALLS, PROT_READ | PROT_WRITE}, 0, 0};
    int result = call_without_stub(task, vdso, &map);
    if (result == -EEXIST)
        return fail(-ENOTSUP, "it uses the addresses from %#lx to %#lx, which deltabox needs",
                    STUB_START, STUB_END);
    if (result < 0)
        return fail_context(result, "map deltabox's page at %#lx", STUB_START);
    TRY(call_without_stub(task, vdso, &unlock));
    auto_fd int memory = open_at(AT_FDCWD, SHORT_TEXT("/proc/%d/mem", task->host), O_WRONLY);
    TRY(memory);
    if (pwrite(memory, stub_code, (size_t)(stub_code_end - stub_code), STUB_START) < 0)
        return fail_errno("write deltabox's page");
    return 0;
}
