/* One thread under ptrace. While it is held, `regs` and `blocked` are what it will resume with. */
#pragma once

#include <signal.h>

#include "proc/arch/arch.h"

struct rseq_area {
    remote_address address;
    uint32_t size, signature, flags, padding;
};

struct task {
    pid_t host; /* its id as the keeper sees it */
    pid_t id;   /* inside */
    enum { TASK_FREE, TASK_STOPPING, TASK_HELD, TASK_DEAD } state;
    registers regs;
    uint64_t blocked;
    bool altered; /* the kernel has other registers or another mask than these */
    bool leads_threads;
    bool is_mended;  /* see interrupted.h */
    int stop_signal; /* of a job that is stopped, by SIGSTOP or its kin; else 0 */
    uint64_t owed;   /* signals that arrived while it ran our code */
    struct sleep_memo sleep;
    struct stop stop;
    /* Monotonic times. Its call began no later than the first. The second is 0 once it has other
     * registers than it was stopped with. */
    int64_t asleep_since, held_at;
    int64_t released_at;
    struct last_run { /* see asleep.h */
        int64_t at;   /* by the clock of its CPU; 0 if unknown */
        unsigned long sleeps;
        int cpu;
    } last_run;
    pid_t newborn; /* the last child or thread that it made for us */
};

static inline uint64_t signal_bit(int signal)
{
    return (uint64_t)1 << (signal - 1);
}

/* Attaches and asks for a stop. With `follow`, new children start out held. */
int task_seize(struct task *task, bool follow);
/* Sets PTRACE_O_ options on a held task, beside those that every task has. */
void task_set_options(const struct task *task, long options);
/* Takes in one wait status of a stopping task. */
int task_note(struct task *task, int status);
/* Waits until a stopping task is held. */
int task_await(struct task *task);
/* Waits for the next stop or the end, and returns its status. */
int task_wait(struct task *task);
/* For a running task: waits for a stop with the given signal, and goes on from others by the given
 * ptrace request. Signals that cannot be blocked are kept for later. */
int task_await_stop(struct task *task, int wanted, int request, registers *regs);
enum { CALL_STOP = SIGTRAP | 0x80 };
/* Runs to the next start or end of a call. */
int task_next_call_stop(struct task *task, registers *regs);
/* Runs from `regs` with every signal but SIGTRAP blocked, by the given ptrace request. */
int task_run(struct task *task, const registers *regs, int request);
bool task_read(const struct task *task, remote_address address, void *into, size_t size);
bool task_write(const struct task *task, remote_address address, const void *from, size_t size);
int task_read_rseq(const struct task *task, struct rseq_area *rseq);
void task_release(struct task *task);
void task_kill(struct task *task);

/* Makes waits fail with ETIMEDOUT after this long. 0 ends that. */
void tasks_deadline(unsigned seconds);
/* Collects ended children, and lets go of tasks that stopped after their deadline. */
void tasks_reap(void);
