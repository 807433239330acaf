/* A sandbox's policy, and all that puts it into effect and records what it refused. */
#pragma once

#include "engine/location.h"
#include "engine/policy/disk_limit.h"
#include "net/gateway.h"

#define RESOLVER_FILE "resolv.conf" /* in the store */

struct confinement {
    json_t *policy; /* its keys are in base/policy_keys.h */
    struct gateway gateway;
    struct refusals refusals;
    struct disk_watch disk;
    bool is_unstored; /* of a fork: the manifest that it starts with has another policy */
};

#define CONFINEMENT_NONE ((struct confinement){.gateway = GATEWAY_NONE})

/* For a new sandbox. It adds its image's record to the policy, as "from". */
int confinement_start(struct confinement *confinement, struct volume_set *volumes);
/* Tells a volume set what to show and hide, before it is made or opened. */
void confinement_set_view(const json_t *policy, struct view *view);
/* The part of that which adds the sockets on the caller's network. */
void confinement_hide_sockets(const string_list *read_only, string_list *hidden);
/* Before the keeper has threads, or has left the host's network. */
int confinement_open_network(struct confinement *confinement, const struct volume_set *volumes);
int confinement_publish(struct confinement *confinement);
/* A fork has the same policy and the same proxy, and nothing on record. */
struct confinement confinement_for_fork(struct confinement *parent);

/* All of a spec but the volumes and the numbers. */
struct jail_spec confinement_spec(const struct confinement *confinement,
                                  const struct location *location,
                                  const struct volume_set *volumes);
/* Makes a new instance the one that the network reaches. */
int confinement_enter(struct confinement *confinement, const struct location *location,
                      const struct instance *instance);
/* Takes in what the proxy and the cgroups have to say. */
void confinement_gather_refusals(struct confinement *confinement, struct instance *live);
