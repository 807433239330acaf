/* Saved templates, as engine/ops/saved_template.h explains them. */
#pragma once

#include "client/handle.h"

/* Makes a sandbox from the template that `given`, a policy as its user gave it, names. */
int saved_template_create(const struct deltabox_options *options, json_t *given,
                          deltabox **sandbox);
/* Its row of deltabox_template_list, or NULL if there is none such. */
json_t *saved_template_find(const char *name);
