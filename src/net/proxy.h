/* The proxy is a process on the host's network, without capabilities, that a sandbox shares with
 * its forks. Keepers accept connections and hand them over. It ends when the last has let go.
 * It alone holds the values of secrets, and nothing inside is cloned from it. */
#pragma once

#include "net/secrets.h"
#include "net/upstream.h"

enum proxy_job {
    PROXY_SERVE,   /* a client of the proxy */
    PROXY_FORWARD, /* a connection that goes to the endpoint as it is */
    PROXY_JOIN,    /* two connections */
    PROXY_SIGN,    /* a client of the ssh-agent, and a connection to that */
};

/* What it sends a keeper. */
struct proxy_refusal {
    struct endpoint target;
    struct endpoint lacking; /* the rule that would have allowed it */
};

struct proxy_settings {
    const rule_list *rules;
    struct upstream upstream;
    secret_list secrets;
    int values;                 /* the file that has theirs */
    const string_list *trusted; /* see channel_trust */
};

/* Returns the socket that gives it work. The caller has no threads, and is on the host's network.
 * With secrets, `authority` gets the certificate that programs inside are to trust. */
int proxy_start(struct proxy_settings *settings, buffer *authority);
/* `other` is the second connection, or else where refusals are sent. */
int proxy_hand_over(int proxy, enum proxy_job job, const struct endpoint *target, int connection,
                    int other);
