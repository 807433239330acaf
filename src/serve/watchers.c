#include "serve/watchers.h"

#include <sys/inotify.h>

#include "base/fields.h"
#include "base/io.h"
#include "base/text.h"
#include "base/wait.h"
#include "client/entries.h"
#include "serve/connect.h"
#include "serve/files.h"
#include "serve/handlers.h"
#include "serve/stream.h"

enum { WATCHERS_MAX = 32, EVENTS_AT_ONCE = 20000 };

static const struct {
    uint32_t mask;
    const char *name;
} event_types[] = {{IN_CREATE | IN_MOVED_TO, "EVENT_TYPE_CREATE"},
                   {IN_MODIFY, "EVENT_TYPE_WRITE"},
                   {IN_DELETE | IN_DELETE_SELF, "EVENT_TYPE_REMOVE"},
                   {IN_MOVED_FROM | IN_MOVE_SELF, "EVENT_TYPE_RENAME"},
                   {IN_ATTRIB, "EVENT_TYPE_CHMOD"}};

struct watcher {
    struct guest *guest;
    char id[17], *top;
    int inotify;
    bool is_recursive, with_entries;
    json_t *paths; /* by the number of their watch */
};

static void watcher_free(struct watcher *watcher)
{
    close_fd(&watcher->inotify);
    json_decref(watcher->paths);
    free(watcher->top);
    free(watcher);
}

void watchers_free(struct guest *guest)
{
    vec_each(watcher, &guest->watchers)
        watcher_free(*watcher);
    vec_free(&guest->watchers);
}

static void add_event(const struct watcher *watcher, const char *path, uint32_t mask,
                      json_t *events)
{
    const char *name = path_below(path, watcher->top) ?: path;
    name = *name ? name + 1 : ".";
    for (size_t i = 0; i < COUNT(event_types); i++) {
        json_t *entry = NULL;
        if (!(mask & event_types[i].mask))
            continue;
        if (watcher->with_entries && mask & (IN_CREATE | IN_MOVED_TO | IN_MODIFY | IN_ATTRIB))
            entry_find(watcher->guest, path, &entry);
        json_array_append_new(events,
                              json_pack("{so ss so*}", "name", bytes_json(name, strlen(name)),
                                        "type", event_types[i].name, "entry", entry));
    }
}

/* With `events`, the directory is new, and what is in it came before its watch. Gives the rows. */
static int add_watches(struct watcher *watcher, const char *path, json_t *events, json_t **rows)
{
    uint32_t mask = IN_ONLYDIR;
    for (size_t i = 0; i < COUNT(event_types); i++)
        mask |= event_types[i].mask;
    TRY(entries_ask(watcher->guest->sandbox, path,
                    json_pack("{si si sb}", "depth", watcher->is_recursive ? INT_MAX : 1, "events",
                              (int)mask, "only_dirs", !events),
                    watcher->inotify, rows));
    for (size_t i = 0; i < json_array_size(*rows); i++) {
        const json_t *row = json_array_get(*rows, i);
        bool has_content = !strcmp(field_text(row, "type"), "file") && field_number(row, "size");
        if (json_object_get(row, "watch"))
            json_object_set(watcher->paths, SHORT_TEXT("%.0f", field_number(row, "watch")),
                            json_object_get(row, "path"));
        if (events && i > 0)
            add_event(watcher, field_text(row, "path"), IN_CREATE | (has_content ? IN_MODIFY : 0),
                      events);
    }
    return 0;
}

/* A directory that has gone again has its own event. */
static int follow(struct watcher *watcher, const char *path, json_t *events)
{
    json_auto_t *rows = NULL;
    int result = add_watches(watcher, path, events, &rows);
    return result == -ENOENT || result == -ENOTDIR || result == -EACCES ? 0 : result;
}

static void leave(struct watcher *watcher, const char *dir)
{
    const char *number;
    json_t *path;
    void *next;
    json_object_foreach_safe(watcher->paths, next, number,
                             path) if (path_below(json_string_value(path), dir))
    {
        inotify_rm_watch(watcher->inotify, (int)strtol(number, NULL, 10));
        json_object_del(watcher->paths, number);
    }
}

