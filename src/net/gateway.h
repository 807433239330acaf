/* A sandbox's ways in and out, as its keeper serves them.
 *
 * Inside there is a listener for clients of the proxy, and a name server. For programs that know
 * nothing of proxies, an allowed name gets a loopback address of its own, with a listener at each
 * allowed port. */
#pragma once

#include <jansson.h>

#include "net/proxy.h"

enum { GATEWAY_PROXY_PORT = 61080 };

struct listener {
    int fd;
    enum {
        LISTENER_NAMES,
        LISTENER_PROXY,
        LISTENER_FORWARD,
        LISTENER_PUBLISHED,
        LISTENER_SSH_AGENT
    } kind;
    struct endpoint target;
};

struct gateway {
    const char *sandbox; /* its name */
    struct rules rules;
    int rules_file; /* never written again, as forks and the proxy have it too */
    bool leads_out; /* the proxy can be reached from inside, if only to refuse */
    int proxy;      /* -1 until one is needed */
    int events;     /* readable when gateway_serve has work */
    int reports[2]; /* from the proxy, and for it */
    int jail;       /* a pidfd of a process inside, not ours to close */
    VEC(struct listener) listeners;
    string_list names;     /* that were given an address, oldest first */
    int values;            /* the file of the secrets' values, until the volume set has a copy */
    buffer authority;      /* the certificate by which the proxy ends TLS, if it has secrets */
    string_list trusted;   /* the host's files and directories of certificates */
    const char *ssh_agent; /* the path of its socket, or "" */
    bool is_furnished;     /* see gateway_furnish */
    void (*refused)(void *context, const struct proxy_refusal *refusal);
    void *context;
};

#define GATEWAY_NONE                                                                               \
    ((struct gateway){.rules_file = -1,                                                            \
                      .proxy = -1,                                                                 \
                      .events = -1,                                                                \
                      .reports = {-1, -1},                                                         \
                      .jail = -1,                                                                  \
                      .values = -1})

/* On the host's network, before the keeper has threads. */
int gateway_start(struct gateway *gateway, const json_t *policy);
bool gateway_needs_proxy(const json_t *policy);
/* For one that is closed, in a fork with another policy. It goes on with its proxy if `proxy` is
 * -1.
 */
int gateway_start_again(struct gateway *gateway, const json_t *policy, int proxy,
                        const char *authority);
/* Whether the sandbox needs a directory at PROXY_INSIDE. */
bool gateway_has_files(const struct gateway *gateway);
/* Fills that directory, once for each keeper: the certificates to trust, and the ssh-agent's
 * socket. */
int gateway_furnish(struct gateway *gateway, int dir);
/* HOSTPORT:PORT, on the host's loopback. Likewise on the host's network. */
int gateway_publish(struct gateway *gateway, const char *ports);
/* The same from any network, by way of the proxy. A port that is published already is no error. */
int gateway_publish_later(struct gateway *gateway, const char *ports);
/* Closes all but the oldest so many. */
void gateway_keep_listeners(struct gateway *gateway, size_t count);
/* New connections follow these rules. */
int gateway_set_rules(struct gateway *gateway, const struct rules *rules);
/* After that, while it runs: ends the connections that they forbid, and opens the ways that they
 * allow. */
int gateway_enforce(struct gateway *gateway);
/* Moves the listeners inside to a new instance. */
int gateway_enter(struct gateway *gateway, int jail_pidfd);
void gateway_serve(struct gateway *gateway);
/* Lets go of the listeners. The proxy and the names stay, for a forked keeper to go on with. */
void gateway_close(struct gateway *gateway);
