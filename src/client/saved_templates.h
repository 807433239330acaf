/* Saved templates, as engine/ops/saved_template.h explains them. */
#pragma once

#include "client/handle.h"

/* A handle on its keeper. Whether there is such a template shows at the first request. */
int saved_template_open(const char *name, deltabox **template);
/* Makes a sandbox from the template that `given`, a policy as its user gave it, names. */
int saved_template_create(const struct deltabox_options *options, json_t *given,
                          deltabox **sandbox);
/* Its row of deltabox_template_list, or NULL if there is none such. */
json_t *saved_template_find(const char *name);
