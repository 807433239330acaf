#include "review/old_record.h"

#include "base/io.h"
#include "fs/tree/paths.h"
#include "fs/tree/versions.h"

/* The path within a git directory, or NULL. That of a linked worktree is a top of its own. */
static const char *within_git(const change_list *changes, const struct change *change)
{
    const char *inside = strstr(change->path, "/.git/");
    if (inside)
        return inside + strlen("/.git");
    const struct change *top = change;
    while (top->parent != NO_PARENT)
        top = &changes->at[top->parent];
    auto_free char *head = read_line(top->path, "HEAD");
    auto_free char *objects = path_resolve(top->path, "objects");
    return head && access(objects, F_OK) == 0 ? path_below(change->path, top->path) : NULL;
}

static bool holds_refs(const char *within)
{
    const char *name = strrchr(within, '/');
    return name && !strstr(within, "/logs/") &&
           (strstr(within, "/refs/") || strcmp(name, "/HEAD") == 0 ||
            strcmp(name, "/packed-refs") == 0);
}

static int list_index(const struct session *session, const struct node *index, buffer *listing)
{
    auto_fd int file = version_open(index);
    auto_fd int output = memory_file(NULL);
    TRY(file < 0 ? file : output);
    TRY(session_make_repository(session));
    TRY(git_checked(git_with_files(&(struct git){session->scratch_path, .index = "/proc/self/fd/0"},
                                   GIT_ARGS("ls-files", "--stage", "-v", "-z"),
                                   (int[]){file, output}, 2)));
    return read_whole(output, listing);
}

/* Git rewrites its index just to refresh the times and inode numbers in it. */
static bool same_index(const struct session *session, const struct node *a, const struct node *b)
{
    auto_vec buffer first = {0};
    auto_vec buffer second = {0};
    return strcmp(a->name, "index") == 0 && S_ISREG(a->mode) && S_ISREG(b->mode) &&
           list_index(session, a, &first) == 0 && list_index(session, b, &second) == 0 &&
           buffers_equal(&first, &second);
}

/* Returns 1 if the host has moved a ref with this change. */
static int screen(const struct session *session, struct change *change, const char *within)
{
    auto_free char *lock = format_string("%s.lock", change->path);
    auto_node struct node *ours = NULL;
    if (access(lock, F_OK) == 0)
        return fail(-EBUSY, "nothing was written: git holds %s", lock);
    TRY(root_entry(session->host, change->path, &ours));
    if (same_index(session, change->old, ours)) {
        node_drop(change->old);
        change->old = node_hold(ours);
    }
    bool is_as_left =
        versions_alike(ours, change->old) > 0 || versions_alike(ours, change->new) > 0;
    if (!is_as_left || (strstr(within, "/objects/") && !holds_refs(within) && !change->new->mode))
        change->kind = CHANGE_UNCHOSEN;
    return !is_as_left && holds_refs(within);
}

int old_record_make_safe(struct review *review)
{
    change_list *changes = &review->session.changes;
    bool has_moved = false;
    vec_each(change, changes) {
        const char *within = within_git(changes, change);
        int moved =
            within && !node_is_dir(change->new) ? screen(&review->session, change, within) : 0;
        TRY(moved);
        if (moved)
            plan_note(&review->files, &review->session, FATE_WITHHELD, change->path,
                      "the host has moved it since");
        has_moved |= moved;
    }
    vec_each(change, changes)
        if (has_moved && within_git(changes, change))
            change->kind = CHANGE_UNCHOSEN;
    return 0;
}
