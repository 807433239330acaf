/* Sends the verbs of base/requests.h, which need nothing of a client but JSON. */
#pragma once

#include "base/requests.h"
#include "client/handle.h"

/* `arguments` may be NULL. The result is the reply's list if it has one, and else the reply. */
int request_send(deltabox *sandbox, const struct request_type *type, const json_t *arguments,
                 json_t **result);
