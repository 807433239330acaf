#include "review/staging.h"

#include "base/io.h"
#include "base/text.h"

#define UNMERGED "unmerged"

struct entry {
    const char *path, *value;
    bool skips_worktree;
};

struct listing {
    VEC(struct entry) entries; /* sorted by path */
    buffer text;
};

static void listing_free(struct listing *listing)
{
    vec_free(&listing->entries);
    vec_free(&listing->text);
}

static int by_path(const void *a, const void *b)
{
    return strcmp(((const struct entry *)a)->path, ((const struct entry *)b)->path);
}

/* Each row is "TAG MODE OID STAGE", a tab and the path. A checkout that is not there has none. */
static int listing_read(const struct git *git, struct listing *listing)
{
    auto_free char *index = format_string("%s/index", git->dir);
    if (access(index, F_OK) < 0)
        return 0;
    TRY(git_run(git, GIT_ARGS("ls-files", "--stage", "-t", "-z"), NULL, &listing->text));
    size_t at = 0;
    for (char *row, *tab;
         (row = next_piece(&listing->text, &at, 0)) && (tab = strchr(row, '\t'));) {
        tab[-2] = 0;
        if (!listing->entries.count || strcmp(vec_last(&listing->entries)->path, tab + 1) != 0)
            vec_push(&listing->entries,
                     (struct entry){tab + 1, tab[-1] == '0' ? row + 2 : UNMERGED, *row == 'S'});
    }
    return 0;
}

static struct entry listing_find(const struct listing *listing, const char *path)
{
    struct entry none = {path, "", false};
    const struct entry *found =
        listing->entries.count
            ? bsearch(&none, listing->entries.at, listing->entries.count, sizeof none, by_path)
            : NULL;
    return found ? *found : none;
}

void edits_add(edit_list *edits, const char *path, const char *old, const char *new)
{
    vec_push(edits,
             (struct index_edit){copy_string(path), copy_string(old), copy_string(new), false});
}

void edits_free(edit_list *edits)
{
    vec_each(edit, edits) {
        free(edit->path);
        free(edit->old);
        free(edit->new);
    }
    vec_free(edits);
}

const char *edit_object(const char *value)
{
    const char *space = strchr(value, ' ');
    return space && strncmp(value, "160000", 6) != 0 ? space + 1 : NULL;
}

struct sides {
    struct listing base, theirs, ours;
    struct listing staged; /* the paths at which ours differs from its HEAD */
    bool head_moves;
};

static void sides_free(struct sides *sides)
{
    listing_free(&sides->base);
    listing_free(&sides->theirs);
    listing_free(&sides->ours);
    listing_free(&sides->staged);
}

static int read_staged(const struct git *ours, const char *commit, struct listing *staged)
{
    TRY(git_run(ours,
                GIT_ARGS("diff-index", "--cached", "--name-only", "--ignore-submodules=none", "-z",
                         commit, "--"),
                NULL, &staged->text));
    size_t at = 0;
    for (char *path; (path = next_piece(&staged->text, &at, 0));)
        vec_push(&staged->entries, (struct entry){path, "staged", false});
    return 0;
}

static void merge_path(const struct sides *sides, struct entry theirs, struct entry ours,
                       edit_list *edits)
{
    if (strcmp(theirs.value, ours.value) == 0 || strcmp(theirs.value, UNMERGED) == 0 ||
        strcmp(ours.value, UNMERGED) == 0)
        return;
    if (strcmp(listing_find(&sides->base, ours.path).value, ours.value) != 0 &&
        (!sides->head_moves || *listing_find(&sides->staged, ours.path).value))
        return;
    edits_add(edits, ours.path, ours.value, theirs.value);
    vec_last(edits)->skips_worktree = theirs.skips_worktree;
}

int staging_plan(const struct git *base, const struct git *theirs, const struct git *ours,
                 const char *leaving, edit_list *edits)
{
    scoped(sides_free) struct sides sides = {.head_moves = leaving && *leaving};
    TRY(listing_read(theirs, &sides.theirs));
    if (!sides.theirs.text.at)
        return 0;
    listing_read(base, &sides.base);
    if (!leaving && buffers_equal(&sides.base.text, &sides.theirs.text))
        return 0;
    TRY(listing_read(ours, &sides.ours));
    if (sides.head_moves)
        TRY(read_staged(ours, leaving, &sides.staged));
    vec_each(entry, &sides.ours.entries)
        if (!*listing_find(&sides.theirs, entry->path).value)
            merge_path(&sides, listing_find(&sides.theirs, entry->path), *entry, edits);
    vec_each(entry, &sides.theirs.entries)
        merge_path(&sides, *entry, listing_find(&sides.ours, entry->path), edits);
    return 0;
}

/* A line for each edit that names an object: empty if git has it. */
static int find_objects(const struct git *git, const edit_list *edits, buffer *answers)
{
    auto_vec buffer wanted = {0};
    vec_each(edit, edits)
        if (edit_object(edit->new))
            buffer_print(&wanted, "%s\n", edit_object(edit->new));
    return git_run(git, GIT_ARGS("cat-file", "--batch-check=", "--buffer"), &wanted, answers);
}

int staging_apply(const struct git *checkout, const edit_list *edits)
{
    scoped(listing_free) struct listing now = {0};
    auto_vec buffer answers = {0};
    auto_vec buffer rows = {0};
    auto_vec buffer skipped = {0};
    if (!edits->count)
        return 0;
    TRY(listing_read(checkout, &now));
    TRY(find_objects(checkout, edits, &answers));
    size_t at = 0;
    vec_each(edit, edits) {
        const char *answer = edit_object(edit->new) ? next_piece(&answers, &at, '\n') : "";
        if (!answer || *answer || strcmp(listing_find(&now, edit->path).value, edit->old) != 0)
            continue;
        /* The mode 0 removes an entry. */
        buffer_print(&rows, "%s%s\t%s%c", *edit->new ? "" : "0",
                     *edit->new ? edit->new : strchrnul(edit->old, ' '), edit->path, 0);
        if (edit->skips_worktree)
            buffer_add_string(&skipped, edit->path);
    }
    TRY(git_run(checkout, GIT_ARGS("update-index", "-z", "--index-info"), &rows, NULL));
    if (!skipped.count)
        return 0;
    return git_run(checkout, GIT_ARGS("update-index", "-z", "--skip-worktree", "--stdin"), &skipped,
                   NULL);
}
