/* Writes a planned commit to the host. */
#include <search.h>
#include <stdio.h>

#include "base/fault.h"
#include "base/io.h"
#include "base/progress.h"
#include "fs/content.h"
#include "fs/entry.h"
#include "review/plan.h"

/* The user may be editing while we write. */
static int check_unchanged(int dir, const struct node *seen)
{
    auto_node struct node *now = NULL;
    TRY(node_load(dir, seen->name, &now));
    if (node_is_dir(seen) ? node_is_dir(now)
        : seen->mode      ? node_same_attributes(seen, now)
                          : !now->mode)
        return 0;
    return fail(-EAGAIN, "it changed on the host during the commit");
}

/* A draft, or what a swap left in its place: a file that the record has, or an empty directory. */
static void remove_draft(int dir)
{
    if (unlinkat(dir, COMMIT_DRAFT, 0) < 0 && errno == EISDIR)
        unlinkat(dir, COMMIT_DRAFT, AT_REMOVEDIR);
}

static int make_draft(int dir, const struct change *action, void **links)
{
    auto_node struct node *draft = node_copy(action->new, COMMIT_DRAFT);
    const char *first = link_first(links, draft->link_group, action->path);
    if (first) {
        auto_fd int first_dir = host_parent(first);
        return linkat(first_dir, strrchr(first, '/') + 1, dir, draft->name, 0) ? fail_errno("link")
                                                                               : 0;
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

static int publish(int dir, const struct change *action)
{
    const struct node *old = action->old;
    /* A rename cannot put a directory in another entry's place, or the reverse. */
    bool swap = old->mode && (node_is_dir(old) || node_is_dir(action->new));
    TRY(check_unchanged(dir, old));
    if (renameat2(dir, COMMIT_DRAFT, dir, old->name, swap ? RENAME_EXCHANGE : 0) < 0)
        return fail_errno("rename");
    fault_point("commit-renamed");
    return 0;
}

static int write_entry(int dir, const struct change *action, void **links)
{
    remove_draft(dir);
    int result = make_draft(dir, action, links);
    fault_point("commit-drafted");
    if (result == 0)
        result = publish(dir, action);
    remove_draft(dir);
    return result;
}

static int set_attributes(int dir, const struct change *action)
{
    auto_node struct node *now = NULL;
    auto_node struct node *wanted = node_copy(action->new, action->new->name);
    TRY(node_load(dir, wanted->name, &now));
    if (geteuid() != 0) {
        wanted->uid = now->uid;
        wanted->gid = now->gid;
    }
    /* Only its owner can set an entry's time. */
    int result = entry_finish(dir, now, wanted);
    return result == -EPERM && now->mode == wanted->mode ? 0 : result;
}

enum phase { PREPARE, REMOVE, WRITE, SET_ATTRIBUTES };

static bool keeps_inode(const struct change *action)
{
    const struct node *old = action->old, *new = action->new;
    if (S_ISREG(old->mode) && S_ISREG(new->mode))
        return !old->link_group && !new->link_group &&content_same(old, new);
    return node_is_dir(old) && node_is_dir(new);
}

static int apply_one(enum phase phase, const struct change *action, void **links)
{
    bool had_dir = node_is_dir(action->old), stays = keeps_inode(action);
    bool due = phase == PREPARE  ? had_dir
               : phase == REMOVE ? !action->new->mode
               : phase == WRITE  ? action->new->mode && !stays
                                 : stays || node_is_dir(action->new);
    if (!due)
        return 0;
    auto_fd int dir = host_parent(action->path);
    TRY(dir);
    if (phase == PREPARE) {
        auto_fd int inner = open_at(dir, action->old->name, O_PATH | O_NOFOLLOW);
        if (action_unlocks(action))
            chmod(FD_PATH(inner), (action->old->mode & ALLPERMS) | S_IRWXU);
        remove_draft(inner); /* of a commit that was killed */
        return 0;
    }
    if (phase != REMOVE)
        return phase == WRITE ? write_entry(dir, action, links) : set_attributes(dir, action);
    TRY(check_unchanged(dir, action->old));
    return unlinkat(dir, action->old->name, had_dir ? AT_REMOVEDIR : 0) < 0 ? fail_errno("remove")
                                                                            : 0;
}

int commit_apply(const change_list *actions)
{
    struct progress progress = {"Committing", .total = actions->count};
    void *links = NULL;
    int result = 0;
    for (enum phase phase = PREPARE; phase <= SET_ATTRIBUTES && result == 0; phase++) {
        for (size_t i = 0; i < actions->count && result == 0; i++) {
            const struct change *action = &actions->at[phase == WRITE ? i : actions->count - 1 - i];
            if (phase == WRITE)
                progress_step(&progress);
            if ((result = apply_one(phase, action, &links)) < 0)
                error_prefix("%s", action->path);
        }
    }
    tdestroy(links, free);
    return result;
}
