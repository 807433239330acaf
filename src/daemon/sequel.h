/* The rest of a request that is too long for the keeper's loop, which serves others meanwhile.
 *
 * A child of the keeper does the long part. It has every saved state as it was at the fork, and its
 * own locks on their blob directories, so no later request can disturb it. It reports to the
 * keeper, and the keeper replies: a client is then also told of a child that was killed. */
#pragma once

#include "base/message.h"
#include "base/requests.h"

struct client;
struct request;

struct sequel {
    /* Goes on as a handler would, with `out` as it was left. `in.bytes` is what the child found.
     * It may be NULL, as may `release`, which frees the context. */
    int (*resume)(struct request *request, void *context);
    void (*release)(void *context);
    void *context;
    /* Without a child, it is resumed in the first round of the loop in which this holds. */
    bool (*is_ready)(const struct request *request, void *context);
};

/* What a child does. It has the request's descriptors, and `fd` unless that is 0. */
struct child_work {
    int (*run)(struct request *request, void *context, buffer *findings);
    void *context;
    int fd;
};

/* A request that waits. */
struct waiting {
    struct sequel sequel;
    const struct request_type *type;
    struct message out;
    int child; /* readable once it has reported or ended; -1 for none */
};

/* These return what the handler is to return. They take over the sequel's context. */
int request_defer(struct request *request, struct sequel sequel);
int request_defer_to_child(struct request *request, struct child_work work, struct sequel sequel);
/* Gives up the client's waiting request, if it has one. That ends its child. */
void client_drop_waiting(struct client *client);
/* Resumes it, once its child has reported or else if it is ready. Returns whether it did, and
 * then gives what the sequel returned. */
bool waiting_resume(struct request *request, int *result);
