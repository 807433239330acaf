/* Requests about the whole store. Each reads much of the disk, so a child of the daemon serves it.
 */
#pragma once

#include "base/message.h"

int serve_list(const struct message *request, struct message *reply);
/* One row of that, with the sandbox's limits. */
int serve_info(const struct message *request, struct message *reply);
int serve_usage(const struct message *request, struct message *reply);
/* Deletes old undo records of commits. */
int serve_expire(const struct message *request, struct message *reply);
