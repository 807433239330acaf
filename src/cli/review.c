/* diff and commit. */
#include "cli/review.h"

#include "base/io.h"
#include "base/text.h"
#include "cli/terminal.h"
#include "cli/verbs.h"
#include "review/patch.h"

int changes_json(const struct session *session, json_t **list)
{
    *list = json_array();
    vec_each(change, &session->changes) {
        int status = change_status(change);
        const char *path = session_path(session, change->path);
        TRY(status);
        if (status)
            json_array_append_new(*list, json_pack("{ss so}", "status", SHORT_TEXT("%c", status),
                                                   "path", bytes_json(path, strlen(path))));
    }
    return 0;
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

int show_patch(const struct session *session, bool stat)
{
    if (!isatty(STDOUT_FILENO))
        return patch_write(session, stat, STDOUT_FILENO);
    auto_fd int fd = open_at(session->scratch->dir, "patch", O_RDWR | O_CREAT);
    TRY(fd);
    TRY(patch_write(session, stat, fd));
    lseek(fd, 0, SEEK_SET);
    page_patch(take_fd(&fd));
    return 0;
}

int check_patch_is_whole(const struct session *session)
{
    vec_each(change, &session->changes)
        if (!change_fits_patch(change) && change_status(change))
            return fail(-EFBIG, "the patch leaves out %s, and any other file over %s",
                        session_path(session, change->path), SIZE_TEXT(PATCH_FILE_MAX));
    return 0;
}

int run_diff(const struct invocation *call)
{
    scoped(session_close) struct session session;
    json_auto_t *list = NULL;
    const char *from = call->operands.at[1], *to = from ? call->operands.at[2] : NULL;
    TRY(session_compare(&session, call->sandbox, from, to));
    if (call->json) {
        TRY(changes_json(&session, &list));
        return print_json(json_incref(list));
    }
    if (option_value(call, "name-status"))
        return list_changes(&session);
    TRY(show_patch(&session, option_value(call, "stat")));
    return check_patch_is_whole(&session);
}

static void print_paths(FILE *to, const char *label, const string_list *paths)
{
    vec_each(path, paths) {
        auto_free char *quoted = git_quoted(*path);
        fprintf(to, "%s\t%s\n", label, quoted);
    }
}

static void report(const struct commit_plan *plan, json_t **json)
{
    if (json) {
        *json = commit_json(plan, SIZE_MAX);
    } else if (plan->conflicts.count) {
        print_paths(stdout, "conflict", &plan->conflicts);
    } else {
        print_paths(stdout, "written", &plan->written);
        print_paths(stdout, "merged", &plan->merged);
    }
    fflush(stdout);
    if (plan->withheld.count)
        fputs("deltabox: these could run on the host later; to commit one, give its path:\n",
              stderr);
    print_paths(stderr, "withheld", &plan->withheld);
}

int commit_and_report(const struct commit_request *request, json_t **json)
{
    scoped(commit_plan_free) struct commit_plan plan = {0};
    int result = commit_run(request, &plan);
    progress_end();
    TRY(result);
    report(&plan, json);

    if (plan.conflicts.count)
        return fail(-EEXIST,
                    "nothing was written: the host has changed %zu of the paths in another way",
                    plan.conflicts.count);
    return 0;
}

int run_commit(const struct invocation *call)
{
    struct commit_request request = {.name = call->operands.at[0],
                                     .paths = {call->operands.at + 1, call->operands.count - 1, 0},
                                     .dry_run = option_value(call, "dry-run"),
                                     .undo = option_value(call, "undo")};
    json_t *json = NULL;
    if (request.undo && request.paths.count)
        return fail(-EINVAL, "--undo takes back a whole commit, and no paths");
    int result = deltabox_connect(request.name, &request.sandbox);
    if (result == 0 || request.undo)
        result = commit_and_report(&request, call->json ? &json : NULL);
    deltabox_close(request.sandbox);
    if (json)
        print_json(json);
    return result;
}
