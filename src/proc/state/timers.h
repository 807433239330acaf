/* POSIX timers. Their ids only ever count up, so a process is rewound only if it still has
 * just its saved timers. */
#pragma once

#include <time.h>

#include "proc/process.h"

/* Each id below the highest costs two calls at a restore. */
enum { TIMER_ID_MAX = 100000 };

struct posix_timer {
    int id, clock;
    struct sigevent event;
    struct itimerspec left;
};
typedef VEC(struct posix_timer) timer_list;

/* In the order of their ids, without the time left. */
int timers_list(const struct process *process, timer_list *timers);
int timers_capture(struct process *process, timer_list *timers);
bool timers_are_as_saved(const struct process *process, const timer_list *saved);
/* A rewind stops them before it empties the queues of signals, and then starts them. */
int timers_stop(struct process *process, const timer_list *timers);
int timers_start(struct process *process, const timer_list *timers);
/* For a new process that has its threads. They are then started likewise. */
int timers_create(struct process *process, const timer_list *timers);
