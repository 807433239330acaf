#include "review/patch.h"

#include <sys/sendfile.h>

#include "base/io.h"
#include "base/text.h"
#include "fs/versions.h"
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

int patch_write(const struct session *session, enum patch_form form, int output)
{
    static const char *const options[] = {"--binary", "--stat", "--numstat"};
    bool is_empty = true;
    vec_each(change, &session->changes)
        is_empty &= !change_is_in_patch(change);
    if (is_empty)
        return 0;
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
