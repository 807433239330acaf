/* SQLite remembers the device and inode of a database. If they change, as in a fork, it refuses to
 * write, or loses its locking against another connection of the same process. So the remembered
 * pair is replaced in the memory of a restored process, where an open database of its leads to it.
 */
#pragma once

#include "proc/image.h"

int identities_update(struct process *process, const struct process_image *saved,
                      const struct fd_table *fds, const slot_list *slots);
