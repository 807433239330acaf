/* The beginning and the end of an output of any length, which is what a model has room for. */
#pragma once

#include <jansson.h>

#include "base/scope.h"

enum { EXCERPT_HALF = 6000 };

struct excerpt {
    char kept[2 * EXCERPT_HALF];
    uint64_t total;
};

void excerpt_add(struct excerpt *excerpt, const char *data, size_t size);
json_t *excerpt_json(const struct excerpt *excerpt);
