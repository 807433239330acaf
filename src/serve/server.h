/* `deltabox serve`: E2B's protocols over HTTP, for clients that are not trusted with the host.
 *
 * One port answers three protocols. The control API is REST, and needs the key. The sandbox's API
 * is Connect RPC in JSON with plain HTTP for the contents of files, and the code interpreter's is
 * JSON lines; these two need the sandbox's token. The server is a client of the keepers like any
 * other, and all that must outlast it is in the labels of its sandboxes. */
#pragma once

#include <jansson.h>
#include <pthread.h>

#include "net/rules.h"

enum { DIGEST_TEXT_SIZE = 65 };

/* Refills at `rate` a second, and holds a second's worth. */
struct allowance {
    pthread_mutex_t lock;
    double rate, left;
    int64_t filled_at;
};

struct guest;

struct server {
    const char *key;
    char *store;
    /* Of the key and the policy. A server sees only what was made under the same two. */
    char identity[DIGEST_TEXT_SIZE];
    json_t *policy;      /* the widest that a sandbox can have */
    const char *image;   /* what the template "base" stands for, or NULL for the host's system */
    string_list offered; /* templates that were not saved through it, and that clients may use */
    struct rules rules;  /* the policy's */
    double longest_life; /* the most that a client may ask for at a time, in seconds */
    size_t store_limit, most_sandboxes;
    struct allowance requests, strangers;

    pthread_mutex_t lock;
    VEC(struct guest *) guests; /* in the order of their ids */
    size_t promised;            /* sandboxes that are being made */
};

struct server_settings {
    const char *key;
    const char *policy, *config; /* as in struct deltabox_options */
    const string_list *offered;
    size_t store_limit, most_sandboxes;
    double rate;
};

/* Takes over the sandboxes that an earlier server with the same key and policy has left. */
int server_open(struct server *server, const struct server_settings *settings);
