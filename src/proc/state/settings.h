/* The settings of a process and its threads that few programs change. The process itself sets them
 * again, so an archive can give it none that it could not have had. */
#pragma once

#include <sched.h>

#include "proc/process.h"

/* As sched_getattr gives it. */
struct scheduling {
    uint32_t size, policy;
    uint64_t flags;
    int32_t nice;
    uint32_t priority;
    uint64_t runtime, deadline, period;
};

/* Both are all zeros in a checkpoint of format 1. */
struct thread_settings {
    struct scheduling scheduling;
    cpu_set_t processors; /* empty for all that the sandbox has */
    int64_t timer_slack, io_priority, secure_bits;
};

struct process_settings {
    int64_t huge_pages_off, barriers, locks_future;
    char oom_score[8], dump_filter[16], login[16]; /* as their files have them */
};

/* Each returns the index of its first call. */
size_t settings_ask_thread(struct plan *plan);
size_t settings_ask_process(struct plan *plan);
int settings_take_thread(const struct plan *plan, size_t first, const struct task *task,
                         struct thread_settings *settings);
int settings_take_process(const struct plan *plan, size_t first, const struct process *process,
                          struct process_settings *settings);

/* Whether a thread is scheduled as saved. It may have no right to go back to that. */
bool settings_same_scheduling(const struct task *task, int nice,
                              const struct thread_settings *settings);
bool settings_same_login(const struct process *process, const struct process_settings *settings);
/* Whether all that another process can set is as saved. */
bool settings_same_thread(const struct task *task, int nice,
                          const struct thread_settings *settings);
bool settings_same_files(const struct process *process, const struct process_settings *settings);
/* What only a rebuilt process needs, since a change starts a new generation. The first is for while
 * it has one thread, and the second for once it has its memory. */
void settings_plan_new_process(struct plan *plan, const struct process_settings *settings);
void settings_plan_new_thread(struct plan *plan, const struct process_settings *of_process,
                              const struct thread_settings *settings);
/* What every restore needs. The first may leave the process dumpable. */
void settings_plan_process(struct plan *plan, const struct process *process,
                           const struct process_settings *settings);
void settings_plan_thread(struct plan *plan, const struct task *task,
                          const struct thread_settings *settings);
