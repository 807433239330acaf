/* The files of the host that a checkpoint's processes map. Their code is not saved, so a process
 * can be rebuilt only over the very same. */
#pragma once

#include "engine/history.h"

/* Also checks the processor and the kernel. Paths start at `root`. */
int host_files_check(const struct family *family, const struct checkpoint *checkpoint, int root);

/* Visits each area that maps one. */
typedef int host_file_visitor(void *context, struct area *area);
int host_files_each(const struct family *family, const struct checkpoint *checkpoint,
                    host_file_visitor *visit, void *context);
