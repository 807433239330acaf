/* Where a command's output goes: to the caller's handler, or up to a limit into the result. */
#pragma once

#include <deltabox.h>

#include "base/scope.h"

enum { OUTPUT_LIMIT = 16 << 20 };

struct collector {
    buffer kept[3];
    bool truncated[3];
};

int collector_add(struct collector *collector, const struct deltabox_io *io, int stream,
                  const void *data, size_t size);
struct deltabox_output collector_take(struct collector *collector, int stream);
void collector_free(struct collector *collector);
