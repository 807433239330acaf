/* What the files about unix sockets share. */
#pragma once

#include "proc/fd/socket/socket.h"

bool unix_has_name(const struct address *address);
/* Saves the name that a socket is bound to, and the path of its file. */
int unix_capture_name(const struct fd_context *context, struct description *description, int fd);
/* Whether the file of a socket with the saved name still has the saved path. */
bool unix_has_saved_file(const struct fd_context *context, const struct description *saved, int fd);
/* Binds a new socket as the description was. */
int unix_bind(const struct fd_context *context, const struct description *description, int fd);
/* Binds to a name that nobody can reach, as one whose file is gone. */
int unix_bind_unreachable(int fd, const struct address *name);
/* These reach the socket `bound`, which `target` describes, wherever its file is. */
int unix_connect_to(int bound, const struct description *target, int fd);
int unix_send_to(int bound, const struct description *target, int fd, struct msghdr *message);
/* Connects to whatever has a name inside. */
int unix_connect_by_name(const struct jail *jail, const struct address *name, int fd);

int unix_capture_backlog(const struct fd_context *context, struct fd_table *table, size_t listener);
