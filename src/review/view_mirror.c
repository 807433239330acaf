#include "review/view_mirror.h"

#include <sys/inotify.h>
#include <time.h>

#include "base/io.h"
#include "review/view_dir.h"
#include "review/view_filter.h"
#include "store/hash.h"

enum {
    EVENTS = IN_CREATE | IN_DELETE | IN_MOVE | IN_MODIFY | IN_ATTRIB | IN_CLOSE_WRITE |
             IN_DELETE_SELF | IN_MOVE_SELF,
};

struct update {
    struct view_mirror *mirror;
    struct view_filter filter;
    bool is_thorough;
    int depth;
};

static void mark_stale(struct mirrored *dir)
{
    dir->is_stale = true;
    for (; dir; dir = dir->parent)
        dir->holds_stale = true;
}

static struct mirrored *watcher_of(const struct view_mirror *mirror, int watch)
{
    return watch > 0 ? (struct mirrored *)(uintptr_t)index_get(&mirror->watched, (uint64_t)watch)
                     : NULL;
}

static void read_events(struct view_mirror *mirror)
{
    _Alignas(struct inotify_event) char block[65536];
    ssize_t got;
    /* A busy sandbox can raise events as fast as they are read. */
    for (int turns = 0; turns < 64 && (got = read(mirror->inotify, block, sizeof block)) > 0;
         turns++)
        for (const char *at = block; at < block + got;) {
            const struct inotify_event *event = (const void *)at;
            struct mirrored *dir = watcher_of(mirror, event->wd);
            mirror->is_blind |= event->mask & IN_Q_OVERFLOW ||
                                (event->len && strcmp(event->name, ".gitignore") == 0);
            if (dir)
                mark_stale(dir);
            at += sizeof *event + event->len;
        }
}

/* A directory that was renamed has the same watch under its new name. */
static void unwatch(struct view_mirror *mirror, struct mirrored *dir)
{
    if (watcher_of(mirror, dir->watch) != dir)
        return;
    index_remove(&mirror->watched, (uint64_t)dir->watch);
    inotify_rm_watch(mirror->inotify, dir->watch);
}

static void watch_dir(struct view_mirror *mirror, struct mirrored *dir, int source)
{
    int watch = inotify_add_watch(mirror->inotify, FD_PATH(source), EVENTS);
    if (watch != dir->watch)
        unwatch(mirror, dir);
    dir->watch = watch;
    if (watch > 0)
        index_put(&mirror->watched, (uint64_t)watch, (uintptr_t)dir);
}

static void forget(struct view_mirror *mirror, struct mirrored *entry)
{
    vec_each(child, &entry->children)
        forget(mirror, *child);
    unwatch(mirror, entry);
    vec_free(&entry->children);
    free(entry->name);
    free(entry);
}

/* A change within the same tick of the clock would leave the status of a fresh entry as it is. */
static uint64_t stamp_of(const struct stat *status)
{
    int64_t facts[] = {(int64_t)status->st_dev, (int64_t)status->st_ino, status->st_size,
                       status->st_mode,         status->st_ctim.tv_sec,  status->st_ctim.tv_nsec,
                       status->st_mtim.tv_sec,  status->st_mtim.tv_nsec};
    return labs(time(NULL) - status->st_ctim.tv_sec) < 2 ? 0 : checksum(facts, sizeof facts, 0) | 1;
}

static bool read_shown(struct update *update, int source, const struct view_place *place,
                       struct view_content *content)
{
    return !view_filter_withholds(&update->filter, place->path) &&
           view_content_read(source, place->name, content) == 0 &&
           (!content->is_link || view_link_stays_inside(place->path, content->bytes.at));
}

/* While the sandbox's version is the same, an edit of the user's stays in its place. */
static void update_file(struct update *update, struct mirrored *file, int source,
                        const struct view_place *place, uint64_t stamp)
{
    scoped(view_content_free) struct view_content content = {0};
    bool is_there = faccessat(place->dir, place->name, F_OK, AT_SYMLINK_NOFOLLOW) == 0;
    if (stamp && stamp == file->stamp && is_there && file->sum)
        return;
    uint64_t sum = read_shown(update, source, place, &content)
                       ? view_content_sum(&content, place->path) | 1
                       : 0;
    if (!sum)
        view_dir_remove(place);
    else if ((sum != file->sum || !is_there) && view_dir_put(place, &content) < 0)
        sum = 0;
    file->sum = sum;
    file->stamp = stamp;
}

static void update_dir(struct update *update, struct mirrored *dir, int source,
                       const struct view_place *place);

static void descend(struct update *update, struct mirrored *dir, int parent,
                    const struct view_place *place)
{
    if (!dir->holds_stale && !update->is_thorough)
        return;
    auto_fd int source = open_at(parent, dir->name, O_RDONLY | O_DIRECTORY | O_NOFOLLOW);
    update->depth++;
    update_dir(update, dir, source, place);
    update->depth--;
}

