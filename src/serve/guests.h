/* The sandboxes that a server has made for its clients.
 *
 * A guest's record holds what E2B's API says of a sandbox and the engine does not know. It is never
 * changed, only replaced, and a label keeps it for the next server. The engine's ttl ends a guest
 * that no server looks after. A name can be used again, so an id has a random part too. */
#pragma once

#include <stdatomic.h>

#include "client/handle.h"
#include "serve/rpc.h"

#define LABEL_PREFIX "serve."
#define LABEL_SERVER LABEL_PREFIX "server"
#define LABEL_RECORD LABEL_PREFIX "record"

enum guest_state { GUEST_RUNNING, GUEST_PAUSED, GUEST_GONE };

struct guest {
    struct server *server;
    deltabox *sandbox; /* no call resumes it */
    char *id, token[DIGEST_TEXT_SIZE];
    const char *only_user; /* NULL if commands may name one */
    atomic_size_t holders;

    pthread_mutex_t changing; /* held for a whole pause, resume or change of the record */
    pthread_mutex_t lock;     /* held for a moment, for the next four */
    enum guest_state state;
    json_t *record;
    json_t *commands; /* what each job was started with, by its number */
    json_t *samples;  /* of its metrics */

    pthread_mutex_t taps_lock, watchers_lock;
    VEC(struct tap *) taps;
    VEC(struct watcher *) watchers;
};

typedef VEC(struct guest *) guest_list;

/* Takes over the handle. The caller holds the result. */
struct guest *guest_add(struct server *server, deltabox *sandbox, json_t *record);
int guests_adopt(struct server *server);
/* Makes room for so many more, or with a negative count gives that up. */
int guests_promise(struct server *server, long count);
int guest_find(struct server *server, const char *id, struct guest **guest);
void guests_hold_all(struct server *server, guest_list *guests);
struct guest *guest_hold(struct guest *guest);
void guest_release(struct guest **guest);
void guests_release(guest_list *guests);
/* No request finds it any more. */
void guest_forget(struct guest *guest);

enum guest_state guest_state(struct guest *guest);
void guest_set_state(struct guest *guest, enum guest_state state);
/* The caller frees these. */
json_t *guest_record(struct guest *guest);
char *guest_id_of(const char *name, const json_t *record);
/* With `changing` held: stores the record with these fields replaced. Takes over `fields`. */
int guest_update(struct guest *guest, json_t *fields);
/* A record as labels, with the client's metadata, and back. */
json_t *guest_labels(const struct server *server, const json_t *record);
/* NULL unless the labels are this server's. */
json_t *guest_record_from(const struct server *server, json_t *labels);
/* The ttl that the engine is given for a record. */
double guest_ttl(const json_t *record);

/* Takes a checkpoint for the server's own use. Only the last few such are kept. */
int guest_checkpoint(struct guest *guest, const char *message, bool with_memory,
                     char id[DELTABOX_ID_SIZE]);
/* Asks the keeper, since the host's user may have removed or stopped it. */
enum guest_state guest_probe(struct guest *guest);
/* Returns 0 if it runs, and else -EHOSTDOWN. */
int guest_check_running(struct guest *guest);
/* After a failure: returns -EHOSTDOWN if the sandbox does not run, and else `result`. */
int guest_explain(struct guest *guest, int result);
/* After what may have replaced its mounts. */
void guest_renew_watchers(struct guest *guest);
