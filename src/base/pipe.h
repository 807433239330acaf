/* Looking into pipes, and putting their content back. */
#pragma once

#include "base/scope.h"

struct pipe_state {
    int capacity;
    buffer content;
};

size_t pipe_pending(int fd);
/* Replaces `into` with the first bytes that wait in a pipe, and leaves them there. */
int pipe_peek(int reader, size_t limit, buffer *into);
/* Either end will do for these. */
int pipe_save(int fd, struct pipe_state *state);
int pipe_restore(int fd, const struct pipe_state *state);
