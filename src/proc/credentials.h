/* User ids, groups and capabilities. */
#pragma once

#include "proc/plan.h"
#include "proc/status.h"

int credentials_check(const struct credentials *credentials);
/* Plans going from those of a rebuilt thread, which has every capability, to the saved ones. */
void credentials_plan(struct plan *plan, const struct credentials *from,
                      const struct credentials *to);
