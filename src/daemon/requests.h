/* What a keeper does for its clients. */
#pragma once

#include "daemon/keeper.h"

struct request {
    struct keeper *keeper;
    struct sandbox *sandbox;
    struct client *client;
    struct message in, out;
};

/* A handler returns this if no reply is due now. */
enum { REPLY_LATER = 1 };

/* Reads one request and answers it. Closes the client's socket if it has gone. */
void request_serve(struct keeper *keeper, struct client *client);
/* Replies to a client that waits for a job, if that is over. */
void request_finish_wait(struct keeper *keeper, struct client *client);

/* With no name, takes one that has this message. */
int request_open_checkpoint(struct sandbox *sandbox, const char *name, const char *message,
                            struct checkpoint **ret);

int serve_exec(struct request *request);
int serve_release(struct request *request);
int serve_stream(struct request *request);
int serve_wait(struct request *request);
int serve_kill(struct request *request);
int serve_resize(struct request *request);
int serve_fork(struct request *request);
int serve_import(struct request *request);
int serve_export(struct request *request);
int serve_hidden(struct request *request);
int serve_refusals(struct request *request);
int serve_log(struct request *request);
int serve_ps(struct request *request);
int serve_changes(struct request *request);
int serve_committed(struct request *request);
int serve_synced(struct request *request);
int serve_copy(struct request *request);
int serve_gc(struct request *request);
int serve_tag(struct request *request);
int serve_size(struct request *request);