/* The directory of this name may be another one now, which nothing watches yet. */
static void note_stamp(struct mirrored *dir, uint64_t stamp)
{
    if (!stamp || stamp != dir->stamp)
        dir->is_stale = dir->holds_stale = true;
    dir->stamp = stamp;
}

static int by_name(const void *name, const void *entry)
{
    return strcmp(name, (*(struct mirrored *const *)entry)->name);
}

static struct mirrored *find_child(const struct mirrored *dir, const char *name)
{
    struct mirrored **found =
        dir->children.count
            ? bsearch(name, dir->children.at, dir->children.count, sizeof *found, by_name)
            : NULL;
    return found ? *found : NULL;
}

/* Returns its entry, which may be a new one, or NULL if the name is not shown. */
static struct mirrored *update_name(struct update *update, struct mirrored *dir, int source,
                                    const struct view_place *place)
{
    struct stat status;
    if (fstatat(source, place->name, &status, AT_SYMLINK_NOFOLLOW) < 0)
        return NULL;
    bool is_dir = S_ISDIR(status.st_mode);
    if ((is_dir && update->depth == VIEW_DEPTH_MAX) ||
        !view_filter_admits(&update->filter, place->path, is_dir))
        return NULL;
    struct mirrored *entry = find_child(dir, place->name);
    if (!entry || entry->is_dir != is_dir)
        entry = copy_bytes(&(struct mirrored){copy_string(place->name), dir, .is_dir = is_dir},
                           sizeof *entry);
    if (is_dir) {
        note_stamp(entry, stamp_of(&status));
        descend(update, entry, source, place);
    } else {
        update_file(update, entry, source, place, stamp_of(&status));
    }
    return entry;
}

static void remove_unless_in(const struct mirrored *now, const struct view_place *within,
                             const char *name)
{
    auto_free char *path = format_string("%s/%s", within->path, name);
    if (!find_child(now, name))
        view_dir_remove(&(struct view_place){within->dir, name, path, within->drafts});
}

/* At the first listing, the view may have what an earlier process put there. */
static void remove_rest(struct update *update, struct mirrored *dir, const struct mirrored *now,
                        const struct view_place *within)
{
    auto_strings string_list names = {0};
    if (!dir->was_listed)
        list_dir(within->dir, &names);
    dir->was_listed = true;
    vec_each(name, &names)
        remove_unless_in(now, within, *name);
    vec_each(child, &dir->children) {
        remove_unless_in(now, within, (*child)->name);
        if (find_child(now, (*child)->name) != *child)
            forget(update->mirror, *child);
    }
}

/* `within` has the view's own directory of that path, and no name. */
static void list_again(struct update *update, struct mirrored *dir, int source,
                       const struct view_place *within)
{
    auto_strings string_list names = {0};
    struct mirrored now = {0};
    if (source >= 0) {
        watch_dir(update->mirror, dir, source);
        list_dir(source, &names);
    }
    string_list_sort(&names);
    vec_each(name, &names) {
        /* A name that is made anew during the listing can come twice. */
        if (name > names.at && strcmp(*name, name[-1]) == 0)
            continue;
        auto_free char *path = format_string("%s/%s", within->path, *name);
        struct mirrored *entry = update_name(
            update, dir, source, &(struct view_place){within->dir, *name, path, within->drafts});
        if (entry)
            vec_push(&now.children, entry);
    }
    remove_rest(update, dir, &now, within);
    free(dir->children.at);
    dir->children = now.children;
}

/* A directory that cannot be opened shows as empty. */
static void update_dir(struct update *update, struct mirrored *dir, int source,
                       const struct view_place *place)
{
    bool lists = dir->is_stale || update->is_thorough;
    dir->is_stale = dir->holds_stale = false;
    auto_fd int shown = view_dir_make(place);
    if (shown < 0)
        return;
    if (lists)
        return list_again(update, dir, source,
                          &(struct view_place){shown, NULL, place->path, place->drafts});
    vec_each(child, &dir->children) {
        if (!(*child)->holds_stale)
            continue;
        auto_free char *path = format_string("%s/%s", place->path, (*child)->name);
        descend(update, *child, source,
                &(struct view_place){shown, (*child)->name, path, place->drafts});
    }
}

void view_mirror_update(struct view_mirror *mirror, int root)
{
    struct stat status = {0};
    read_events(mirror);
    auto_fd int source = open_in_root(root, mirror->session->workspace, O_RDONLY | O_DIRECTORY);
    fstat(source, &status);
    note_stamp(&mirror->top, stamp_of(&status));
    if (!mirror->top.holds_stale && !mirror->is_blind)
        return;
    struct update update = {mirror, .is_thorough = mirror->is_blind};
    mirror->is_blind = false;
    view_filter_start(&update.filter, mirror->session, root);
    update_dir(&update, &mirror->top, source,
               &(struct view_place){mirror->views, mirror->session->name, "", mirror->drafts});
    view_filter_end(&update.filter);
}
