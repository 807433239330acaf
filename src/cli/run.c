/* run and resume: an agent in a sandbox, and what becomes of its work. */
#include <ctype.h>
#include <fnmatch.h>
#include <termios.h>

#include "base/fields.h"
#include "base/io.h"
#include "base/text.h"
#include "cli/here.h"
#include "cli/review.h"
#include "cli/supervise.h"
#include "client/command.h"

static json_t *ask_for(int (*list)(deltabox *sandbox, char **json), deltabox *sandbox)
{
    auto_free char *text = NULL;
    return list(sandbox, &text) < 0 ? json_array() : json_loads(text, 0, NULL);
}

static void tell_what_matters(const struct agent_kind *kind, const json_t *refusals)
{
    json_auto_t *rows = json_array();
    for (size_t i = 0; i < json_array_size(refusals); i++) {
        json_t *row = json_array_get(refusals, i);
        bool is_moot = field_flag(row, "moot");
        for (const char *const *each = kind->spare_hosts; each && *each; each++)
            is_moot |= fnmatch(*each, field_text(row, "what"), 0) == 0;
        if (!is_moot)
            json_array_append(rows, row);
    }
    tell_refusals(rows);
}

static void summarize(const struct supervision *run, const json_t *status, const json_t *refusals)
{
    json_auto_t *log = ask_for(deltabox_log, run->sandbox);
    size_t count = json_array_size(json_object_get(status, "files"));
    if (run->timed_out)
        fprintf(stderr, "deltabox: the agent was ended after %gs\n", run->timeout);
    tell_what_matters(run->launch.kind, refusals);
    if (count && run->launch.kind->has_hooks && json_array_size(log) == 1)
        fputs("deltabox: the agent ran no hook, so its steps have no checkpoints\n", stderr);
    fputs("deltabox: ", stderr);
    print_status(stderr, status);
}

/* What was typed for the agent must not count as an answer. */
static char ask(void)
{
    char line[64];
    tcflush(STDIN_FILENO, TCIFLUSH);
    fputs("[c]ommit to the real directory, [v]iew the patch, [k]eep the sandbox, or [d]iscard it? ",
          stderr);
    return fgets(line, sizeof line, stdin) ? (char)tolower(*line) : 'k';
}

static int view(deltabox *sandbox)
{
    scoped(session_close) struct session session;
    TRY(session_compare(&session, sandbox, &(struct question){.purpose = FOR_DIFF}));
    return show_patch(&session, PATCH_WHOLE);
}

/* After a commit the sandbox stays, with what a commit does not take: packages and services. */
static int let_user_choose(deltabox *sandbox)
{
    for (;;) {
        char answer = ask();
        if (answer == 'k')
            return 0;
        if (answer == 'd')
            return tell_of_work(sandbox->name), deltabox_destroy(sandbox) < 0 ? -EIO : 1;
        if (answer == 'c')
            return commit_and_report(sandbox, NULL);
        if (answer == 'v')
            TRY(view(sandbox));
    }
}

static int write_patch(const struct session *session, int patch)
{
    if (ftruncate(patch, 0) < 0 && errno != EINVAL)
        return fail_errno("write the patch");
    TRY(patch_write(session, PATCH_WHOLE, patch));
    return check_patch_is_whole(session);
}

static bool has_work(const json_t *status)
{
    static const char *const keys[] = {"files", "refs", "conflicts", "withheld", "failed"};
    for (size_t i = 0; i < COUNT(keys); i++)
        if (json_array_size(json_object_get(status, keys[i])))
            return true;
    return false;
}

/* Returns whether there is anything to commit. */
static int report(const struct supervision *run, const struct invocation *call, int patch, int code)
{
    scoped(review_free) struct review review = REVIEW_NONE;
    json_auto_t *changes = NULL;
    json_auto_t *status = NULL;
    TRY(review_status(&(struct review_request){.name = run->sandbox->name, .sandbox = run->sandbox},
                      &review));
    TRY(patch < 0 ? 0 : write_patch(&review.session, patch));
    TRY(status_json(&review, ROWS_SHOWN, &status));
    json_auto_t *refusals = ask_for(deltabox_refusals, run->sandbox);
    summarize(run, status, refusals);
    if (!call->json)
        return has_work(status);
    TRY(changes_json(&review.session, &changes));
    return print_json(json_pack("{ss si sb sO sO sO}", "name", run->sandbox->name, "exit_code",
                                code, "timed_out", run->timed_out, "changes", changes, "status",
                                status, "refusals", refusals));
}

/* Returns 1 if the sandbox is gone. */
static int conclude(const struct supervision *run, const struct invocation *call, int patch,
                    int code)
{
    int has_choice = report(run, call, patch, code);
    TRY(has_choice);
    bool has_user =
        isatty(STDIN_FILENO) && isatty(STDERR_FILENO) && tcgetpgrp(STDIN_FILENO) == getpgrp();
    return has_user && has_choice && !call->json ? let_user_choose(run->sandbox) : 0;
}

static int open_patch(const struct invocation *call, int *patch)
{
    const char *path = option_value(call, "patch");
    if (path && (*patch = open(path, O_WRONLY | O_CREAT | O_CLOEXEC, 0666)) < 0)
        return fail_errno("cannot write %s", path);
    return 0;
}

static struct supervision supervision_for(const struct invocation *call)
{
    return (struct supervision){.launch.check = option_value(call, "check"),
                                .output = call->json ? STDERR_FILENO : STDOUT_FILENO};
}

static int work(struct supervision *run, const struct invocation *call, int patch)
{
    const char *name = run->sandbox->name;
    fprintf(stderr, "deltabox: working in \"%s\"; `deltabox log %s` lists its checkpoints\n", name,
            name);
    int code = supervise(run);
    int result = code < 0 ? code : conclude(run, call, patch, code);
    if (result != 1)
        fprintf(stderr, "deltabox: \"%s\" is kept, for deltabox resume|status|diff|commit|rm %s\n",
                name, name);
    return result < 0 ? result : code;
}

int run_run(const struct invocation *call)
{
    scoped(supervision_free) struct supervision run = supervision_for(call);
    auto_fd int patch = -1;
    TRY(supervision_begin(&run, call));
    int result = open_patch(call, &patch);
    if (result < 0)
        CLEAN_UP(deltabox_destroy(run.sandbox));
    return result < 0 ? result : work(&run, call, patch);
}

static int revive(struct supervision *run)
{
    auto_message struct message reply = {0};
    TRY(handle_call(run->sandbox, json_pack("{ss}", "verb", "revive"), &reply));
    if (*field_text(reply.body, "notice"))
        notify("\"%s\": %s", run->sandbox->name, field_text(reply.body, "notice"));
    return 0;
}

int run_resume(const struct invocation *call)
{
    scoped(supervision_free) struct supervision run = supervision_for(call);
    auto_strings string_list here = {0};
    auto_fd int patch = -1;
    TRY(call->operands.count ? 0 : sandboxes_here(&here));
    if (!call->operands.count && !here.count)
        return fail(-ENOENT, "no sandbox belongs to this directory; `deltabox ls` lists all");
    TRY(supervision_resume(&run, call, here.count ? here.at[0] : call->operands.at[0],
                           &call->paths));
    TRY(open_patch(call, &patch));
    TRY(revive(&run));
    return work(&run, call, patch);
}
