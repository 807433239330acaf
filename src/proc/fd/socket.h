/* What sockets of every family share. A connection is brought back by making a new one and sending
 * again what was waiting in it. One to the outside, or to a pinned process, comes back reset. */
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

/* A description's state is this, and then the waiting messages of queue.c. */
struct socket_state {
    int family, type;
    enum {
        SOCKET_LOOSE,
        SOCKET_LISTENING,
        SOCKET_CONNECTED,
        SOCKET_PENDING /* not yet accepted by its `peer` */
    } role;
    int backlog;
    uint8_t read_end;   /* a datagram socket that has shut down reading */
    uint8_t sent_end;   /* it has shut down writing */
    uint8_t is_clogged; /* TCP: more waits than a new connection is sure to take */
    uint8_t is_reset;
    uint32_t link; /* unix: the inode of its peer */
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
int socket_capture_queue(const struct fd_context *context, struct fd_table *table,
                         struct description *description, int fd);
/* Sends a socket what was waiting in it. `send` sends one datagram to a socket that has no peer. */
typedef int datagram_sender(const struct fd_context *context, const struct description *receiver,
                            int from, const struct address *name, struct msghdr *message);
int socket_refill(const struct fd_context *context, const struct fd_table *table,
                  const struct description *description, datagram_sender *send);
/* Whether both are listeners, or ends of a connection inside, with the same settings and nothing
 * waiting in them. `live` has been captured from `fd`. */
bool socket_is_as_saved(const struct description *saved, const struct description *live, int fd);

/* Appends the netlink messages of the kernel's sock_diag about one socket, or all. Gives -ENOENT if
 * there is none. */
int socket_diagnose(const struct jail *jail, const void *request, size_t size, bool all,
                    buffer *messages);

/* Moves the keeper, which has no use for another, into the sandbox's network. */
int socket_enter_network(const struct jail *jail);
int socket_new(const struct fd_context *context, const struct socket_state *state);
/* Given two connected ends, stores them in `made`. It takes over both. `other`
 * stands for the description's peer, and becomes a ghost if that is gone. */
void socket_adopt_pair(const struct fd_context *context, const struct fd_table *table,
                       const struct description *description, int own, int other);
void socket_set_options(const struct description *description, int fd, bool before_bind);
