/* User ids, groups and capabilities. Only a thread itself can change them, and most changes
 * cannot be taken back. So a rebuilt thread starts with all capabilities, and gives up last
 * those that the other steps need. */
#pragma once

#include "proc/ptrace/plan.h"
#include "proc/ptrace/status.h"

/* A thread's no_new_privs is saved beside the kernel's 32 secure bits. */
#define SECURE_NO_NEW_PRIVS (1LL << 32)

struct capabilities {
    uint32_t sets[6];
};

/* Between these two the keeper has none in effect. Take them back even on failure. */
int capabilities_set_aside(struct capabilities *own);
void capabilities_take_back(struct capabilities *own);

int credentials_check(const struct credentials *credentials);
/* Plans going from those of a rebuilt thread, which has every capability, to the saved ones. */
void credentials_plan(struct plan *plan, const struct credentials *from,
                      const struct credentials *to, int64_t secure_bits);
/* Plans undoing a change of ids that one thread made alone. It fails if that cannot be done. */
void credentials_plan_return(struct plan *plan, const struct credentials *to);
/* A quick look at a thread's own, which only /proc shows in full. Returns where it will be. */
remote_address credentials_plan_query(struct plan *plan);
bool credentials_same_answers(const struct plan *plan, remote_address a, remote_address b);
