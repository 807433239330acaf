/* Ends the sandboxes whose lease is over and that have no keeper to notice it. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* Frees their names, and leaves their directories to be swept. Returns whether there were any, and
 * gives when to look again, on the monotonic clock. */
bool expiry_vacate(int sandboxes, int64_t *due);
