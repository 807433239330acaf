/* The requests behind status, diff, commit and sync. */
#include "base/fields.h"
#include "base/io.h"
#include "base/text.h"
#include "daemon/requests.h"
#include "engine/compare/changes.h"
#include "engine/live/live.h"
#include "store/reserve.h"

/* The request's strings are the user's ignore rules, a repository, the paths and those excluded. */
static int read_comparison(const struct message *request, string_list *strings,
                           struct comparison *comparison)
{
    int purpose, paths, with_ignored;
    TRY(message_unpack(request, "{si ss ss si sb}", "purpose", &purpose, "from", &comparison->from,
                       "to", &comparison->to, "paths", &paths, "ignored", &with_ignored));
    unpack_strings(&request->bytes, strings);
    if (purpose < 0 || purpose >= PURPOSES || paths < 0 || strings->count < 2 + (size_t)paths ||
        request->fd_count != 2)
        return fail(-EBADMSG, "malformed request: it needs a purpose, paths and two directories");
    comparison->purpose = (enum purpose)purpose;
    comparison->repository = strings->at[1];
    comparison->host_root = request->fds[1];
    comparison->selection = (struct selection){
        .paths = {strings->at + 2, (size_t)paths, 0},
        .excluded = {strings->at + 2 + paths, strings->count - 2 - (size_t)paths, 0},
        .global_ignores = strings->at[0],
        .with_ignored = with_ignored};
    return 0;
}

static int check_host_has_workspace(const struct sandbox *sandbox, int host_root)
{
    const char *path = sandbox->volumes.workspace;
    if (strcmp(path, EMPTY_WORKSPACE) == 0)
        return fail(-ENOTSUP, "it was made from an image alone, so no directory of the host is its "
                              "workspace; `deltabox cp` copies files in and out");
    if (*sandbox->volumes.view.image_workspace)
        return fail(-ENOTSUP,
                    "its workspace %s is a directory of its image and not of the host, so there is "
                    "nothing to commit to or sync from; take the work with `deltabox diff`",
                    path);
    auto_fd int dir = open_in_root(host_root, path, O_PATH | O_DIRECTORY);
    return dir >= 0 ? 0
                    : fail(-ENOTDIR,
                           "its workspace %s is no longer a directory on the host. Move that back, "
                           "or take the work with `deltabox diff` or `deltabox cp`",
                           path);
}

/* The comparison points into the request, so only a child may use it after the handler. */
struct review {
    const struct comparison *comparison;
    struct compared states;
};

static int write_review(struct request *request, void *context, buffer *findings)
{
    const struct review *review = context;
    return compare_write(&request->sandbox->volumes, review->comparison, &review->states,
                         request->in.fds[0], findings);
}

static int end_review(struct request *request, void *review)
{
    return compare_end(request->sandbox, &((struct review *)review)->states, &request->in.bytes);
}

static void release_review(void *review)
{
    compared_release(&((struct review *)review)->states);
    free(review);
}

static int review_at_once(struct request *request, struct review *review)
{
    auto_vec buffer findings = {0};
    TRY(write_review(request, review, &findings));
    return compare_end(request->sandbox, &review->states, &findings);
}

static int compare(struct request *request, struct comparison *comparison)
{
    struct review *review = allocate(1, sizeof *review);
    review->comparison = comparison;
    int result = compare_begin(request->sandbox, comparison, &review->states);
    if (result == 0 && compare_is_long(&request->sandbox->volumes, &review->states))
        return request_defer_to_child(request, (struct child_work){write_review, review, 0},
                                      (struct sequel){end_review, release_review, review, NULL});
    result = result < 0 ? result : review_at_once(request, review);
    release_review(review);
    return result;
}

/* The client gives a directory to fill. For a branch or a sync it gets the sandbox's root to read.
 */
int serve_changes(struct request *request)
{
    struct sandbox *sandbox = request->sandbox;
    auto_vec string_list strings = {0};
    struct comparison comparison = {0};
    if (field_flag(request->in.body, "make_room"))
        return reserve_release_if_full(sandbox->location.dir), 0;
    TRY(read_comparison(&request->in, &strings, &comparison));
    if (comparison.purpose >= FOR_COMMIT)
        TRY(check_host_has_workspace(sandbox, comparison.host_root));
    if (comparison.purpose >= FOR_BRANCH) {
        TRY(sandbox_check_alive(sandbox));
        TRY(request->out.fds[0] = open_at(sandbox->live->jail.root, ".", O_PATH));
        request->out.fd_count = 1;
    }
    return compare(request, &comparison);
}

int serve_committed(struct request *request)
{
    struct sandbox *sandbox = request->sandbox;
    const char *record;
    TRY(message_unpack(&request->in, "{ss}", "commit", &record));
    saver_note(&sandbox->saver, SAVE_AT_ONCE);
    return field_flag(request->in.body, "undone")
               ? sandbox_undo_commit(sandbox, record)
               : sandbox_accept_commit(sandbox, record, &request->in.bytes);
}

static int checkpoint_before_sync(struct sandbox *sandbox, struct checkpoint **ret)
{
    struct checkpoint_options options = {.message = "before sync"};
    int result = sandbox_checkpoint(sandbox, &options, ret);
    options.files_only = result == -ENOTSUP || result == -EBUSY;
    TRY(options.files_only ? sandbox_checkpoint(sandbox, &options, ret) : result);
    return sandbox_open_checkpoint(sandbox, SHORT_TEXT("%s", (*ret)->id), NULL, ret);
}

int serve_synced(struct request *request)
{
    struct sandbox *sandbox = request->sandbox;
    struct checkpoint *before = NULL;
    if (request->in.fd_count != 1)
        return fail(-EBADMSG, "malformed request: it needs a directory");
    TRY(sandbox_check_offer(sandbox, &request->in.bytes));
    TRY(checkpoint_before_sync(sandbox, &before));
    TRY(sandbox_accept_sync(sandbox, before, request->in.fds[0], &request->in.bytes));
    saver_note(&sandbox->saver, SAVE_AT_ONCE);
    request->out.body =
        json_pack("{ss sb}", "checkpoint", before->id, "files_only", before->files_only);
    return 0;
}
