/* E2B's two ways to watch a directory: a stream, and a watcher that the client polls. */
#include "base/fields.h"
#include "base/io.h"
#include "base/wait.h"
#include "serve/connect.h"
#include "serve/guests.h"
#include "serve/handlers.h"
#include "serve/scripts.h"
#include "serve/stream.h"
#include "serve/watcher.h"

enum { WATCHERS_MAX = 32 };

static int watcher_add(struct rpc *rpc, struct watcher **watcher)
{
    struct guest *guest = rpc->guest;
    auto_free char *path = NULL;
    TRY(rpc_path(rpc, rpc->in, "path", &path));
    auto_locked(&guest->watchers_lock);
    if (guest->watchers.count == WATCHERS_MAX)
        return fail(-EUSERS, "a sandbox has at most %d watchers", WATCHERS_MAX);
    TRY(watcher_new(guest->sandbox, path, field_flag(rpc->in, "recursive"),
                    field_flag(rpc->in, "includeEntry"), watcher));
    vec_push(&guest->watchers, *watcher);
    return 0;
}

/* With the lock held. Returns its place. */
static int find(const struct guest *guest, const char *id)
{
    for (size_t i = 0; i < guest->watchers.count; i++)
        if (strcmp(guest->watchers.at[i]->id, id) == 0)
            return (int)i;
    return fail(-ENOENT, "there is no watcher \"%.80s\"", id);
}

static int watcher_remove(struct guest *guest, const char *id)
{
    auto_locked(&guest->watchers_lock);
    int place = find(guest, id);
    TRY(place);
    watcher_free(guest->watchers.at[place]);
    vec_remove(&guest->watchers, (size_t)place);
    return 0;
}

static int watcher_read(struct guest *guest, const char *id, json_t *events)
{
    auto_locked(&guest->watchers_lock);
    int place = find(guest, id);
    return place < 0 ? place : watcher_take_events(guest->watchers.at[place], events);
}

int answer_watcher_create(struct rpc *rpc)
{
    struct watcher *watcher = NULL;
    TRY(watcher_add(rpc, &watcher));
    return reply_json(rpc, 200, json_pack("{ss}", "watcherId", watcher->id));
}

int answer_watcher_events(struct rpc *rpc)
{
    json_auto_t *events = json_array();
    TRY(watcher_read(rpc->guest, field_text(rpc->in, "watcherId"), events));
    return reply_json(rpc, 200, json_pack("{sO}", "events", events));
}

int answer_watcher_remove(struct rpc *rpc)
{
    return watcher_remove(rpc->guest, field_text(rpc->in, "watcherId"));
}

/* No client learns its id, so only this thread removes it. It looks each second for the end of a
 * sandbox whose mounts linger. */
static int stream_events(struct guest *guest, struct watcher *watcher, int stream, buffer *bytes)
{
    envelope_add(bytes, json_pack("{s{}}", "start"));
    for (;;) {
        json_auto_t *events = json_array();
        TRY(stream_write(stream, bytes->at, bytes->count));
        bytes->count = 0;
        if (wait_poll(&(struct pollfd){.fd = watcher->inotify, .events = POLLIN}, 1, 1000000000) <
            0)
            return fail_errno("wait for events");
        TRY(guest_check_running(guest));
        TRY(watcher_read(guest, watcher->id, events));
        for (size_t i = 0; i < json_array_size(events); i++)
            envelope_add(bytes, json_pack("{sO}", "filesystem", json_array_get(events, i)));
    }
}

static int produce_events(struct rpc *rpc, int stream)
{
    struct watcher *watcher = NULL;
    auto_vec buffer bytes = {0};
    TRY(watcher_add(rpc, &watcher));
    envelope_add_end(&bytes,
                     guest_explain(rpc->guest, stream_events(rpc->guest, watcher, stream, &bytes)));
    watcher_remove(rpc->guest, watcher->id);
    return stream_write(stream, bytes.at, bytes.count);
}

int answer_watch(struct rpc *rpc)
{
    envelope_add(&rpc->reply.filler, json_pack("{s{}}", "keepalive"));
    return stream_produce(rpc, CONNECT_STREAM_TYPE, produce_events);
}
