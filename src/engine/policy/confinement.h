/* Puts a sandbox's policy into effect. */
#pragma once

#include "engine/sandbox.h"

#define RESOLVER_FILE "resolv.conf" /* in the store */

/* For a new sandbox. It adds its image's record to the policy, as "from". */
int confinement_adopt(struct sandbox *sandbox);
/* Tells the volume set what to show and hide, before it is made or opened. */
void confinement_set_view(struct sandbox *sandbox);
/* Before the keeper has threads, or has left the host's network. */
int confinement_open_network(struct sandbox *sandbox);
int confinement_publish(struct sandbox *sandbox);
/* All of a spec but the volumes. */
struct jail_spec confinement_spec(const struct sandbox *sandbox);
/* Makes a new instance the one that the network reaches. */
int confinement_enter(struct sandbox *sandbox, struct instance *instance);
