/* Another proxy, through which ours reaches names. */
#pragma once

#include "net/rules.h"

struct upstream {
    struct endpoint at;    /* an empty host for none */
    char credentials[512]; /* the value of Proxy-Authorization, or empty */
};

/* http://[USER:PASSWORD@]HOST:PORT, or "". */
int upstream_parse(const char *url, struct upstream *upstream);
/* Asks for a tunnel, on a connection to it. */
int upstream_tunnel(const struct upstream *upstream, int fd, const struct endpoint *target);
