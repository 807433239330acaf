#include "review/merge.h"

#include <sys/mman.h>

#include "base/io.h"
#include "fs/content.h"

static int alike(const struct node *a, const struct node *b)
{
    return a->mode == b->mode && buffers_equal(&a->xattrs, &b->xattrs) ? same_content(a, b) : 0;
}

int change_matters(const struct change *change)
{
    int same = alike(change->old, change->new);
    return same < 0 ? same : !same;
}

static int list_index(const struct session *session, const struct node *index, buffer *listing)
{
    auto_fd int file = content_open(index);
    auto_fd int output = memfd_create("listing", MFD_CLOEXEC);
    TRY(file);
    const char *arguments[] = {"git", "ls-files", "--stage", "-v", "-z", NULL};
    int code =
        git_run(session, arguments, "GIT_INDEX_FILE=/proc/self/fd/0", (int[]){file, output}, 2);
    return code ? -EIO : read_whole(output, listing);
}

/* Git rewrites its index just to refresh the times and inode numbers in it. */
static bool same_index(const struct session *session, const struct node *a, const struct node *b)
{
    auto_vec buffer first = {0};
    auto_vec buffer second = {0};
    return S_ISREG(a->mode) && S_ISREG(b->mode) && list_index(session, a, &first) == 0 &&
           list_index(session, b, &second) == 0 && buffers_equal(&first, &second);
}

/* Returns 1 if the text merges cleanly. */
static int merge_text(const struct session *session, const struct change *change,
                      const struct node *ours, struct node *result)
{
    static unsigned merges;
    const char *name = SHORT_TEXT("merged-%u", merges++);
    auto_fd int output = open_at(session->scratch->dir, name, O_RDWR | O_CREAT);
    auto_fd int host = content_open(ours);
    auto_fd int base = content_open(change->old);
    auto_fd int theirs = content_open(change->new);
    TRY(output < 0 ? output : host < 0 ? host : base < 0 ? base : theirs);
    const char *arguments[] = {
        "git", "merge-file", "-p", "/proc/self/fd/0", "/proc/self/fd/3", "/proc/self/fd/4", NULL};
    int code = git_run(session, arguments, NULL, (int[]){host, output, base, theirs}, 4);
    struct stat status;
    if (code != 0 || fstat(output, &status) < 0)
        return code < 0 ? code : 0;
    result->size = status.st_size;
    result->mtime = status.st_mtim;
    node_refer(result, session->scratch, name);
    return 1;
}

/* The content of one version, with each attribute from whichever side changed it. */
static struct node *combine(const struct change *change, const struct node *ours,
                            const struct node *content)
{
    const struct node *base = change->old, *theirs = change->new;
    struct node *result = node_copy(content, theirs->name);
    bool same_type =
        !((ours->mode ^ theirs->mode) & S_IFMT) && !((base->mode ^ theirs->mode) & S_IFMT);
    result->mode = same_type && theirs->mode == base->mode ? ours->mode : theirs->mode;
    result->link_group = theirs->link_group;
    result->uid = ours->mode && theirs->uid == base->uid ? ours->uid : theirs->uid;
    result->gid = ours->mode && theirs->gid == base->gid ? ours->gid : theirs->gid;
    const buffer *xattrs = same_type && buffers_equal(&theirs->xattrs, &base->xattrs)
                               ? &ours->xattrs
                               : &theirs->xattrs;
    result->xattrs.count = 0;
    buffer_add(&result->xattrs, xattrs->at, xattrs->count);
    return result;
}

/* Both sides changed a file that was there before. */
static int merge_files(const struct session *session, const struct change *change,
                       const struct node *ours, bool in_git, struct node **result)
{
    const struct node *base = change->old, *theirs = change->new;
    if (ours->mode != base->mode && theirs->mode != base->mode && ours->mode != theirs->mode)
        return VERDICT_CONFLICT;
    int same;
    TRY(same = same_content(theirs, base));
    if (!same)
        TRY(same = same_content(theirs, ours));
    if (same)
        return *result = combine(change, ours, ours), VERDICT_TAKE;
    TRY(same = same_content(ours, base));
    if (same)
        return *result = combine(change, ours, theirs), VERDICT_TAKE;
    if (in_git)
        return VERDICT_CONFLICT;
    auto_node struct node *text = node_new(theirs->name, theirs->mode);
    TRY(same = merge_text(session, change, ours, text));
    if (!same)
        return VERDICT_CONFLICT;
    *result = combine(change, ours, text);
    result[0]->link_group = 0;
    return VERDICT_MERGED;
}

static bool is_relinked(const struct change *change)
{
    return change->old->link_group || change->new->link_group;
}

static int decide(const struct session *session, const struct change *change,
                  const struct node *ours, bool in_git, struct node **result)
{
    const struct node *base = change->old, *theirs = change->new;
    bool is_index = in_git && strcmp(theirs->name, "index") == 0;
    if (is_index && same_index(session, base, theirs))
        return VERDICT_NOTHING;
    int untouched = alike(ours, base), agreed = alike(ours, theirs),
        matters = change_matters(change);
    TRY(untouched < 0 ? untouched : agreed < 0 ? agreed : matters);
    /* Git's objects are named by their content, and two zlibs may pack that differently. */
    if (in_git && !base->mode && S_ISREG(ours->mode) && strstr(change->path, "/objects/") &&
        !strstr(change->path, "/info/"))
        return VERDICT_NOTHING;
    if (untouched || agreed || (node_is_dir(ours) && (node_is_dir(theirs) || node_is_dir(base))) ||
        (is_index && same_index(session, base, ours))) {
        *result = combine(change, ours, agreed ? ours : theirs);
        result[0]->mtime = theirs->mtime;
        return agreed && !is_relinked(change) ? VERDICT_TOUCH : VERDICT_TAKE;
    }
    if (!matters)
        return VERDICT_NOTHING;
    if (S_ISREG(base->mode) && S_ISREG(ours->mode) && S_ISREG(theirs->mode))
        return merge_files(session, change, ours, in_git, result);
    return VERDICT_CONFLICT;
}

int merge_entry(const struct session *session, const struct change *change, const struct node *ours,
                bool in_git, struct node **result)
{
    int verdict = decide(session, change, ours, in_git, result);
    if (verdict <= VERDICT_NOTHING || verdict == VERDICT_CONFLICT)
        return verdict;
    const struct node *wanted = *result;
    /* A directory is always listed, since what is written in it changes its time. */
    if (node_is_dir(wanted) || is_relinked(change))
        return verdict;
    bool same_time =
        verdict == VERDICT_MERGED || memcmp(&ours->mtime, &wanted->mtime, sizeof ours->mtime) == 0;
    int same = !wanted->mode ? !ours->mode : same_time ? alike(ours, wanted) : 0;
    return same < 0 ? same : same ? VERDICT_NOTHING : verdict;
}
