/* A saved template: one checkpoint, with its processes, that outlives its sandbox. (The template of
 * proc/rebuild is something else: the process that holds a checkpoint's memory.)
 *
 * It is a fork that runs nothing, has dropped every other checkpoint, and serves only to be forked.
 * So it is stored, stopped, resumed and removed as any sandbox is, and what is made from it shares
 * its packs and layers by hard links, and needs it no more than a fork needs its parent. Its name
 * begins with SAVED_TEMPLATE_MARK, which no sandbox's can. */
#pragma once

#include "engine/sandbox.h"

/* Its record, which is what `template ls` shows. */
json_t *saved_template_describe(const struct sandbox *source, const struct checkpoint *checkpoint,
                                const char *name, json_t *labels);
/* For a new fork, in place of sandbox_start_at. It returns once the template is durable. */
int sandbox_start_as_saved_template(struct sandbox *sandbox, struct checkpoint *checkpoint,
                                    const json_t *record);
