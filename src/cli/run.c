/* run: an agent in a new sandbox, and what becomes of its work. */
#include <ctype.h>
#include <termios.h>

#include "base/fields.h"
#include "base/io.h"
#include "base/text.h"
#include "cli/review.h"
#include "cli/supervise.h"

static json_t *ask_for(int (*list)(deltabox *sandbox, char **json), deltabox *sandbox)
{
    auto_free char *text = NULL;
    return list(sandbox, &text) < 0 ? json_array() : json_loads(text, 0, NULL);
}

static void summarize(const struct supervision *run, const json_t *status, const json_t *refusals)
{
    json_auto_t *log = ask_for(deltabox_log, run->sandbox);
    size_t count = json_array_size(json_object_get(status, "files"));
    if (run->timed_out)
        fprintf(stderr, "deltabox: the agent was ended after %gs\n", run->timeout);
    if (json_array_size(refusals))
        fprintf(stderr,
                "deltabox: some connections or resources were refused: deltabox refusals %s\n",
                run->sandbox->name);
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
        return 0;
    TRY(changes_json(&review.session, &changes));
    return print_json(json_pack("{ss si sb sO sO sO}", "name", run->sandbox->name, "exit_code",
                                code, "timed_out", run->timed_out, "changes", changes, "status",
                                status, "refusals", refusals));
}

/* Returns 1 if the sandbox is gone. */
static int conclude(const struct supervision *run, const struct invocation *call, int patch,
                    int code)
{
    TRY(report(run, call, patch, code));
    bool has_user =
        isatty(STDIN_FILENO) && isatty(STDERR_FILENO) && tcgetpgrp(STDIN_FILENO) == getpgrp();
    return has_user && !call->json ? let_user_choose(run->sandbox) : 0;
}

int run_run(const struct invocation *call)
{
    scoped(supervision_free) struct supervision run = {.launch.check = option_value(call, "check"),
                                                       .output = call->json ? STDERR_FILENO
                                                                            : STDOUT_FILENO};
    const char *path = option_value(call, "patch");
    TRY(supervision_begin(&run, call));
    const char *name = run.sandbox->name;
    auto_fd int patch = path ? open(path, O_WRONLY | O_CREAT | O_CLOEXEC, 0666) : -1;
    if (path && patch < 0) {
        int cause = errno;
        deltabox_destroy(run.sandbox);
        return fail(-cause, "cannot write %s: %s", path, strerror(cause));
    }
    fprintf(stderr, "deltabox: working in \"%s\"; `deltabox log %s` lists its checkpoints\n", name,
            name);
    int code = supervise(&run);
    int result = code < 0 ? code : conclude(&run, call, patch, code);
    if (result != 1)
        fprintf(stderr, "deltabox: \"%s\" is kept, for deltabox status|diff|commit|rm %s\n", name,
                name);
    return result < 0 ? result : code;
}
