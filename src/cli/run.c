/* run: an agent in a new sandbox, and what becomes of its work. */
#include <ctype.h>
#include <termios.h>

#include "base/fields.h"
#include "base/io.h"
#include "base/text.h"
#include "cli/review.h"
#include "cli/supervise.h"
#include "review/patch.h"

enum { PATHS_SHOWN = 20 };

static json_t *ask_for(int (*report)(deltabox *sandbox, char **json), deltabox *sandbox)
{
    auto_free char *text = NULL;
    return report(sandbox, &text) < 0 ? json_array() : json_loads(text, 0, NULL);
}

static void summarize(const struct supervision *run, const json_t *changes, const json_t *refusals)
{
    json_auto_t *log = ask_for(deltabox_log, run->sandbox);
    size_t count = json_array_size(changes);
    if (run->timed_out)
        fprintf(stderr, "deltabox: the agent was ended after %gs\n", run->timeout);
    if (json_array_size(refusals))
        fprintf(stderr,
                "deltabox: some connections or resources were refused: deltabox refusals %s\n",
                run->sandbox->name);
    if (count && run->launch.kind->has_hooks && json_array_size(log) == 1)
        fputs("deltabox: the agent ran no hook, so its steps have no checkpoints\n", stderr);
    fprintf(stderr, "deltabox: %zu file%s changed\n", count, count == 1 ? "" : "s");
    for (size_t i = 0; i < count && i < PATHS_SHOWN; i++) {
        const json_t *row = json_array_get(changes, i);
        auto_free char *path = printable(field_text(row, "path"));
        fprintf(stderr, "  %s  %s\n", field_text(row, "status"), path);
    }
    if (count > PATHS_SHOWN)
        fprintf(stderr, "  and %zu more\n", count - PATHS_SHOWN);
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
    TRY(session_compare(&session, sandbox, NULL, NULL));
    return show_patch(&session, false);
}

/* After a commit the sandbox stays, with what a commit does not take: packages and services. */
static int let_user_choose(deltabox *sandbox)
{
    for (;;) {
        char answer = ask();
        if (answer == 'k')
            return 0;
        if (answer == 'd')
            return deltabox_destroy(sandbox) < 0 ? -EIO : 1;
        if (answer == 'c')
            return commit_and_report(
                &(struct commit_request){sandbox->name, sandbox, {0}, false, false}, NULL);
        if (answer == 'v')
            TRY(view(sandbox));
    }
}

static int take_stock(deltabox *sandbox, int patch, json_t **changes)
{
    scoped(session_close) struct session session;
    TRY(session_compare(&session, sandbox, NULL, NULL));
    TRY(changes_json(&session, changes));
    if (patch < 0)
        return 0;
    if (ftruncate(patch, 0) < 0 && errno != EINVAL)
        return fail_errno("write the patch");
    TRY(patch_write(&session, false, patch));
    return check_patch_is_whole(&session);
}

/* Returns 1 if the sandbox is gone. */
static int conclude(const struct supervision *run, const struct invocation *call, int patch,
                    int code)
{
    json_auto_t *changes = NULL;
    TRY(take_stock(run->sandbox, patch, &changes));
    json_auto_t *refusals = ask_for(deltabox_refusals, run->sandbox);
    summarize(run, changes, refusals);
    if (call->json)
        return print_json(json_pack("{ss si sb sO sO}", "name", run->sandbox->name, "exit_code",
                                    code, "timed_out", run->timed_out, "changes", changes,
                                    "refusals", refusals));
    bool has_user =
        isatty(STDIN_FILENO) && isatty(STDERR_FILENO) && tcgetpgrp(STDIN_FILENO) == getpgrp();
    return has_user ? let_user_choose(run->sandbox) : 0;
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
        fprintf(stderr, "deltabox: \"%s\" is kept, for deltabox diff|commit|rm %s\n", name, name);
    return result < 0 ? result : code;
}
