#include "review/patch.h"

#include <sys/sendfile.h>

#include "base/io.h"
#include "base/text.h"
#include "fs/content.h"

static unsigned git_mode(const struct node *node)
{
    if (S_ISREG(node->mode))
        return node->mode & S_IXUSR ? 0100755 : 0100644;
    return S_ISLNK(node->mode) ? 0120000 : 0;
}

int change_status(const struct change *change)
{
    unsigned old = git_mode(change->old), new = git_mode(change->new);
    if (!old || !new)
        return old ? 'D' : new ? 'A' : 0;
    if (old != new)
        return (old ^ new) & S_IFMT ? 'T' : 'M';
    int same = same_content(change->old, change->new);
    return same < 0 ? same : same ? 0 : 'M';
}

bool change_fits_patch(const struct change *change)
{
    return change->old->size <= PATCH_FILE_MAX && change->new->size <= PATCH_FILE_MAX;
}

static int write_text(int fd, char *text)
{
    int result = write_all(fd, text, strlen(text));
    free(text);
    return result;
}

static int import_entry(int stream, const char *path, const struct node *node)
{
    auto_free char *quoted = git_quoted(path);
    off_t size = node->target ? (off_t)strlen(node->target) : node->size;
    TRY(write_text(stream, format_string("M %o inline %s\ndata %lld\n%s", git_mode(node), quoted,
                                         (long long)size, node->target ? node->target : "")));
    auto_fd int source = node->target ? -1 : content_open(node);
    for (off_t at = 0; !node->target && at < size;)
        if (sendfile(stream, source, &at, (size_t)(size - at)) <= 0)
            return fail_errno("copy %s", path);
    return 0;
}

/* Each side becomes a commit that has only the changed files. */
static int import_side(const struct session *session, int stream, bool new)
{
    TRY(write_text(stream, format_string("commit refs/heads/%s\ncommitter <> 0 +0000\ndata 0\n",
                                         new ? "new" : "old")));
    vec_each(change, &session->changes) {
        const struct node *node = new ? change->new : change->old;
        if (git_mode(node) && change_fits_patch(change))
            TRY(import_entry(stream, session_path(session, change->path), node));
    }
    return 0;
}

static int run(const struct session *session, const char *const *arguments, int input, int output)
{
    int code = git_run(session, arguments, NULL, (int[]){input, output}, 2);
    return code > 0 ? -EIO : code;
}

int patch_write(const struct session *session, bool stat, int output)
{
    if (!session->changes.count)
        return 0;
    auto_fd int stream = open_at(session->scratch->dir, "stream", O_RDWR | O_CREAT);
    TRY(stream);
    TRY(import_side(session, stream, false));
    TRY(import_side(session, stream, true));
    lseek(stream, 0, SEEK_SET);
    TRY(run(session, (const char *[]){"git", "fast-import", "--quiet", NULL}, stream, output));
    return run(session,
               (const char *[]){"git", "diff-tree", "-r", stat ? "--stat" : "--binary",
                                "refs/heads/old", "refs/heads/new", "--", NULL},
               stream, output);
}
