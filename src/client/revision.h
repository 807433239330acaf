/* Changing the policy and the lease of a sandbox that runs; see engine/policy/revision.h. */
#pragma once

#include "client/handle.h"

/* As handle_exchange. If the keeper lacks a proxy for the request, asks again and brings one. */
int policy_exchange(deltabox *sandbox, struct message *request, struct message *reply);
