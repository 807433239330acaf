/* A template is a process outside every sandbox that holds the anonymous memory of all of one
 * checkpoint's processes at staging addresses, and nothing else but the stub. Rebuilt processes are
 * its forks, so they share its pages until they write. */
#pragma once

#include "proc/image.h"

struct staged_area {
    const struct process_image *process;
    const struct area *area;
    remote_address at;
};

struct template
{
    struct store *store;
    pid_t pid;    /* 0 while there is none */
    int lifeline; /* it ends when every keeper has closed this */
    remote_address start, end;
    remote_address vdso;            /* where the kernel's mappings wait, in their order */
    VEC(struct staged_area) staged; /* anonymous areas that have pages, and programs' data */
};

/* Builds the template unless it is there. */
int template_ensure(struct store *store, struct template *template, const struct image *image);
void template_release(struct template *template);

/* Sleeps until the keepers before us have let go, and returns what to close when we have. Only one
 * can trace the template in any case, so a failure costs no more than some tries. */
int template_await_turn(const struct template *template);
/* Stops the template for our use. */
int template_hold(const struct template *template, struct task *task);
void template_let_go(struct task *task);

/* Plans, for a fork of the template, moving one process's share into place and dropping the rest.
 * `pages` becomes what the fork then holds. */
void template_plan_unpack(const struct template *template, const struct process_image *process,
                          struct plan *plan, struct pages **pages);
/* Plans that the next fork, of the template or of a fork of it, gets only some processes' shares.
 */
void template_plan_passing_on(const struct template *template, const struct image *image,
                              const bool *wanted, struct plan *plan);
