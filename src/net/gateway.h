/* A sandbox's ways in and out, as its keeper serves them.
 *
 * Inside there is a door for clients of the proxy, and a name server. For programs that know
 * nothing of proxies, an allowed name gets a loopback address of its own, with a door at each
 * allowed port. */
#pragma once

#include "net/proxy.h"

enum { GATEWAY_PROXY_PORT = 61080 };

struct door {
    int fd;
    enum { DOOR_NAMES, DOOR_PROXY, DOOR_FORWARD, DOOR_PUBLISHED } kind;
    struct endpoint target;
};

struct gateway {
    rule_list rules;
    int proxy;      /* -1 if nothing is allowed or published */
    int events;     /* readable when gateway_serve has work */
    int reports[2]; /* from the proxy, and for it */
    int jail;       /* a pidfd of a process inside, not ours to close */
    VEC(struct door) doors;
    string_list names; /* that were given an address, oldest first */
    void (*refused)(void *context, const struct proxy_refusal *refusal);
    void *context;
};

#define GATEWAY_NONE ((struct gateway){.proxy = -1, .events = -1, .reports = {-1, -1}, .jail = -1})

/* On the host's network, before the keeper has threads. */
int gateway_start(struct gateway *gateway, const string_list *allowed, const char *upstream,
                  bool publishes);
/* HOSTPORT:PORT, on the host's loopback. Likewise on the host's network. */
int gateway_publish(struct gateway *gateway, const char *ports);
/* Moves the doors inside to a new instance. */
int gateway_enter(struct gateway *gateway, int jail_pidfd);
void gateway_serve(struct gateway *gateway);
/* Lets go of the doors. The proxy and the names stay, for a forked keeper to go on with. */
void gateway_close(struct gateway *gateway);
