/* The proxy is a process on the host's network, without capabilities, that a sandbox shares with
 * its forks. Keepers accept connections and hand them over. It ends when the last has let go.
 * It alone holds the values of secrets, and nothing inside is cloned from it. */
#pragma once

#include "base/home.h"
#include "base/message.h"
#include "net/secrets.h"
#include "net/upstream.h"

enum proxy_job {
    PROXY_SERVE,   /* a client of the proxy */
    PROXY_FORWARD, /* a connection that goes to the endpoint as it is */
    PROXY_JOIN,    /* two connections */
    PROXY_SIGN,    /* a client of the ssh-agent, and a connection to that */
    /* These are answered. */
    PROXY_REVISE, /* a sandbox has new rules; see passes.h */
    PROXY_LISTEN, /* gives a listener at the endpoint, on the host's network */
};

/* With it come a connection, and either a second one or the sandbox's socket for refusals and the
 * file of its rules. */
struct proxy_order {
    enum proxy_job job;
    struct endpoint target;
    char sandbox[SANDBOX_NAME_MAX + 1];
};

/* What it sends a keeper. */
struct proxy_refusal {
    struct endpoint target;
    struct endpoint lacking; /* the rule that would have allowed it */
};

/* The keys of a policy that a proxy is started with. */
json_t *proxy_settings_of(const json_t *policy);
/* Returns the socket that gives it work. The caller has no threads, and is on the host's network.
 * With secrets, `values` is the file that has theirs, and `authority` gets the certificate that
 * programs inside are to trust. */
int proxy_start_for(const json_t *policy, int values, buffer *authority);
/* `rules` is -1 if `other` is a second connection. */
int proxy_hand_over(int proxy, const struct proxy_order *order, int connection, int other,
                    int rules);
/* Waits for the answer. */
int proxy_ask(int proxy, const struct proxy_order *order, int reports, int rules,
              struct message *reply);
