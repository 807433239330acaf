/* A handle on a sandbox: its name and idle connections to its keeper, one for each call under way.
 */
#pragma once

#include <deltabox.h>
#include <pthread.h>

#include "base/message.h"

struct deltabox {
    char *store, *name;
    pthread_mutex_t lock;
    pid_t owner; /* connections do not pass to a forked child */
    fd_list idle;
    bool as_found; /* one that has no keeper is not resumed */
    /* It is a server's, for others. Its commands get none of this process's variables. A
     * checkpoint whose id the others never learn, as that of a fork, is an automatic one. */
    bool is_served;
    int (*connect)(void); /* another way to the keeper, or NULL */
};

__attribute__((format(printf, 1, 2))) void notify(const char *format, ...);

deltabox *handle_new(const char *store, const char *name);
static inline void handle_release(deltabox **sandbox)
{
    deltabox_close(*sandbox);
}
#define auto_handle scoped(handle_release)
/* The sandbox's directory in the store. */
int handle_open_dir(const deltabox *sandbox);
/* The directory that it shares with its forks. */
int handle_open_volume_set(const deltabox *sandbox);
int handle_take_connection(deltabox *sandbox);
/* For a connection with no reply outstanding. */
void handle_return_connection(deltabox *sandbox, int socket);
/* Sends a request, and returns the connection on which its reply will come. */
int handle_send(deltabox *sandbox, const struct message *request);
int handle_await(const deltabox *sandbox, int socket, struct message *reply);
/* json_pack's "s*" would drop text that is not UTF-8 in silence. This gives NULL then. */
json_t *with_text(json_t *body, const char *key, const char *text);

/* `reply` may be NULL. */
int handle_exchange(deltabox *sandbox, const struct message *request, struct message *reply);
/* The same for a request that is just `body`, which it takes over. */
int handle_call(deltabox *sandbox, json_t *body, struct message *reply);

typedef VEC(deltabox *) handle_list;

/* One on each sandbox of the store, as it is found. */
void handles_find(const char *store, handle_list *handles);
/* Appends the same for each saved template. */
void handles_find_saved_templates(const char *store, handle_list *handles);
void handles_close(handle_list *handles);