static int take_event(struct watcher *watcher, const struct inotify_event *event, json_t *events)
{
    const char *number = SHORT_TEXT("%d", event->wd), *dir = field_text(watcher->paths, number);
    bool is_top = strcmp(dir, watcher->top) == 0;
    auto_free char *path = format_string("%s%s%s", dir, event->len && dir[0] && dir[1] ? "/" : "",
                                         event->len ? event->name : "");
    if (event->mask & IN_Q_OVERFLOW)
        return fail(-E2BIG, "more files have changed than the kernel keeps events for");
    if (event->mask & IN_IGNORED)
        return json_object_del(watcher->paths, number), 0;
    if (event->mask & IN_UNMOUNT)
        return is_top ? follow(watcher, watcher->top, NULL) : 0;
    /* What happens to a directory below the top is told by the one above it. */
    if (!*dir || (!event->len && !is_top))
        return 0;
    add_event(watcher, path, event->mask, events);
    if (!watcher->is_recursive || !(event->mask & IN_ISDIR))
        return 0;
    if (event->mask & IN_MOVED_FROM)
        leave(watcher, path);
    return event->mask & (IN_CREATE | IN_MOVED_TO)
               ? follow(watcher, path, event->mask & IN_CREATE ? events : NULL)
               : 0;
}

/* With the lock held. */
static int take_events(struct watcher *watcher, json_t *events)
{
    _Alignas(struct inotify_event) char block[16 << 10];
    for (ssize_t size; json_array_size(events) < EVENTS_AT_ONCE &&
                       (size = read(watcher->inotify, block, sizeof block)) > 0;)
        for (const char *at = block; at < block + size;) {
            const struct inotify_event *event = (const struct inotify_event *)at;
            TRY(take_event(watcher, event, events));
            at += sizeof *event + event->len;
        }
    return 0;
}

void watchers_renew(struct guest *guest)
{
    auto_locked(&guest->watchers_lock);
    vec_each(watcher, &guest->watchers)
        follow(*watcher, (*watcher)->top, NULL);
}

static int watcher_start(struct rpc *rpc, struct watcher *watcher)
{
    auto_free char *path = NULL;
    json_auto_t *rows = NULL;
    if (watcher->inotify < 0)
        return fail(-EUSERS, "the server has reached the limit fs.inotify.max_user_instances");
    TRY(rpc_path(rpc, rpc->in, "path", &path));
    TRY(add_watches(watcher, path, NULL, &rows));
    watcher->top = copy_string(field_text(json_array_get(rows, 0), "path"));
    auto_locked(&rpc->guest->watchers_lock);
    if (rpc->guest->watchers.count == WATCHERS_MAX)
        return fail(-EUSERS, "a sandbox has at most %d watchers", WATCHERS_MAX);
    vec_push(&rpc->guest->watchers, watcher);
    return 0;
}

static int watcher_add(struct rpc *rpc, struct watcher **added)
{
    struct watcher *watcher = allocate(1, sizeof *watcher);
    *watcher = (struct watcher){.guest = rpc->guest,
                                .inotify = inotify_init1(IN_CLOEXEC | IN_NONBLOCK),
                                .is_recursive = field_flag(rpc->in, "recursive"),
                                .with_entries = field_flag(rpc->in, "includeEntry"),
                                .paths = json_object()};
    random_hex(watcher->id, sizeof watcher->id - 1);
    int result = watcher_start(rpc, watcher);
    if (result < 0)
        return watcher_free(watcher), result;
    *added = watcher;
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
    return place < 0 ? place : take_events(guest->watchers.at[place], events);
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
static int stream_events(struct watcher *watcher, int stream, buffer *bytes)
{
    envelope_add(bytes, json_pack("{s{}}", "start"));
    for (;;) {
        json_auto_t *events = json_array();
        TRY(stream_write(stream, bytes->at, bytes->count));
        bytes->count = 0;
        if (wait_poll(&(struct pollfd){.fd = watcher->inotify, .events = POLLIN}, 1, 1000000000) <
            0)
            return fail_errno("wait for events");
        TRY(guest_check_running(watcher->guest));
        TRY(watcher_read(watcher->guest, watcher->id, events));
        for (size_t i = 0; i < json_array_size(events); i++)
            envelope_add(bytes, json_pack("{sO}", "filesystem", json_array_get(events, i)));
    }
}

static int produce_events(struct rpc *rpc, int stream)
{
    struct watcher *watcher = NULL;
    auto_vec buffer bytes = {0};
    TRY(watcher_add(rpc, &watcher));
    envelope_add_end(&bytes, guest_explain(rpc->guest, stream_events(watcher, stream, &bytes)));
    watcher_remove(rpc->guest, watcher->id);
    return stream_write(stream, bytes.at, bytes.count);
}

int answer_watch(struct rpc *rpc)
{
    envelope_add(&rpc->reply.filler, json_pack("{s{}}", "keepalive"));
    return stream_produce(rpc, CONNECT_STREAM_TYPE, produce_events);
}
