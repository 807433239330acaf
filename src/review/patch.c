#include "review/patch.h"

#include <sys/sendfile.h>

#include "base/io.h"
#include "base/text.h"
#include "fs/copy/entry.h"
#include "fs/tree/versions.h"
#include "fs/tree/walk.h"
#include "review/git.h"

static unsigned git_mode(const struct node *node)
{
    if (S_ISREG(node->mode))
        return node->mode & S_IXUSR ? 0100755 : 0100644;
    return S_ISLNK(node->mode) ? 0120000 : 0;
}

int change_status(const struct change *change)
{
    unsigned old = git_mode(change->old), new = git_mode(change->new);
    if ((change->kind != CHANGE_FILE && change->kind != CHANGE_TOO_LARGE) ||
        strcasecmp(change->new->name, ".git") == 0)
        return 0;
    if (!old || !new)
        return old ? 'D' : new ? 'A' : 0;
    if (old != new)
        return (old ^ new) & S_IFMT ? 'T' : 'M';
    int same = change->kind == CHANGE_FILE ? same_content(change->old, change->new) : 0;
    return same < 0 ? same : same ? 0 : 'M';
}

bool change_fits_patch(const struct change *change)
{
    return change->kind != CHANGE_TOO_LARGE && change->old->size <= PATCH_FILE_MAX &&
           change->new->size <= PATCH_FILE_MAX;
}

/* Small files gather in memory, and a large one goes straight to the stream. */
struct import_stream {
    int fd;
    buffer pending;
};

static int flush(struct import_stream *stream)
{
    size_t count = stream->pending.count;
    stream->pending.count = 0;
    return write_all(stream->fd, stream->pending.at, count);
}

static int import_entry(struct import_stream *stream, const char *path, const struct node *node)
{
    auto_free char *quoted = git_quoted(path);
    off_t size = node->target ? (off_t)strlen(node->target) : node->size;
    buffer_print(&stream->pending, "M %o inline %s\ndata %lld\n%s", git_mode(node), quoted,
                 (long long)size, node->target ? node->target : "");
    if (node->size <= CONTENT_SMALL)
        return version_append(node, &stream->pending);
    TRY(flush(stream));
    auto_fd int source = version_open(node);
    for (off_t at = 0; at < size;)
        if (sendfile(stream->fd, source, &at, (size_t)(size - at)) <= 0)
            return fail_errno("copy %s", path);
    return 0;
}

bool change_is_in_patch(const struct change *change)
{
    return change->kind == CHANGE_FILE && strcasecmp(change->new->name, ".git") != 0 &&
           (git_mode(change->old) || git_mode(change->new)) && change_fits_patch(change);
}

/* Each side becomes a commit that has only the changed files. */
static int import_side(const struct session *session, struct import_stream *stream, bool new)
{
    buffer_print(&stream->pending, "commit refs/heads/%s\ncommitter <> 0 +0000\ndata 0\n",
                 new ? "new" : "old");
    vec_each(change, &session->changes) {
        const struct node *node = new ? change->new : change->old;
        if (git_mode(node) && change_is_in_patch(change))
            TRY(import_entry(stream, session_path(session, change->path), node));
    }
    return flush(stream);
}

static int import(const struct session *session, int fd)
{
    struct import_stream stream = {fd, {0}};
    int result = import_side(session, &stream, false);
    if (result == 0)
        result = import_side(session, &stream, true);
    vec_free(&stream.pending);
    lseek(fd, 0, SEEK_SET);
    return result;
}

static int write_version(int side, const char *path, const struct node *node)
{
    if (!git_mode(node))
        return 0;
    auto_fd int dir = make_parents_in_root(side, path);
    TRY(dir);
    TRY(entry_create(dir, node));
    return git_mode(node) & S_IXUSR && fchmodat(dir, node->name, S_IRWXU, 0) < 0
               ? fail_errno("set a mode")
               : 0;
}

/* For a file that one side lacks, git names the other's twice: "diff --git b/x b/x". No other line
 * of a patch begins so. */
static void mend_headers(const buffer *patch)
{
    static const char start[] = "diff --git ";
    char *last = patch->at + patch->count;
    for (char *line = patch->at, *end; (end = memchr(line, '\n', (size_t)(last - line)));
         line = end + 1) {
        if (strncmp(line, start, strlen(start)) != 0)
            continue;
        char *first = line + strlen(start), *second = first + (end - first + 1) / 2;
        first[*first == '"'] = 'a';
        second[*second == '"'] = 'b';
    }
}

/* A few files are quicker to write out and compare, which starts git once and not twice. */
static int write_short_patch(const struct session *session, int output)
{
    auto_fd int old = make_dir(session->scratch->dir, "a");
    auto_fd int new = make_dir(session->scratch->dir, "b");
    auto_vec buffer patch = {0};
    TRY(old < 0 ? old : new);
    vec_each(change, &session->changes) {
        if (!change_is_in_patch(change))
            continue;
        TRY(write_version(old, session_path(session, change->path), change->old));
        TRY(write_version(new, session_path(session, change->path), change->new));
    }
    int code =
        git_ask(&(struct git){.start = session->scratch_path},
                GIT_ARGS("diff", "--no-index", "--no-prefix", "--no-renames", "--binary", "a", "b"),
                NULL, &patch);
    TRY(code == 1 && patch.count ? 0 : git_checked(code));
    mend_headers(&patch);
    return write_all(output, patch.at, patch.count);
}

int patch_write(const struct session *session, enum patch_form form, int output)
{
    enum { SHORT_COST = 32 };
    static const char *const options[] = {"--binary", "--stat", "--numstat"};
    uint64_t cost = 0;
    vec_each(change, &session->changes)
        cost += change_is_in_patch(change) ? entry_cost(change->old->size + change->new->size) : 0;
    if (!cost || (form == PATCH_WHOLE && cost <= SHORT_COST))
        return cost ? write_short_patch(session, output) : 0;
    auto_fd int stream = open_at(session->scratch->dir, "stream", O_RDWR | O_CREAT | O_TRUNC);
    TRY(stream);
    TRY(session_make_repository(session));
    TRY(import(session, stream));
    struct git git = {.dir = session->scratch_path};
    int files[] = {stream, output};
    TRY(git_checked(git_with_files(
        &git, GIT_ARGS("-c", "pack.compression=0", "fast-import", "--quiet", "--force"), files,
        2)));
    return git_checked(
        git_with_files(&git,
                       GIT_ARGS("diff-tree", "-r", form == PATCH_COUNTS ? "-z" : "-r",
                                options[form], "refs/heads/old", "refs/heads/new", "--"),
                       files, 2));
}
