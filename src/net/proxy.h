/* The proxy is a process on the host's network, without capabilities, that a sandbox shares with
 * its forks. Keepers accept connections and hand them over. It ends when the last has let go. */
#pragma once

#include "net/upstream.h"

enum proxy_job {
    PROXY_SERVE,   /* a client of the proxy */
    PROXY_FORWARD, /* a connection that goes to the endpoint as it is */
    PROXY_JOIN,    /* two connections */
};

/* What it sends a keeper. */
struct proxy_refusal {
    struct endpoint target;
    struct endpoint lacking; /* the rule that would have allowed it */
};

/* Returns the socket that gives it work. The caller has no threads, and is on the host's network.
 */
int proxy_start(const rule_list *rules, const struct upstream *upstream);
/* `other` is the second connection, or else where refusals are sent. */
int proxy_hand_over(int proxy, enum proxy_job job, const struct endpoint *target, int connection,
                    int other);
