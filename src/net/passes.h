/* The proxy's list of the connections that lead out, each with the rules of its own sandbox.
 *
 * A sandbox shares the proxy with its forks, and their rules may differ. So the rules come with
 * each connection. When a sandbox's change, its connections get the new ones, and those that these
 * forbid are reset. The list is locked, as each connection has a thread. */
#pragma once

#include <sys/queue.h>
#include <sys/types.h>

#include "net/rules.h"

struct pass {
    LIST_ENTRY(pass) others;
    ino_t owner; /* 0 if it is not listed */
    struct rules rules;
    int inside, outside; /* the second is its own, and -1 until it is dialled */
    struct endpoint target;
    bool is_direct; /* not through the upstream proxy */
    struct in6_addr peer;
};

/* `rules` is a file of rules_write. A sandbox is known by `reports`, its socket for refusals. */
int pass_open(struct pass *pass, int inside, int reports, int rules);
/* As dial_allowed. The connection stays the pass's. */
int pass_dial(struct pass *pass, const struct endpoint *target, bool tunnel,
              struct endpoint *lacking);
/* Before `inside` is closed. It may be one that is all zeros. */
void pass_close(struct pass *pass);
int passes_revise(int reports, int rules);
