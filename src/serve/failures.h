/* How an errno and its message reach a client. -EHOSTDOWN stands for a sandbox that is paused or
 * gone, -EKEYREJECTED for a stranger, and -EUSERS for too many requests or sandboxes. */
#pragma once

#include "serve/rpc.h"

int failure_status(int result);
/* As Connect has it. */
json_t *failure_json(int result);
