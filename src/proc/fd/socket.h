/* What sockets of every family share. All connections are within the sandbox, so a connection is
 * brought back by making a new one and sending again what was waiting in it. */
#pragma once

#include <sys/socket.h>

#include "proc/fd/table.h"

enum { SOCKET_OPTIONS_MAX = 32 };

struct address {
    socklen_t size; /* 0 for none */
    union {
        struct sockaddr any;
        struct sockaddr_storage storage;
    };
};

/* A description's state is this, and then each waiting message after its 32-bit size. */
struct socket_state {
    int family, type;
    enum { SOCKET_LOOSE, SOCKET_LISTENING, SOCKET_CONNECTED } role;
    int backlog;
    bool read_end; /* a datagram socket that has shut down reading */
    bool sent_end; /* it has shut down writing */
    struct address local, remote;
    uint64_t sent, received; /* TCP: bytes so far */
    struct {
        socklen_t size;
        char value[16];
    } options[SOCKET_OPTIONS_MAX];
};

static inline struct socket_state *socket_state(const struct description *description)
{
    return (struct socket_state *)description->state.at;
}

/* 0 for what is not a socket. */
int socket_family(const struct description *description);
/* Saves addresses and options, and returns a borrowed descriptor. */
int socket_capture(struct description *description);
int socket_capture_queue(struct description *description, int fd);

/* Moves the keeper, which has no use for another, into the sandbox's network. */
int socket_enter_network(const struct jail *jail);
int socket_new(const struct fd_context *context, const struct socket_state *state);
/* Given two connected ends, fills both and stores them in `made`. It takes over both. `other`
 * stands for the description's peer, and is closed if that is gone. */
int socket_adopt_pair(const struct fd_context *context, const struct fd_table *table,
                      const struct description *description, int own, int other);
void socket_set_options(const struct description *description, int fd, bool before_bind);
