/* One end of a TCP connection, with or without TLS. */
#pragma once

#include "net/rules.h"

struct channel {
    int fd;             /* not ours to close */
    struct ssl_st *tls; /* or NULL */
    short awaited;      /* the events for which a call that gave -EAGAIN waits */
};

/* The files and directories of certificates by which servers are verified. Before any thread. */
void channel_trust(const string_list *paths);
/* Handshakes, on a blocking socket: with a server whose certificate must be good for `name`, and
 * with a client, as that server. */
int channel_connect(struct channel *channel, const char *name);
int channel_accept(struct channel *channel, const char *name);
/* 0 is the end. */
ssize_t channel_read(struct channel *channel, void *data, size_t size);
ssize_t channel_write(struct channel *channel, const void *data, size_t size);
/* Tells the peer that nothing more will be written. May give -EAGAIN. */
int channel_end(struct channel *channel);
void channel_free(struct channel *channel);
