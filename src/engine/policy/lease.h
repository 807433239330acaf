/* When a sandbox ends by itself, and the labels by which it is found.
 *
 * The terms are a JSON object with any of "ttl", "expires", "owner" and "labels". They lie in a
 * file of their own and in no manifest. So the daemon can end a sandbox that has no keeper, and
 * sandboxes that differ in nothing else can be recycled for each other. A sandbox with no terms has
 * no file, and one whose file is damaged lasts. "expires" is by the wall clock, which alone goes on
 * over a reboot. */
#pragma once

#include <jansson.h>

#include "store/store.h"

struct lease {
    json_t *terms;
    double expires; /* or 0 */
    int owner;      /* its pidfd, or negative as owner_open gives it */
};

#define LEASE_NONE ((struct lease){.owner = -1})

/* These make terms. `asked` has any of "ttl", "labels" and "owned", and may be NULL. An owner is
 * the process at the other end of `client`. */

/* For a new sandbox. Each key replaces that of `parent`, which is NULL unless it is a fork. */
int lease_draft(const json_t *parent, const json_t *asked, int client, json_t **terms);
/* The same, but labels are added to, and removed by null. */
int lease_revise(const json_t *old, const json_t *asked, int client, json_t **terms);
/* To end so many seconds from now, never with 0, or after its ttl if that is negative. */
json_t *lease_renewed(const json_t *old, double seconds);

/* Once a new sandbox is ready: its ttl counts from now, unless its parent lasts longer. */
int lease_begin(struct lease *lease, json_t *terms, const struct store *store);
/* Stores other terms. A failure leaves the old ones. */
int lease_replace(struct lease *lease, json_t *terms, const struct store *store, bool sync);
/* From the sandbox's directory. */
int lease_load(struct lease *lease, int dir);
void lease_free(struct lease *lease);

/* Whether its time is up, or its owner had ended when it was taken up. */
bool lease_is_over(const struct lease *lease);
/* When to ask that again, on the monotonic clock; or 0. */
int64_t lease_due(const struct lease *lease);
/* Adds its fields to a row of `ls`, with the sandbox's age. */
void lease_describe(const json_t *terms, int dir, json_t *row);
