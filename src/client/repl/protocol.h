/* What a client says to a REPL, and hears back; base/repl.h has the keeper's part.
 *
 * A client can die or be rolled back at any moment, so each request is one write of at most
 * PIPE_BUF bytes, which is whole or absent. A command is sent as pieces, and then a request runs
 * them. The REPL answers with frames among its output: \036, a random nonce of this command, a tag,
 * some text, and \037. Commands do not know the nonce, and frames of earlier ones are skipped with
 * all else that precedes the start. The exchange is:
 *
 *   mark READY     answered once any earlier command is over; it drops the pieces of a dead client
 *   pieces         for a long command, then mark LOADED, so that the pipe is empty again
 *   run            answered by STARTED on both streams
 *   mark ENDED     sent after that, since an interrupt drops what a shell has read ahead
 *
 * A mark is answered on both streams, with the last exit code as its text. */
#pragma once

#include <deltabox.h>

#include "base/scope.h"

enum { NONCE_SIZE = 24 };

enum tag {
    TAG_READY = 'r',
    TAG_LOADED = 'l',
    TAG_STARTED = 's',
    TAG_ENDED = 'e',
    /* A kernel's event is JSON in a first frame and further ones. An empty one ends it. */
    TAG_EVENT = '=',
    TAG_EVENT_MORE = '+',
    TAG_EVENT_END = '.',
};

struct dialect {
    const char *kind;
    /* A script for /bin/sh, whose argument is the program or "". It gets `source` in the variable
     * DELTABOX_PROGRAM, and `boot` as its first request. */
    const char *launcher, *source, *boot;
    /* What comes before and after a piece, a nonce with a tag, and a nonce. */
    const char *piece[2], *mark[2], *run[2];
    const char *quote;   /* stands for ' in a piece */
    bool kills_the_rest; /* of the processes of an interrupted command */
};

/* NULL, with a message, for a kind that there is not. */
const struct dialect *dialect_of(enum deltabox_repl_kind kind);
/* Append a request. The first returns how much of the text fits in it. */
size_t dialect_add_piece(const struct dialect *dialect, buffer *to, const char *text);
void dialect_add(buffer *to, const char *const around[2], const char *text);

/* Splits one stream into output and frames. */
struct frame_reader {
    buffer held;
    size_t used;
};

struct frame {
    char tag; /* 0 for output */
    const char *text;
    size_t size;
};

/* Like read. */
ssize_t frames_read(struct frame_reader *reader, int fd, size_t most);
/* False if it needs more. With `is_last` nothing is held back. A frame lasts until the next read.
 */
bool frames_next(struct frame_reader *reader, const char *nonce, bool is_last, struct frame *frame);
