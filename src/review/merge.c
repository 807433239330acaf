#include "review/merge.h"

#include "base/io.h"
#include "fs/tree/versions.h"
#include "review/git.h"

int resolution_parse(const char *text, bool is_sync, enum resolution *resolution)
{
    if (!text)
        *resolution = RESOLVE_NOTHING;
    else if (strcmp(text, "markers") == 0)
        *resolution = RESOLVE_MARKERS;
    else if (strcmp(text, is_sync ? "sandbox" : "host") == 0)
        *resolution = RESOLVE_OURS;
    else if (strcmp(text, is_sync ? "host" : "sandbox") == 0)
        *resolution = RESOLVE_THEIRS;
    else
        return fail(-EINVAL, "--conflicts takes markers, host or sandbox");
    return 0;
}

int change_matters(const struct change *change)
{
    int same = versions_alike(change->old, change->new);
    return same < 0 ? same : !same;
}

/* Returns VERDICT_MERGED or VERDICT_MARKED, or VERDICT_CONFLICT for what is not text. */
static int merge_text(const struct merger *merger, const struct change *change,
                      const struct node *ours, struct node *result)
{
    enum { CONFLICTS_MAX = 127 }; /* that git counts in its exit code */
    static const char *const options[] = {"-p", "-p", "--ours", "--theirs"};
    static unsigned merges;
    const char *name = SHORT_TEXT("merged-%u", merges++);
    auto_fd int output = open_at(merger->session->scratch->dir, name, O_RDWR | O_CREAT);
    auto_fd int own = version_open(ours);
    auto_fd int base = S_ISREG(change->old->mode) ? version_open(change->old) : memory_file(NULL);
    auto_fd int theirs = version_open(change->new);
    TRY(output < 0 ? output : own < 0 ? own : base < 0 ? base : theirs);
    int code = git_with_files(&(struct git){0},
                              GIT_ARGS("merge-file", "-p", options[merger->resolution], "-L",
                                       merger->is_sync ? "sandbox" : "host", "-L", "base", "-L",
                                       merger->is_sync ? "host" : "sandbox", "/proc/self/fd/0",
                                       "/proc/self/fd/3", "/proc/self/fd/4"),
                              (int[]){own, output, base, theirs}, 4);
    struct stat status;
    if (code < 0 || code > CONFLICTS_MAX || fstat(output, &status) < 0)
        return code < 0 ? code : VERDICT_CONFLICT;
    result->size = status.st_size;
    result->mtime = status.st_mtim;
    node_refer(result, merger->session->scratch, name);
    return code ? VERDICT_MARKED : VERDICT_MERGED;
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

/* Both sides changed a file, or made one. */
static int merge_files(const struct merger *merger, const struct change *change,
                       const struct node *ours, struct node **result)
{
    const struct node *base = change->old, *theirs = change->new;
    if (!merger->resolution &&
        (!S_ISREG(base->mode) ||
         (ours->mode != base->mode && theirs->mode != base->mode && ours->mode != theirs->mode)))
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
    auto_node struct node *text = node_new(theirs->name, theirs->mode);
    int verdict = merge_text(merger, change, ours, text);
    if (verdict < 0 || verdict == VERDICT_CONFLICT)
        return verdict;
    if (verdict == VERDICT_MARKED && !merger->resolution)
        return VERDICT_CONFLICT;
    *result = combine(change, ours, text);
    result[0]->link_group = 0;
    return verdict;
}

/* For a conflict that is not one of lines. */
static int pick_a_side(const struct merger *merger, const struct change *change,
                       const struct node *ours, struct node **result)
{
    if (merger->resolution != RESOLVE_THEIRS)
        return merger->resolution == RESOLVE_OURS ? VERDICT_NOTHING : VERDICT_CONFLICT;
    *result = combine(change, ours, change->new);
    return VERDICT_TAKE;
}

static bool is_relinked(const struct change *change)
{
    return change->old->link_group || change->new->link_group;
}

static int decide(const struct merger *merger, const struct change *change, const struct node *ours,
                  struct node **result)
{
    const struct node *base = change->old, *theirs = change->new;
    int untouched = versions_alike(ours, base), matters = change_matters(change);
    int agreed = matters ? versions_alike(ours, theirs) : untouched;
    TRY(untouched < 0 ? untouched : agreed < 0 ? agreed : matters);
    if (untouched || agreed || (node_is_dir(ours) && (node_is_dir(theirs) || node_is_dir(base)))) {
        *result = combine(change, ours, agreed ? ours : theirs);
        result[0]->mtime = theirs->mtime;
        return agreed && !is_relinked(change) ? VERDICT_TOUCH : VERDICT_TAKE;
    }
    if (!matters)
        return VERDICT_NOTHING;
    int verdict = S_ISREG(ours->mode) && S_ISREG(theirs->mode)
                      ? merge_files(merger, change, ours, result)
                      : VERDICT_CONFLICT;
    if (*result && merger->resolution == RESOLVE_OURS && ours->mode != base->mode)
        result[0]->mode = ours->mode;
    return verdict == VERDICT_CONFLICT ? pick_a_side(merger, change, ours, result) : verdict;
}

int merge_entry(const struct merger *merger, const struct change *change, const struct node *ours,
                struct node **result)
{
    int verdict = decide(merger, change, ours, result);
    if (verdict <= VERDICT_NOTHING || verdict == VERDICT_CONFLICT)
        return verdict;
    const struct node *wanted = *result;
    /* A directory is always listed, since what is written in it changes its time. */
    if (node_is_dir(wanted) || (is_relinked(change) && wanted->mode))
        return verdict;
    bool same_time = verdict >= VERDICT_MERGED || merger->is_sync ||
                     memcmp(&ours->mtime, &wanted->mtime, sizeof ours->mtime) == 0;
    int same = !wanted->mode ? !ours->mode : same_time ? versions_alike(ours, wanted) : 0;
    return same < 0 ? same : same ? VERDICT_NOTHING : verdict;
}
