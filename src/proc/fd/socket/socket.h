/* What sockets of every family share. A connection is brought back by making a new one and sending
 * again what was waiting in it. One to the outside, or to a pinned process, comes back reset. */
#pragma once

#include <sys/socket.h>

#include "proc/fd/table.h"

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
        SOCKET_PENDING,    /* unix: not yet accepted by its `peer` */
        SOCKET_UNACCEPTED, /* the end that waits in a listener */
        SOCKET_CONNECTING,
    } role;
    int backlog;
    uint8_t read_end, sent_end; /* it has shut down reading, or writing */
    uint8_t has_error;          /* that its next call would get */
    uint8_t is_reset : 1;
    uint8_t is_over : 1; /* TCP: both sides have ended it */
    uint32_t link;       /* unix: the inode of its peer */
    struct address local, remote;
    uint64_t sent, received; /* TCP: bytes so far, while it is captured */
    struct {
        socklen_t size;
        char value[16];
    } options[COMMON_OPTIONS];
};

static inline struct socket_state *socket_state(const struct description *description)
{
    return (struct socket_state *)description->state.at;
}

static inline const struct description *description_peer(const struct fd_table *table,
                                                         const struct description *description)
{
    return description->peer < 0 ? NULL : &table->descriptions.at[description->peer];
}

/* Whether a descriptor with this fdinfo is a socket. */
bool socket_has_info(const char *info);
/* 0 for one of no kind that is saved. `protocol` gets the kernel's name. */
int socket_family(int fd, char protocol[32]);
/* Saves addresses and options, and returns a borrowed descriptor. */
int socket_capture(const struct fd_context *context, struct description *description);
/* Returns the index of a new description for a connection that waits in a listener. */
size_t socket_add_unaccepted(struct fd_table *table, size_t listener, int client);
/* The local port of a captured TCP socket; 0 for anything else. */
unsigned inet_port(const struct description *description);

int socket_capture_queue(const struct fd_context *context, struct fd_table *table,
                         struct description *description, int fd);
void socket_add_waiting(struct description *description, const char *bytes, size_t size);
/* Of a stream. */
size_t socket_waiting_bytes(const struct description *description);
/* The new descriptor of a connection's other end, or -1. */
int socket_sender(const struct fd_context *context, const struct fd_table *table,
                  const struct description *description);
/* Sends a socket what was waiting in it: from `sender`, or if that is -1 each datagram by `send`.
 */
typedef int datagram_sender(const struct fd_context *context, const struct fd_table *table,
                            const struct description *receiver, int from,
                            const struct address *name, struct msghdr *message);
int socket_send_waiting(const struct fd_context *context, const struct fd_table *table,
                        const struct description *description, int sender, datagram_sender *send);
/* Whether both are listeners, or ends of a connection inside, with the same settings and nothing
 * waiting in them. `live` has been captured from `fd`. */
bool socket_is_as_saved(const struct description *saved, const struct description *live, int fd);

/* Appends the netlink messages of the kernel's sock_diag about one socket, or all. Gives -ENOENT if
 * there is none. */
int socket_diagnose(const struct jail *jail, const void *request, size_t size, bool all,
                    buffer *messages);

/* Moves the keeper, which has no use for another, into the sandbox's network. */
int socket_enter_network(const struct jail *jail);
int socket_new(const struct fd_context *context, const struct description *description);
/* Given two connected ends, stores them in `made`. It takes over both. `other`
 * stands for the description's peer, and goes to `lost_peers` if that is gone. */
void socket_adopt_pair(const struct fd_context *context, const struct fd_table *table,
                       const struct description *description, int own, int other);

int socket_number(int fd, int level, int name);
int socket_set_number(int fd, int level, int name, int value);
void socket_read_options(const struct fd_context *context, struct description *description, int fd);
/* Those that must come before a bind, or else all. */
void socket_set_options(const struct description *description, int fd, bool before_bind);

/* To go back to, after a buffer was larger for a while. */
struct buffer_size {
    int name, bytes, locks;
};
struct buffer_size socket_buffer_size(int fd, int name);
void socket_return_to_size(int fd, struct buffer_size size);
