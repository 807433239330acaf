/* The bytes on their way in a TCP connection, which can be more than its receiver has room for. */
#pragma once

#include <linux/tcp.h>
#include <netinet/in.h>

#include "proc/fd/socket/socket.h"

enum tcp_phase {
    ESTABLISHED = 1,
    SYN_SENT,
    SYN_RECEIVED,
    FIN_WAIT_1,
    FIN_WAIT_2,
    CLOSED = 7,
    CLOSE_WAIT,
    LAST_ACK,
    LISTENING,
    CLOSING,
};

struct tcp_info tcp_info_of(int fd);
/* Whether more can come: it has heard no end from the other side. */
bool tcp_is_open_to_peer(const struct tcp_info *info);
/* Whether a connection that was reset had been ended by its peer before. */
bool tcp_has_received_end(int fd);

/* Saves all that `receiver` has yet to read. `fd` is its descriptor, or -1 if it has received
 * nothing. `sender` is that of the other end, or -1 if that holds nothing back. */
int tcp_capture_stream(const struct fd_context *context, struct description *receiver, int fd,
                       int sender);
/* `start` is the offset of these bytes in all that the connection has carried, if known. */
int tcp_keep_stream(const struct fd_context *context, struct description *receiver,
                    const buffer *bytes, uint64_t start);
/* Makes a socket take all that a closed sender still holds, or at least `bytes`. */
int tcp_pull(const struct jail *jail, int fd, size_t bytes);
/* Between these two, new sockets can hold any saved stream for sending. */
int tcp_widen(const struct jail *jail, buffer *setting);
void tcp_narrow(buffer *setting);
/* For a socket that was made so, once it has been filled. */
void tcp_return_to_normal(int fd);
/* Sends a saved stream, without waiting. */
int tcp_send_stream(const struct description *receiver, int sender);
size_t tcp_stream_size(const struct description *receiver);

/* The connections that wait in a listener; see tcp_backlog.c. */
int tcp_capture_backlog(const struct fd_context *context, struct fd_table *table, size_t listener);

/* Returns the index of a new description for one of them. `client` is an index, or -1. */
size_t tcp_add_unaccepted(struct fd_table *table, size_t listener, const struct address *from,
                          const struct address *to, int client);

/* What is at the other end of a connection. */
enum peer { PEER_NONE, PEER_OPEN, PEER_UNACCEPTED, PEER_CLOSED };
enum peer inet_find_peer(const struct jail *jail, const struct address *local,
                         const struct address *remote);

/* An address as IPv6, so that the two ends of a connection compare whatever their families. */
struct sockaddr_in6 inet_unified(const struct address *address);
bool inet_same_address(const struct address *a, const struct address *b);
/* Connects, or without `waits` begins to, whatever the descriptor's flags. */
int inet_connect(int fd, const struct address *target, bool waits);
/* A new socket that shares its port with any other, until its options are set. One that `is_wide`
 * can hold any saved stream for sending. */
int inet_make_bound(const struct fd_context *context, const struct description *description,
                    const struct address *address, bool is_wide);
