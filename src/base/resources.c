#include "base/resources.h"

#include <sys/syscall.h>

#include "base/scope.h"

enum { IO_OF_PROCESS = 1, NICE_RANGE = 20 };

/* Linux ignores the limit on locks, and a command's tag rides on it. */
#define each_limit(i) for (int i = 0; (i) < RLIMIT_NLIMITS; (i) += (i) + 1 == RLIMIT_LOCKS ? 2 : 1)

void resources_of(pid_t pid, struct resources *ret)
{
    *ret = (struct resources){.is_set = true};
    each_limit(i)
        prlimit(pid, i, NULL, &ret->limits[i]);
    ret->nice = getpriority(PRIO_PROCESS, (id_t)pid);
    ret->policy = sched_getscheduler(pid);
    ret->io_priority = (int)syscall(SYS_ioprio_get, IO_OF_PROCESS, pid);
    sched_getaffinity(pid, sizeof ret->cpus, &ret->cpus);
}

/* One string of hexadecimal digits, since a list of sixty numbers would slow each command. */
json_t *resources_json(const struct resources *resources)
{
    char text[2 * sizeof *resources];
    for (size_t i = 0; i < sizeof text; i++)
        text[i] = "0123456789abcdef"[((const uint8_t *)resources)[i / 2] >> (i % 2 * 4) & 15];
    return json_stringn_nocheck(text, sizeof text);
}

void resources_read(const json_t *json, struct resources *ret)
{
    const char *text = json_string_value(json);
    memset(ret, 0, sizeof *ret);
    if (json_string_length(json) != 2 * sizeof *ret)
        return;
    for (size_t i = 0; i < 2 * sizeof *ret; i++)
        ((uint8_t *)ret)[i / 2] |= ((text[i] - (text[i] >= 'a' ? 'a' - 10 : '0')) & 15)
                                   << (i % 2 * 4);
    ret->is_set = true;
}

static rlim_t least(rlim_t a, rlim_t b)
{
    return a < b ? a : b;
}

void resources_take(const struct resources *resources)
{
    if (!resources->is_set)
        return;
    if (resources->policy == SCHED_BATCH || resources->policy == SCHED_IDLE)
        sched_setscheduler(0, resources->policy, &(struct sched_param){0});
    setpriority(PRIO_PROCESS, 0, resources->nice);
    syscall(SYS_ioprio_set, IO_OF_PROCESS, 0, resources->io_priority);
    sched_setaffinity(0, sizeof resources->cpus, &resources->cpus);
    each_limit(i) {
        struct rlimit own, wanted = resources->limits[i];
        if (getrlimit(i, &own) == 0 && memcmp(&own, &wanted, sizeof own) != 0)
            setrlimit(i, &(struct rlimit){least(wanted.rlim_cur, own.rlim_max),
                                          least(wanted.rlim_max, own.rlim_max)});
    }
}

void resources_shed(void)
{
    cpu_set_t all;
    memset(&all, 0xff, sizeof all);
    sched_setaffinity(0, sizeof all, &all);
    sched_setscheduler(0, SCHED_OTHER, &(struct sched_param){0});
    syscall(SYS_ioprio_set, IO_OF_PROCESS, 0, 0);
    if (getpriority(PRIO_PROCESS, 0) > 0)
        setpriority(PRIO_PROCESS, 0, 0);
    /* The stack's limit shapes the address space of each new program, and cores are not wanted. */
    each_limit(i) {
        struct rlimit own;
        if (i != RLIMIT_STACK && i != RLIMIT_CORE && getrlimit(i, &own) == 0)
            setrlimit(i, &(struct rlimit){own.rlim_max, own.rlim_max});
    }
}

const char *resources_lacking(pid_t pid, const struct resources *wanted)
{
    static const char *const names[RLIMIT_NLIMITS] = {
        [RLIMIT_CPU] = "limit on CPU time",     [RLIMIT_FSIZE] = "limit on file size",
        [RLIMIT_DATA] = "limit on data",        [RLIMIT_STACK] = "limit on the stack",
        [RLIMIT_NPROC] = "limit on processes",  [RLIMIT_NOFILE] = "limit on open files",
        [RLIMIT_AS] = "limit on address space", [RLIMIT_MEMLOCK] = "limit on locked memory"};
    struct resources own;
    resources_of(pid, &own);
    for (int i = 0; wanted->is_set && i < RLIMIT_NLIMITS; i++)
        if (own.limits[i].rlim_max < wanted->limits[i].rlim_max)
            return names[i] ? names[i] : "limit";
    bool may_be_raised = own.limits[RLIMIT_NICE].rlim_max >= (rlim_t)NICE_RANGE - wanted->nice;
    bool is_lower =
        own.nice > wanted->nice || (own.policy == SCHED_IDLE && wanted->policy != SCHED_IDLE);
    return wanted->is_set && is_lower && !may_be_raised ? "priority" : NULL;
}

void resources_raise(pid_t pid, const struct resources *wanted)
{
    if (!resources_lacking(pid, wanted))
        return;
    each_limit(i) {
        struct rlimit own;
        rlim_t most = wanted->limits[i].rlim_max;
        if (prlimit(pid, i, NULL, &own) == 0 && own.rlim_max < most)
            prlimit(pid, i,
                    &(struct rlimit){own.rlim_cur == own.rlim_max ? most : own.rlim_cur, most},
                    NULL);
    }
    if (getpriority(PRIO_PROCESS, (id_t)pid) > wanted->nice)
        setpriority(PRIO_PROCESS, (id_t)pid, wanted->nice);
}
