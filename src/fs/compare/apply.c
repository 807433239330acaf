#include "fs/compare/apply.h"

#include <search.h>
#include <stdio.h>

#include "base/fault.h"
#include "base/index.h"
#include "base/io.h"
#include "base/progress.h"
#include "fs/copy/entry.h"
#include "fs/tree/content.h"
#include "fs/tree/paths.h"

enum { SYNCED_SINGLY = 32 };

struct applier {
    struct application *application;
    char **drafts; /* for each action, where its new version lies until it is published */
    void *links;
    struct progress progress;
};

bool is_draft(const char *name)
{
    return strncmp(name, DRAFT_PREFIX, strlen(DRAFT_PREFIX)) == 0;
}

bool action_unlocks(const struct change *action)
{
    return node_is_dir(action->old) && !(action->old->mode & S_IWUSR) &&
           (!node_is_dir(action->new) || action->new->mode &S_IWUSR);
}

static bool keeps_inode(const struct change *action)
{
    const struct node *old = action->old, *new = action->new;
    if (S_ISREG(old->mode) && S_ISREG(new->mode))
        return !old->link_group && !new->link_group &&content_same(old, new);
    return node_is_dir(old) && node_is_dir(new);
}

static const struct change *action_at(const struct applier *applier, size_t index)
{
    return &applier->application->actions->at[index];
}

static int open_parent(const struct applier *applier, const char *path)
{
    return open_parent_in_root(applier->application->root, path, O_PATH);
}

static const char *name_of(const char *path)
{
    return strrchr(path, '/') + 1;
}

/* The user may be editing while we write. Owners are not compared: ours may be of a namespace. */
static int check_unchanged(int dir, const char *name, const struct node *seen)
{
    struct stat now = {0};
    if (fstatat(dir, name, &now, AT_SYMLINK_NOFOLLOW) < 0 && errno != ENOENT)
        return fail_errno("examine it");
    bool is_same = node_is_dir(seen)
                       ? S_ISDIR(now.st_mode)
                       : now.st_mode == seen->mode &&
                             (!S_ISREG(now.st_mode) || now.st_size == seen->size) &&
                             memcmp(&now.st_mtim, &seen->mtime, sizeof seen->mtime) == 0;
    return is_same ? 0 : fail(-EAGAIN, "it was changed meanwhile");
}

static int remove_if_draft(void *context, int dir, const struct dirent64 *entry)
{
    (void)context;
    return is_draft(entry->d_name) ? remove_tree(dir, entry->d_name) : 0;
}

static int prepare(struct applier *applier, size_t index)
{
    const struct change *action = action_at(applier, index);
    int root = applier->application->root;
    if (!node_is_dir(action->old))
        return 0;
    auto_fd int inner = open_in_root(root, action->path, O_PATH | O_DIRECTORY);
    if (action_unlocks(action))
        chmod(FD_PATH(inner), (action->old->mode & ALLPERMS) | S_IRWXU);
    auto_fd int dir = open_dir(inner, ".");
    each_name(dir, remove_if_draft, NULL); /* of a commit that was killed */
    return 0;
}

static int make_draft(struct applier *applier, int dir, const struct change *action,
                      const char *path)
{
    auto_node struct node *draft = node_copy(action->new, name_of(path));
    const char *first = link_first(&applier->links, draft->link_group, path);
    if (first) {
        auto_fd int first_dir = open_parent(applier, first);
        return linkat(first_dir, name_of(first), dir, draft->name, 0) ? fail_errno("link") : 0;
    }
    if (node_is_dir(draft))
        return mkdirat(dir, draft->name, 0700) < 0 ? fail_errno("make a directory") : 0;
    /* Only root gives files away, and a new file's group is its directory's business. */
    if (geteuid() != 0 && !action->old->mode)
        draft->gid = (gid_t)-1;
    if (geteuid() != 0)
        draft->uid = (uid_t)-1;
    TRY(entry_create(dir, draft));
    return entry_finish(dir, NULL, draft);
}

/* The draft of the new directory that an action lies in, or NULL. */
static const char *draft_above(const struct applier *applier, size_t index)
{
    size_t parent = action_at(applier, index)->parent;
    return parent == NO_PARENT ? NULL : applier->drafts[parent];
}

static int draft(struct applier *applier, size_t index)
{
    const struct change *action = action_at(applier, index);
    progress_step(&applier->progress);
    if (!action->new->mode || keeps_inode(action))
        return 0;
    const char *above = draft_above(applier, index);
    auto_free char *parent = path_parent(action->path);
    const char *path = applier->drafts[index] =
        above ? format_string("%s/%s", above, action->new->name)
              : format_string("%s/" DRAFT_PREFIX "-%zu", parent, index);
    auto_fd int dir = open_parent(applier, path);
    TRY(dir);
    if (!above)
        remove_tree(dir, name_of(path));
    int result = make_draft(applier, dir, action, path);
    fault_point("commit-drafted");
    if (result < 0)
        remove_tree(dir, name_of(path));
    return result;
}

static void note_reached(const struct applier *applier, size_t index)
{
    if (applier->application->reached)
        applier->application->reached[index] = 1;
}

static int remove_old(struct applier *applier, size_t index)
{
    const struct change *action = action_at(applier, index);
    if (action->new->mode)
        return 0;
    auto_fd int dir = open_parent(applier, action->path);
    TRY(dir);
    TRY(check_unchanged(dir, action->old->name, action->old));
    note_reached(applier, index);
    int flags = S_ISDIR(action->old->mode) ? AT_REMOVEDIR : 0;
    return unlinkat(dir, action->old->name, flags) < 0 ? fail_errno("remove it") : 0;
}

