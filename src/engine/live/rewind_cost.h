/* Weighs a rewind of the files, which costs what differs, against a new instance, which costs a
 * mount, the layers that are not written yet, and a rebuild of every process. The unit is about
 * one small file. */
#pragma once

#include "engine/history/history.h"
#include "engine/live/instance.h"

/* How much rewinding a new instance is worth. */
uint64_t rewind_allowance(const struct checkpoint *target);
bool rewind_is_large(struct instance *live, const struct checkpoint *target);
bool remount_is_cheap(const struct instance *live, const struct checkpoint *target);
/* Programs remember device numbers, which a new mount would change. */
bool must_keep_mount(const struct instance *live, const struct checkpoint *target);
/* All of that together. The instance may be running. */
bool remount_is_better(struct instance *live, const struct checkpoint *target);
