/* status, diff, commit and sync. */
#include "cli/review.h"

#include "base/io.h"
#include "base/text.h"
#include "cli/reports.h"
#include "cli/steps.h"
#include "cli/terminal.h"
#include "cli/verbs.h"

static struct scope scope_of(const struct invocation *call, string_list paths)
{
    return (struct scope){paths, *option_values(call, "exclude"), option_value(call, "ignored")};
}

int run_status(const struct invocation *call)
{
    scoped(review_free) struct review review = REVIEW_NONE;
    json_auto_t *status = NULL;
    TRY(review_status(&(struct review_request){call->operands.at[0], call->sandbox,
                                               .scope = scope_of(call, (string_list){0})},
                      &review));
    TRY(status_json(&review, call->json ? SIZE_MAX : ROWS_SHOWN, &status));
    if (call->json)
        return print_json(json_incref(status));
    print_status(stdout, status);
    return 0;
}

void tell_of_work(const char *name)
{
    scoped(review_free) struct review review = REVIEW_NONE;
    struct review_request request = {.name = name};
    int result = deltabox_connect(name, &request.sandbox);
    if (result == 0)
        result = review_status(&request, &review);
    deltabox_close(request.sandbox);
    auto_free char *work = result == 0 ? describe_work(&review) : NULL;
    if (work)
        fprintf(stderr, "deltabox: removing \"%s\" with work that was not committed: %s\n", name,
                work);
    else if (result < 0 && request.sandbox)
        fprintf(stderr, "deltabox: removing \"%s\", which may hold work: %s\n", name,
                deltabox_error());
    else if (result < 0 && result != -ENOENT && result != -EINVAL)
        fprintf(stderr, "deltabox: removing \"%s\", which may hold work but does not start\n",
                name);
}

static int list_changes(const struct session *session)
{
    vec_each(change, &session->changes) {
        int status = change_status(change);
        TRY(status);
        auto_free char *quoted = git_quoted(session_path(session, change->path));
        if (status)
            printf("%c\t%s\n", status, quoted);
    }
    return 0;
}

int show_patch(const struct session *session, enum patch_form form)
{
    if (!isatty(STDOUT_FILENO))
        return patch_write(session, form, STDOUT_FILENO);
    auto_fd int fd = open_at(session->scratch->dir, "patch", O_RDWR | O_CREAT);
    TRY(fd);
    TRY(patch_write(session, form, fd));
    lseek(fd, 0, SEEK_SET);
    page_patch(take_fd(&fd));
    return 0;
}

int check_patch_is_whole(const struct session *session)
{
    vec_each(change, &session->changes) {
        const char *path = session_path(session, change->path);
        if (change->kind == CHANGE_TOO_LONG)
            return fail(-ENAMETOOLONG, "the patch leaves out %.200s..., whose path is too long",
                        path);
        if (!change_fits_patch(change) && change_status(change))
            return fail(-EFBIG,
                        "the patch leaves out %s, and any other file over %s or that the store has "
                        "no room to copy",
                        path, SIZE_TEXT(PATCH_FILE_MAX));
    }
    return 0;
}

static int show_changes(const struct invocation *call, const char *from, const char *to)
{
    scoped(session_close) struct session session;
    json_auto_t *list = NULL;
    struct scope scope = scope_of(call, call->paths);
    struct question question = {FOR_DIFF, from, to, &scope, NULL};
    TRY(session_compare(&session, call->sandbox, &question));
    TRY(session_explain_empty_diff(&session, call->sandbox, &question));
    if (call->json) {
        TRY(changes_json(&session, &list));
        return print_json(json_incref(list));
    }
    if (option_value(call, "name-status"))
        return list_changes(&session);
    TRY(show_patch(&session, option_value(call, "stat") ? PATCH_STAT : PATCH_WHOLE));
    return check_patch_is_whole(&session);
}

static int show_step(const struct invocation *call, const char *checkpoint)
{
    scoped(steps_free) struct steps steps = {0};
    struct step step;
    TRY(steps_load(call->sandbox, &steps));
    TRY(steps_find(&steps, call->sandbox, checkpoint, &step));
    if (isatty(STDERR_FILENO) && !call->json)
        print_checkpoint_briefly(stderr, step.checkpoint);
    return show_changes(call, step.from, step.to);
}

int run_diff(const struct invocation *call)
{
    const char *from = call->operands.at[1], *to = from ? call->operands.at[2] : NULL;
    if (!option_value(call, "step"))
        return show_changes(call, from, to);
    return to ? fail(-EINVAL, "--step takes one checkpoint, the one at which the step begins")
              : show_step(call, from);
}

struct operation {
    int (*run)(const struct review_request *request, struct review *review);
    const char *verb, *option; /* as it is repeated */
    const char *done, *planned;
};

static const struct operation commit = {review_commit, "commit", "", "Committed", "Would commit"},
                              undo = {review_undo, "commit", " --undo", "Undone", "Would undo"},
                              synchronize = {review_sync, "sync", "", "Synced", "Would sync"};

static void print_way_back(const struct review *review)
{
    const char *name = review->session.name;
    if (*review->checkpoint)
        printf("To undo: deltabox rollback %s %s%s\n", name, review->checkpoint,
               review->is_files_only ? " (which has the files alone, and ends the processes)" : "");
    else if (review->is_done)
        printf("To undo: deltabox commit %s --undo\n", name);
}

static int run_and_report(const struct operation *operation, const struct review_request *request,
                          json_t **json)
{
    scoped(review_free) struct review review = REVIEW_NONE;
    int result = operation->run(request, &review);
    progress_end();
    TRY(result);
    if (json) {
        *json = commit_json(&review, SIZE_MAX);
    } else if (!review.files.counts[FATE_CONFLICT]) {
        print_written(&review, request->dry_run ? operation->planned : operation->done,
                      request->dry_run);
        print_way_back(&review);
    }
    if (!json)
        print_left(&review, request->dry_run);
    if (!json && !review.is_done && !review.files.outcomes.count && !request->dry_run &&
        operation != &undo)
        fprintf(stderr, "deltabox: there is nothing to %s\n", operation->verb);
    return review_verdict(
        &review, SHORT_TEXT("deltabox %s %s%s", operation->verb, request->name, operation->option));
}

int commit_and_report(deltabox *sandbox, json_t **json)
{
    return run_and_report(
        &commit, &(struct review_request){.name = sandbox->name, .sandbox = sandbox}, json);
}

/* An undo needs no sandbox. */
static int run_operation(const struct operation *operation, const struct invocation *call)
{
    struct review_request request = {
        .name = call->operands.at[0],
        .scope = scope_of(call, (string_list){call->operands.at + 1, call->operands.count - 1, 0}),
        .conflicts = option_value(call, "conflicts"),
        .branch = option_value(call, "branch"),
        .dry_run = option_value(call, "dry-run")};
    json_t *json = NULL;
    int result = deltabox_connect(request.name, &request.sandbox);
    if (result == 0 || operation == &undo)
        result = run_and_report(operation, &request, call->json ? &json : NULL);
    deltabox_close(request.sandbox);
    if (json)
        print_json(json);
    return result;
}

int run_commit(const struct invocation *call)
{
    return run_operation(option_value(call, "undo") ? &undo : &commit, call);
}

int run_sync(const struct invocation *call)
{
    return run_operation(&synchronize, call);
}
