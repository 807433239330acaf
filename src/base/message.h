/* Messages on a unix stream socket: a JSON object, raw bytes and a few descriptors. */
#pragma once

#include <jansson.h>

#include "base/scope.h"

enum { MESSAGE_FDS = 6 };

struct message {
    json_t *body;
    buffer bytes; /* what JSON cannot hold: paths, arguments and the environment */
    int fds[MESSAGE_FDS];
    size_t fd_count;
    unsigned version; /* of one that was received */
    bool lost_fds;    /* the receiver had no room for them */
};

void message_free(struct message *message);
#define auto_message scoped(message_free)

int send_with_fds(int socket, const void *data, size_t size, const int *fds, size_t count);
/* Descriptors that come with the bytes are added to `message`. */
int receive_with_fds(int socket, void *data, size_t size, struct message *message);
int message_send(int socket, const struct message *message);
/* Gives -ECONNRESET when the peer has gone, and -EBADMSG for a malformed message. */
int message_receive(int socket, struct message *message);
/* Gives -EPROTONOSUPPORT if the client is newer than `server`, and -EPROTO if it is older. */
int message_check_version(const struct message *request, const char *server);
/* Reads the body with a json_unpack format. */
int message_unpack(const struct message *message, const char *format, ...);

/* Sends `reply`, or the current error if `result` is negative. */
int message_reply(int socket, int result, struct message *reply);
/* Receives a reply, and turns an error in it into a failure here. */
int message_await(int socket, struct message *reply);
int message_call(int socket, const struct message *request, struct message *reply);

/* Sockets are named relative to a directory, so the length of its path does not matter. */
int socket_listen(int dir, const char *name);
int socket_connect(int dir, const char *name);
int socket_accept(int listener);
