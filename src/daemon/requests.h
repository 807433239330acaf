/* What a keeper does for its clients: a handler for each row of base/requests.h. It reads the
 * fields of `in`, and fills in `out`. */
#pragma once

#include "base/requests.h"
#include "daemon/keeper.h"

struct request {
    struct keeper *keeper;
    struct sandbox *sandbox;
    struct client *client;
    const struct request_type *type;
    struct message in, out;
};

/* A handler returns this if no reply is due now. */
enum { REPLY_LATER = 1 };

/* Reads one request and answers it. Returns false if the client has gone. */
bool request_serve(struct keeper *keeper, struct client *client);
/* Goes on with the client's waiting request; see sequel.h. Returns whether it could. */
bool request_resume(struct keeper *keeper, struct client *client);
/* Replies to a client that waits for a job, if that is over. */
void request_finish_wait(struct keeper *keeper, struct client *client);
/* What a client is told of a command that has ended. */
json_t *request_describe_exit(struct sandbox *sandbox, struct job *job);
/* Adds a copy of a descriptor to the reply. */
int request_give(struct request *request, int fd);
/* Frees the lock of a client that has gone, and interrupts its command. */
void request_abandon_repl(struct request *request);
/* A sandbox is recycled only after requests that leave nothing in its keeper. */
void request_note_for_recycling(const struct request *request, const char *verb);

#define DECLARE_HANDLER(verb, ...) int serve_##verb(struct request *request);
KEEPER_REQUESTS(DECLARE_HANDLER, DECLARE_HANDLER)
