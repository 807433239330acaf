/* diff and commit. */
#include "base/io.h"
#include "base/text.h"
#include "cli/terminal.h"
#include "cli/verbs.h"
#include "review/commit.h"
#include "review/patch.h"

static int list_changes(const struct invocation *call, const struct session *session)
{
    json_auto_t *list = json_array();
    vec_each(change, &session->changes) {
        int status = change_status(change);
        const char *path = session_path(session, change->path);
        TRY(status);
        auto_free char *quoted = git_quoted(path);
        if (status && call->json)
            json_array_append_new(list, json_pack("{ss so}", "status", SHORT_TEXT("%c", status),
                                                  "path", bytes_json(path, strlen(path))));
        else if (status)
            printf("%c\t%s\n", status, quoted);
    }
    return call->json ? print_json(json_incref(list)) : 0;
}

static int show_patch(const struct session *session, bool stat)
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

int run_diff(const struct invocation *call)
{
    scoped(session_close) struct session session;
    const char *from = call->operands.at[1], *to = from ? call->operands.at[2] : NULL;
    TRY(session_open(&session));
    TRY(session_fetch(&session, call->sandbox,
                      json_pack("{ss ss}", "from", from ? from : "base", "to", to ? to : "now")));
    if (call->json || option_value(call, "name-status"))
        return list_changes(call, &session);
    TRY(show_patch(&session, option_value(call, "stat")));
    vec_each(change, &session.changes)
        if (!change_fits_patch(change) && change_status(change))
            return fail(-EFBIG, "the patch leaves out %s, and any other file over %s",
                        session_path(&session, change->path), SIZE_TEXT(PATCH_FILE_MAX));
    return 0;
}

static json_t *paths_json(const string_list *paths)
{
    json_t *list = json_array();
    vec_each(path, paths)
        json_array_append_new(list, bytes_json(*path, strlen(*path)));
    return list;
}

static void print_paths(FILE *to, const char *label, const string_list *paths)
{
    vec_each(path, paths) {
        auto_free char *quoted = git_quoted(*path);
        fprintf(to, "%s\t%s\n", label, quoted);
    }
}

static void report(const struct invocation *call, const struct commit_plan *plan)
{
    static const string_list none;
    const string_list *written = plan->conflicts.count ? &none : &plan->written;
    const string_list *merged = plan->conflicts.count ? &none : &plan->merged;
    if (call->json) {
        print_json(json_pack("{so so so so}", "written", paths_json(written), "merged",
                             paths_json(merged), "conflicts", paths_json(&plan->conflicts),
                             "withheld", paths_json(&plan->withheld)));
    } else {
        print_paths(stdout, "written", written);
        print_paths(stdout, "merged", merged);
        print_paths(stdout, "conflict", &plan->conflicts);
    }
    fflush(stdout);
    if (plan->withheld.count)
        fputs("deltabox: these could run on the host later; to commit one, give its path:\n",
              stderr);
    print_paths(stderr, "withheld", &plan->withheld);
}

int run_commit(const struct invocation *call)
{
    struct commit_request request = {.name = call->operands.at[0],
                                     .paths = {call->operands.at + 1, call->operands.count - 1, 0},
                                     .dry_run = option_value(call, "dry-run"),
                                     .undo = option_value(call, "undo")};
    scoped(commit_plan_free) struct commit_plan plan = {0};
    if (request.undo && request.paths.count)
        return fail(-EINVAL, "--undo takes back a whole commit, and no paths");
    int result = deltabox_connect(request.name, &request.sandbox);
    if (result == 0 || request.undo)
        result = commit_run(&request, &plan);
    deltabox_close(request.sandbox);
    progress_end();
    TRY(result);
    report(call, &plan);
    if (plan.conflicts.count)
        return fail(-EEXIST,
                    "nothing was written: the host has changed %zu of the paths in another way",
                    plan.conflicts.count);
    return 0;
}
