#include "proc/sleep/waits.h"

#include <linux/futex.h>
#include <time.h>

#include "base/io.h"

/* Not among them are the calls that a restore of other processes could end: those that wait for a
 * lock, a semaphore or a message. */
static const struct wait {
    uint64_t number;
    enum { UNTIMED, IN_MILLISECONDS, IN_SECONDS_FIRST } form;
    int argument;
} waits[] = {{SYS_read, UNTIMED, 0},
             {SYS_readv, UNTIMED, 0},
             {SYS_recvfrom, UNTIMED, 0},
             {SYS_recvmsg, UNTIMED, 0},
             {SYS_accept, UNTIMED, 0},
             {SYS_accept4, UNTIMED, 0},
             {SYS_wait4, UNTIMED, 0},
             {SYS_waitid, UNTIMED, 0},
             {SYS_rt_sigsuspend, UNTIMED, 0},
             {SYS_epoll_pwait, IN_MILLISECONDS, 3},
             {SYS_epoll_pwait2, IN_SECONDS_FIRST, 3},
             {SYS_ppoll, IN_SECONDS_FIRST, 2},
             {SYS_pselect6, IN_SECONDS_FIRST, 4},
             {SYS_rt_sigtimedwait, IN_SECONDS_FIRST, 2},
             {SYS_nanosleep, IN_SECONDS_FIRST, 0},
             {SYS_clock_nanosleep, IN_SECONDS_FIRST, 2},
             {SYS_futex, IN_SECONDS_FIRST, 3},
             IF_OLD_CALLS({SYS_pause, UNTIMED, 0}, {SYS_poll, IN_MILLISECONDS, 2},
                          {SYS_epoll_wait, IN_MILLISECONDS, 3}, {SYS_select, IN_SECONDS_FIRST, 4})};

static int futex_command(const struct call *call)
{
    return call->number == SYS_futex ? (int)call->arguments[1] & FUTEX_CMD_MASK : FUTEX_WAIT;
}

static bool has_deadline(const struct call *call)
{
    return futex_command(call) == FUTEX_WAIT_BITSET ||
           (call->number == SYS_clock_nanosleep && call->arguments[1] & TIMER_ABSTIME);
}

/* In whole seconds. */
static int64_t timeout_of(const struct process *process, const struct wait *wait,
                          const struct call *call)
{
    uint64_t argument = call->arguments[wait->argument];
    int64_t seconds = 0;
    if (wait->form == IN_MILLISECONDS)
        return (int)argument < 0 ? INT64_MAX : (int)argument / 1000;
    if (wait->form == UNTIMED || !argument || has_deadline(call))
        return INT64_MAX;
    task_read(process->tasks.at, argument, &seconds, sizeof seconds);
    return seconds;
}

bool wait_can_go_on(const struct process *process, const registers *regs)
{
    enum { HUNDREDTH_NS = 10000000 };
    struct call call;
    int64_t age = monotonic_ns() - process->rest.since;
    if (!arch_stopped_call(regs, &call) || !arch_is_interruption(call.result) ||
        (futex_command(&call) != FUTEX_WAIT && futex_command(&call) != FUTEX_WAIT_BITSET))
        return false;
    for (const struct wait *wait = waits; wait < waits + COUNT(waits); wait++)
        if (wait->number == call.number)
            return age < REST_LEAST_NS || age / HUNDREDTH_NS < timeout_of(process, wait, &call);
    return false;
}
