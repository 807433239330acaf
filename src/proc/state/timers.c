#include "proc/state/timers.h"

#include "base/io.h"

static char *after(char *at, const char *key)
{
    char *found = strstr(at, key);
    return found ? found + strlen(key) : "";
}

static int by_id(const void *a, const void *b)
{
    return ((const struct posix_timer *)a)->id - ((const struct posix_timer *)b)->id;
}

/* ID: 0  signal: 14/00007ffd1b2c  notify: signal/tid.2634  ClockID: 1, a line each */
int timers_list(const struct process *process, timer_list *timers)
{
    auto_vec buffer text = {0};
    TRY(read_file(process->dir, "timers", &text));
    for (char *at = text.at; (at = strstr(at, "ID: "));) {
        struct posix_timer timer = {.id = (int)strtol(at + strlen("ID: "), &at, 10)};
        timer.event.sigev_signo = (int)strtol(after(at, "signal: "), &at, 10);
        timer.event.sigev_value.sival_ptr = (void *)strtoull(after(at, "/"), &at, 16);
        at = after(at, "notify: ");
        timer.event.sigev_notify = *at == 'n' ? SIGEV_NONE : SIGEV_SIGNAL;
        bool to_thread = *after(at, "/") == 't';
        pid_t target = (pid_t)strtol(after(at, "."), &at, 10);
        vec_each(task, &process->tasks) {
            if (to_thread && task->host == target) {
                timer.event.sigev_notify = SIGEV_THREAD_ID;
                timer.event._sigev_un._tid = task->id;
            }
        }
        timer.clock = (int)strtol(after(at, "ClockID: "), &at, 10);
        vec_push(timers, timer);
    }
    if (timers->count)
        qsort(timers->at, timers->count, sizeof *timers->at, by_id);
    return 0;
}

int timers_capture(struct process *process, timer_list *timers)
{
    TRY(timers_list(process, timers));
    if (timers->count && vec_last(timers)->id > TIMER_ID_MAX)
        return fail(-ENOTSUP, "it has made more than %d POSIX timers", TIMER_ID_MAX);
    vec_each(timer, timers) {
        auto_plan struct plan plan = {0};
        remote_address left = plan_data(&plan, NULL, sizeof timer->left);
        plan_add(&plan, timer_gettime, timer->id, left);
        TRY(plan_run(&plan, process->tasks.at));
        memcpy(&timer->left, plan_local(&plan, left), sizeof timer->left);
    }
    return 0;
}

static bool same_timer(const struct posix_timer *a, const struct posix_timer *b)
{
    return a->id == b->id && a->clock == b->clock &&
           a->event.sigev_notify == b->event.sigev_notify &&
           a->event.sigev_signo == b->event.sigev_signo &&
           a->event.sigev_value.sival_ptr == b->event.sigev_value.sival_ptr &&
           a->event._sigev_un._tid == b->event._sigev_un._tid;
}

bool timers_are_as_saved(const struct process *process, const timer_list *saved)
{
    auto_vec timer_list live = {0};
    if (timers_list(process, &live) < 0 || live.count != saved->count)
        return false;
    for (size_t i = 0; i < live.count; i++)
        if (!same_timer(&live.at[i], &saved->at[i]))
            return false;
    return true;
}

static int set_all(struct process *process, const timer_list *timers, bool starts)
{
    auto_plan struct plan plan = {0};
    vec_each(timer, timers) {
        remote_address left = plan_data(&plan, starts ? &timer->left : NULL, sizeof timer->left);
        plan_add(&plan, timer_settime, timer->id, 0, left, 0);
    }
    return plan_run(&plan, process->tasks.at);
}

int timers_stop(struct process *process, const timer_list *timers)
{
    return set_all(process, timers, false);
}

int timers_start(struct process *process, const timer_list *timers)
{
    return set_all(process, timers, true);
}

int timers_create(struct process *process, const timer_list *timers)
{
    auto_plan struct plan plan = {0};
    remote_address made = plan_data(&plan, NULL, sizeof(int));
    int next = 0;
    vec_each(timer, timers) {
        for (; next < timer->id; next++) {
            plan_add(&plan, timer_create, CLOCK_MONOTONIC, 0, made);
            plan_add(&plan, timer_delete, next);
        }
        remote_address event = plan_data(&plan, &timer->event, sizeof timer->event);
        plan_add(&plan, timer_create, timer->clock, event, made);
        next++;
    }
    return plan_run(&plan, process->tasks.at);
}