/* For a filesystem without the flags of renameat2, and a lower directory of an overlay. */
static int rename_plainly(int dir, const char *from, const struct change *action)
{
    const struct node *old = action->old;
    if (old->mode && (node_is_dir(old) || node_is_dir(action->new)) &&
        unlinkat(dir, old->name, node_is_dir(old) ? AT_REMOVEDIR : 0) < 0)
        return fail_errno("remove it");
    return renameat(dir, from, dir, old->name) < 0 ? fail_errno("rename") : 0;
}

/* An exchange shows what was replaced, so an edit just after the check is not lost either. */
static int exchange(int dir, const char *from, const struct change *action)
{
    const struct node *old = action->old;
    if (renameat2(dir, from, dir, old->name, old->mode ? RENAME_EXCHANGE : RENAME_NOREPLACE) < 0)
        return errno == EINVAL || errno == EXDEV ? rename_plainly(dir, from, action)
                                                 : fail_errno("rename");
    fault_point("commit-renamed");
    int result = old->mode ? check_unchanged(dir, from, old) : 0;
    if (result == 0 && old->mode && unlinkat(dir, from, node_is_dir(old) ? AT_REMOVEDIR : 0) < 0)
        result = fail_errno("remove it");
    if (result < 0)
        renameat2(dir, from, dir, old->name, RENAME_EXCHANGE);
    return result;
}

static int publish(struct applier *applier, size_t index)
{
    const struct change *action = action_at(applier, index);
    if (!applier->drafts[index])
        return 0;
    if (draft_above(applier, index))
        return note_reached(applier, index), fault_point("commit-renamed"), 0;
    const char *name = name_of(applier->drafts[index]);
    auto_fd int dir = open_parent(applier, action->path);
    TRY(dir);
    int result = check_unchanged(dir, action->old->name, action->old);
    if (result == 0) {
        note_reached(applier, index);
        result = exchange(dir, name, action);
    }
    if (result < 0)
        remove_tree(dir, name);
    return result;
}

static int set_attributes(struct applier *applier, size_t index)
{
    const struct change *action = action_at(applier, index);
    if (!keeps_inode(action) && !node_is_dir(action->new))
        return 0;
    auto_node struct node *now = NULL;
    auto_node struct node *wanted = node_copy(action->new, action->new->name);
    auto_fd int dir = open_parent(applier, action->path);
    TRY(dir);
    TRY(check_unchanged(dir, wanted->name, node_is_dir(wanted) ? wanted : action->old));
    TRY(node_load(dir, wanted->name, &now));
    if (geteuid() != 0) {
        wanted->uid = now->uid;
        wanted->gid = now->gid;
    }
    note_reached(applier, index);
    /* Only its owner can set an entry's time. */
    int result = entry_finish(dir, now, wanted);
    return result == -EPERM && now->mode == wanted->mode ? 0 : result;
}

/* What lies in a new directory fails with it. */
static void run_phase(struct applier *applier, int (*phase)(struct applier *, size_t),
                      bool parents_first)
{
    char **failures = applier->application->failures.at;
    for (size_t i = 0, count = applier->application->actions->count; i < count; i++) {
        size_t index = parents_first ? i : count - 1 - i;
        size_t parent = action_at(applier, index)->parent;
        if (!failures[index] && draft_above(applier, index) && failures[parent])
            failures[index] = copy_string(failures[parent]);
        if (!failures[index] && phase(applier, index) < 0)
            failures[index] = copy_string(error_text());
    }
}

int sync_all(int root, const string_list *paths)
{
    scoped(index_free) struct index synced = {0};
    vec_each(path, paths) {
        struct stat status;
        auto_fd int fd = open_in_root(root, *path, O_RDONLY | O_NONBLOCK);
        /* What cannot be opened, such as a symlink, is synced with its directory. */
        if (fd < 0 || fstat(fd, &status) < 0 || index_get(&synced, status.st_dev + 1))
            continue;
        if ((paths->count > SYNCED_SINGLY ? syncfs(fd) : fsync(fd)) < 0 && errno != EINVAL)
            return fail_errno("sync %s", *path);
        index_put(&synced, status.st_dev + 1, paths->count > SYNCED_SINGLY);
    }
    return 0;
}

static int sync_drafts(const struct applier *applier)
{
    auto_vec string_list paths = {0};
    for (size_t i = 0; i < applier->application->actions->count; i++)
        if (applier->drafts[i])
            vec_push(&paths, applier->drafts[i]);
    return sync_all(applier->application->root, &paths);
}

static int sync_renames(const struct applier *applier)
{
    auto_strings string_list dirs = {0};
    vec_each(action, applier->application->actions) {
        auto_free char *dir = path_parent(action->path);
        if (!keeps_inode(action) && (!dirs.count || strcmp(dir, *vec_last(&dirs)) != 0))
            vec_push(&dirs, copy_string(dir));
    }
    return sync_all(applier->application->root, &dirs);
}

static int run_phases(struct applier *applier)
{
    bool is_durable = applier->application->is_durable;
    run_phase(applier, prepare, true);
    run_phase(applier, draft, true);
    if (is_durable)
        TRY(sync_drafts(applier));
    fault_point("commit-synced");
    run_phase(applier, remove_old, false);
    run_phase(applier, publish, true);
    run_phase(applier, set_attributes, false);
    return is_durable ? sync_renames(applier) : 0;
}

int apply_actions(struct application *application)
{
    size_t count = application->actions->count;
    auto_strings string_list drafts = {allocate(count, sizeof(char *)), count, count};
    application->failures = (string_list){allocate(count, sizeof(char *)), count, count};
    struct applier applier = {application, drafts.at, NULL, {"Committing", .total = count}};
    int result = run_phases(&applier);
    tdestroy(applier.links, free);
    TRY(result);
    vec_each(failure, &application->failures)
        result += *failure != NULL;
    return result;
}
