#include "serve/watcher.h"

#include <sys/inotify.h>

#include "base/fields.h"
#include "base/io.h"
#include "base/text.h"
#include "client/entries.h"
#include "serve/entries.h"

enum { EVENTS_AT_ONCE = 20000 };

static const struct {
    uint32_t mask;
    const char *name;
} event_types[] = {{IN_CREATE | IN_MOVED_TO, "EVENT_TYPE_CREATE"},
                   {IN_MODIFY, "EVENT_TYPE_WRITE"},
                   {IN_DELETE | IN_DELETE_SELF, "EVENT_TYPE_REMOVE"},
                   {IN_MOVED_FROM | IN_MOVE_SELF, "EVENT_TYPE_RENAME"},
                   {IN_ATTRIB, "EVENT_TYPE_CHMOD"}};

void watcher_free(struct watcher *watcher)
{
    close_fd(&watcher->inotify);
    json_decref(watcher->paths);
    free(watcher->top);
    free(watcher);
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
            entry_find(watcher->sandbox, path, &entry);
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
    TRY(entries_ask(watcher->sandbox, path,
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

int watcher_take_events(struct watcher *watcher, json_t *events)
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

void watcher_renew(struct watcher *watcher)
{
    follow(watcher, watcher->top, NULL);
}

int watcher_new(deltabox *sandbox, const char *path, bool is_recursive, bool with_entries,
                struct watcher **ret)
{
    json_auto_t *rows = NULL;
    struct watcher *watcher = allocate(1, sizeof *watcher);
    *watcher = (struct watcher){.sandbox = sandbox,
                                .inotify = inotify_init1(IN_CLOEXEC | IN_NONBLOCK),
                                .is_recursive = is_recursive,
                                .with_entries = with_entries,
                                .paths = json_object()};
    int result =
        watcher->inotify < 0
            ? fail(-EUSERS, "the server has reached the limit fs.inotify.max_user_instances")
            : add_watches(watcher, path, NULL, &rows);
    if (result < 0)
        return watcher_free(watcher), result;
    random_hex(watcher->id, sizeof watcher->id - 1);
    watcher->top = copy_string(field_text(json_array_get(rows, 0), "path"));
    *ret = watcher;
    return 0;
}
