/* What the kernel holds for a process and its threads, apart from memory and descriptors. */
#pragma once

#include "proc/image.h"

struct thread_questions {
    remote_address answers, identity;
    size_t personality, settings;
};

/* Where in a plan the answers will be to what only a process itself can ask. */
struct questions {
    struct plan plan;
    remote_address answers;
    size_t dumpable, heap_end, settings;
    VEC(struct thread_questions) threads;
};

/* The process runs our calls between these two. Free the questions even on failure. */
int state_start_capture(struct process *process, struct process_image *image,
                        struct questions *questions);
int state_finish_capture(const struct process *process, struct process_image *image,
                         struct questions *questions);
void questions_free(struct questions *questions);

/* Whether the differences are all ones that state_plan can undo in place. */
bool state_can_rewind(const struct process *process, const struct process_image *image);
/* For a process with the image's threads, which need not be stopped: whether all that another can
 * set for it is as saved. */
bool state_outside_is_as_saved(const struct process *process, const struct process_image *image);
/* Ends `plan` with the leader's part. That has to run before `others`, or another thread could take
 * a signal that it has queued for all. state_finish_restore comes after both. */
int state_plan(struct process *process, const struct process_image *image, struct plan *plan,
               struct plan *others);
int state_finish_restore(struct process *process, const struct process_image *image);
/* Plans setting the bounds of the heap and the arguments, and with `has_program` that too:
 * it is open as descriptor 0. */
void state_plan_exec_facts(struct plan *plan, const struct process_image *image, bool has_program);
void state_plan_directory(struct plan *plan, const struct process *process,
                          const struct process_image *image);
/* Sets what a new thread has for life: its rseq area, its priority and its credentials. */
int state_start_thread(struct process *process, struct task *task,
                       const struct process_image *image, const struct thread_image *thread);
