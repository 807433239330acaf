/* Carries text between a command's terminal and its pipes, so that clients need not know when a
 * rollback makes the terminal anew. */
#pragma once

#include <poll.h>
#include <stdbool.h>
#include <sys/ioctl.h>

struct relay {
    int master; /* -1 for none */
    int slave;  /* held while the command runs */
    int input, output;
    bool blocked[2];     /* for each direction: waiting for room, and not for text */
    bool keeps_input;    /* the end of its input is not typed as a ^D */
    struct winsize size; /* the last that a client asked for */
};

#define RELAY_NONE ((struct relay){.master = -1, .slave = -1, .input = -1, .output = -1})

/* Once there is a master. `pipes` are either end of the command's input and output. */
int relay_start(struct relay *relay, const int *pipes);
void relay_stop(struct relay *relay);
void relay_resize(struct relay *relay, struct winsize size);
void relay_list_events(const struct relay *relay, struct pollfd events[2]);
void relay_pump(struct relay *relay);
/* When the command has exited: passes on all that it printed. */
void relay_flush(struct relay *relay);
