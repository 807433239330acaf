/* The beginning and the end of an output of any length, which is what a model has room for. */
#pragma once

#include <deltabox.h>
#include <jansson.h>

#include "base/scope.h"

enum { EXCERPT_HALF = 6000 };

struct excerpt {
    char kept[2 * EXCERPT_HALF];
    uint64_t total;
};

void excerpt_add(struct excerpt *excerpt, const char *data, size_t size);
json_t *excerpt_json(const struct excerpt *excerpt);
/* For a command, with an excerpt for each of its two streams: an output handler, and its result. */
int excerpts_collect(void *excerpts, int stream, const void *data, size_t size);
json_t *excerpts_result(const struct excerpt *excerpts, const struct deltabox_result *result);
