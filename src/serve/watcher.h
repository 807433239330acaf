/* A watched directory. A watcher is an inotify instance of the server's, to which the keeper adds
 * the sandbox's directories. It is outside, so no checkpoint saves it and no fork has it. Events
 * wait in the kernel until they are taken. */
#pragma once

#include <deltabox.h>
#include <jansson.h>

struct watcher {
    deltabox *sandbox;
    char id[17], *top;
    int inotify;
    bool is_recursive, with_entries;
    json_t *paths; /* by the number of their watch */
};

int watcher_new(deltabox *sandbox, const char *path, bool is_recursive, bool with_entries,
                struct watcher **watcher);
void watcher_free(struct watcher *watcher);
/* Appends those that wait, as E2B has them. */
int watcher_take_events(struct watcher *watcher, json_t *events);
/* A watch is on an inode of one mount. After what may have replaced the mounts, this adds the same
 * paths again. */
void watcher_renew(struct watcher *watcher);
