/* One request and its answer. A handler reads the request's fields, and either fails or fills in
 * `reply`. Its errno decides the status, and its message is the client's to read. */
#pragma once

#include "base/error.h"
#include "serve/server.h"

enum { BODY_MAX = 16 << 20 };

struct rpc;

enum route_kind {
    CONTROL,         /* needs the key */
    CONTROL_SANDBOX, /* and its path names a sandbox */
    SANDBOX,         /* needs the token of a running sandbox, as do the rest */
    RPC,
    RPC_STREAM, /* its messages are in envelopes */
};

struct route {
    const char *method;
    const char *path; /* "*" stands for one name */
    enum route_kind kind;
    bool remounts; /* the sandbox may have new mounts afterwards */
    int (*handle)(struct rpc *rpc);
    /* Takes the body in pieces. Without it, the body is JSON and becomes `in`. */
    int (*receive)(struct rpc *rpc, const char *data, size_t size);
    uint64_t most; /* bytes of the body, if not BODY_MAX */
};

struct reply {
    int status; /* 0 stands for 200, or with no content 204 */
    json_t *json, *headers;
    const char *type;
    buffer bytes;
    int stream;    /* if not -1, the content comes from here; see stream.h */
    buffer filler; /* what to send while the stream is quiet */
    bool has_thread;
    pthread_t thread;
};

struct rpc {
    struct server *server;
    struct MHD_Connection *connection;
    int peer; /* its socket */
    const char *method, *path;
    json_t *headers, *query; /* texts; the names of headers are in lower case */

    const struct route *route;
    char *argument; /* what "*" stood for */
    struct guest *guest;
    bool is_let_in;
    uint64_t received, drained; /* bytes of the body, and those after it was refused */
    buffer body;
    json_t *in;  /* an object, without its nulls */
    void *state; /* a `receive` function's */
    void (*free_state)(void *state);

    struct error failure;
    struct reply reply;
};

/* As json_unpack, on `in` or a part of it. */
int unpack_given(json_t *given, const char *format, ...);
/* Checks that a field is missing or an object of texts, whose names could be those of variables. */
int check_variables(const json_t *given, const char *key);
/* Appends "K=V" for each of them. */
void list_variables(const json_t *given, const char *key, string_list *settings);
/* Fails for the first of the fields that is set to something. The list ends with NULL. */
int refuse_fields(const json_t *given, const char *const *keys);
/* The user that the request names, or NULL for the sandbox's own. The caller frees it. */
int rpc_user(const struct rpc *rpc, char **user);

/* These take over `json`, and return 0. */
int reply_json(struct rpc *rpc, int status, json_t *json);
void reply_header(struct rpc *rpc, const char *name, const char *value);

double wall_seconds(void);
/* In RFC 3339, with milliseconds. */
json_t *time_json(double seconds);

static inline void unlock_pointer(pthread_mutex_t **lock)
{
    pthread_mutex_unlock(*lock);
}
#define auto_locked(lock)                                                                          \
    scoped(unlock_pointer) __attribute__((unused)) pthread_mutex_t *held =                         \
        (pthread_mutex_lock(lock), lock)
