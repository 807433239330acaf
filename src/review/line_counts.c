/* Starting git takes longer than all else in a status, and most edits need no diff to be counted:
 * a line that only one side has is added or deleted in any diff. If the other lines are the same on
 * both sides, that is all. Git counts the rest. */
#include "review/line_counts.h"

#include "base/index.h"
#include "base/io.h"
#include "fs/tree/versions.h"
#include "review/git.h"
#include "review/patch.h"
#include "store/hash.h"

enum { BINARY_PROBE = 8000 }; /* git looks so far for a NUL */
typedef VEC(uint64_t) line_list;

static uint64_t key_of(const char *text, size_t size)
{
    return checksum(text, size, 0) | 1;
}

/* Returns 0 for what is not text. */
static int read_lines(const struct node *node, line_list *lines)
{
    auto_vec buffer text = {0};
    if (node->target)
        buffer_add(&text, node->target, strlen(node->target));
    else if (S_ISREG(node->mode))
        TRY(version_read(node, &text));
    if (text.count && memchr(text.at, 0, text.count < BINARY_PROBE ? text.count : BINARY_PROBE))
        return 0;
    for (size_t at = 0, size; at < text.count; at += size) {
        const char *end = memchr(text.at + at, '\n', text.count - at);
        size = end ? (size_t)(end + 1 - text.at) - at : text.count - at;
        vec_push(lines, key_of(text.at + at, size));
    }
    return 1;
}

/* Leaves the lines that the other side has too, and returns how many it dropped. */
static size_t drop_own(line_list *lines, const line_list *other)
{
    scoped(index_free) struct index others = {0};
    size_t before = lines->count;
    vec_each(line, other)
        index_put(&others, *line, true);
    lines->count = 0;
    for (size_t i = 0; i < before; i++)
        if (index_get(&others, lines->at[i]))
            lines->at[lines->count++] = lines->at[i];
    return before - lines->count;
}

/* Returns 0 if it takes a diff. */
static int count_plainly(const struct change *change, struct line_count *count)
{
    auto_vec line_list old = {0};
    auto_vec line_list new = {0};
    int is_text = read_lines(change->old, &old);
    if (is_text > 0)
        is_text = read_lines(change->new, &new);
    if (is_text <= 0)
        return is_text < 0 ? is_text : 1;
    count->deleted = drop_own(&old, &new);
    count->added = drop_own(&new, &old);
    return count->is_known =
               old.count == new.count &&
               (!old.count || memcmp(old.at, new.at, old.count * sizeof *old.at) == 0);
}

/* Each row is the lines added, a tab, the lines deleted, a tab and the path. */
static int ask_git(const struct session *some, const struct index *by_path,
                   struct line_count *counts)
{
    auto_fd int output = memory_file(NULL);
    auto_vec buffer text = {0};
    TRY(output);
    TRY(patch_write(some, PATCH_COUNTS, output));
    TRY(read_whole(output, &text));
    size_t at = 0;
    for (char *row; (row = next_piece(&text, &at, 0));) {
        size_t added = strtoul(row, &row, 10), deleted = strtoul(row, &row, 10);
        size_t number = *row == '\t' ? index_get(by_path, key_of(row + 1, strlen(row + 1))) : 0;
        if (number)
            counts[number - 1] = (struct line_count){true, added, deleted};
    }
    return 0;
}

int lines_count(const struct session *session, struct line_count *counts)
{
    scoped(changes_free) change_list rest = {0};
    scoped(index_free) struct index by_path = {0};
    for (size_t i = 0; i < session->changes.count; i++) {
        const struct change *change = &session->changes.at[i];
        const char *path = session_path(session, change->path);
        int is_done = change_is_in_patch(change) ? count_plainly(change, &counts[i]) : 1;
        TRY(is_done);
        if (!is_done) {
            changes_add(&rest, change->path, change->old, change->new, NO_PARENT);
            index_put(&by_path, key_of(path, strlen(path)), i + 1);
        }
    }
    struct session some = *session;
    some.changes = rest;
    int result = ask_git(&some, &by_path, counts);
    return result == -ENOENT ? 0 : result; /* without git, they stay unknown */
}
