#include "cli/verbs.h"

#include <ctype.h>

#include "base/fields.h"
#include "base/io.h"
#include "base/text.h"
#include "cli/policy.h"
#include "cli/review.h"

int print_result(const struct invocation *call, const char *key, const char *value)
{
    if (call->json)
        return print_json(json_pack("{ss}", key, value));
    puts(value);
    return 0;
}

int create_and_print(const struct invocation *call, const char *name, int archive)
{
    deltabox *sandbox = NULL;
    json_auto_t *policy = NULL;
    TRY(policy_from_options(call, &policy));
    TRY(make_sandbox(call, name, policy, archive, &sandbox));
    print_result(call, "name", deltabox_name(sandbox));
    deltabox_close(sandbox);
    return 0;
}

static int run_create(const struct invocation *call)
{
    return create_and_print(call, call->operands.at[0], -1);
}

static int run_checkpoint(const struct invocation *call)
{
    struct deltabox_checkpoint_options options = {.message = option_value(call, "message"),
                                                  .tag = option_value(call, "tag"),
                                                  .files_only = option_value(call, "files-only"),
                                                  .durable = option_value(call, "durable")};
    char id[DELTABOX_ID_SIZE];
    auto_free char *warning = NULL;
    TRY(option_value(call, "partial")
            ? deltabox_checkpoint_partial(call->sandbox, &options, id, &warning)
            : deltabox_checkpoint(call->sandbox, &options, id));
    if (warning)
        fprintf(stderr, "deltabox: %s\n", warning);
    return print_result(call, "id", id);
}

static void print_ended(const json_t *ended)
{
    enum { SHOWN = 10 };
    size_t count = json_array_size(ended);
    for (size_t i = 0; i < count && i < SHOWN; i++) {
        const json_t *process = json_array_get(ended, i);
        auto_free char *name = printable(field_text(process, "name"));
        fprintf(stderr, "%s pid %d (%s)", i ? "," : "deltabox: the rollback ended",
                (int)json_integer_value(json_object_get(process, "pid")), name);
    }
    if (count)
        fputs(count > SHOWN ? SHORT_TEXT(" and %zu more\n", count - SHOWN) : "\n", stderr);
}

static int run_rollback(const struct invocation *call)
{
    unsigned flags = (option_value(call, "discard") ? DELTABOX_DISCARD : 0) |
                     (option_value(call, "rebuild") ? DELTABOX_REBUILD : 0) |
                     (option_value(call, "files-only") ? DELTABOX_FILES_ONLY : 0);
    struct deltabox_rollback_result result;
    auto_free char *list = NULL;
    TRY(deltabox_rollback_with(call->sandbox, call->operands.at[1], flags, &result, &list));
    json_auto_t *ended = list ? json_loads(list, 0, NULL) : json_array();
    if (*result.warning)
        fprintf(stderr, "deltabox: %s\n", result.warning);
    if (call->json)
        return print_json(json_pack("{ss ss? si sb sO}", "id", result.id, "undo",
                                    *result.undo ? result.undo : NULL, "rebuilt", result.rebuilt,
                                    "remounted", result.remounted, "ended", ended));
    print_ended(ended);
    if (*result.undo && isatty(STDERR_FILENO))
        fprintf(stderr, "Back at %s. To undo: deltabox rollback %s %s\n", result.id,
                deltabox_name(call->sandbox), result.undo);
    return 0;
}

static int run_fork(const struct invocation *call)
{
    size_t count;
    TRY(option_count(call, DELTABOX_FORKS_MAX, &count));
    auto_free deltabox **forks = allocate(count, sizeof(deltabox *));
    TRY(deltabox_fork(call->sandbox, call->operands.at[1], count, forks));
    json_auto_t *names = json_array();
    for (size_t i = 0; i < count; i++) {
        json_array_append_new(names, json_string(deltabox_name(forks[i])));
        if (!call->json)
            puts(deltabox_name(forks[i]));
        deltabox_close(forks[i]);
    }
    return call->json ? print_json(json_pack("{sO}", "names", names)) : 0;
}

static int run_rm(const struct invocation *call)
{
    json_auto_t *removed = json_array();
    vec_each(name, &call->operands) {
        tell_of_work(*name);
        if (deltabox_remove(*name) < 0)
            fprintf(stderr, "deltabox: %s\n", deltabox_error());
        else
            json_array_append_new(removed, json_string(*name));
    }
    if (call->json)
        print_json(json_pack("{sO}", "removed", removed));
    return json_array_size(removed) != call->operands.count;
}

static int run_daemon(const struct invocation *call)
{
    bool stop = strcmp(call->operands.at[0], "stop") == 0;
    if (!stop && strcmp(call->operands.at[0], "status") != 0)
        return fail(-EINVAL, "usage: deltabox daemon status|stop");
    if (stop)
        TRY(deltabox_daemon_stop());
    auto_free char *text = NULL;
    TRY(deltabox_daemon_status(&text));
    json_auto_t *status = json_loads(text, 0, NULL);
    const char *store;
    int pid;
    if (call->json)
        puts(text);
    else if (json_unpack(status, "{si ss}", "pid", &pid, "store", &store) == 0)
        printf("running as pid %d for %s\n", pid, store);
    else if (!stop)
        puts("not running");
    return 0;
}

// clang-format off
#define WITH_IGNORED {"ignored", 0, NULL, "also the files that git ignores"}
#define HOST_PROGRAM {"host-program", 0, "NAME", "let Codex's settings run this on the host; may be repeated"}
#define EXCLUDE {"exclude", 0, "PATH", "leave this out; may be repeated"}
#define MERGE_OPTIONS \
    {"dry-run", 'n', NULL, "say what would happen, and write nothing"}, WITH_IGNORED, EXCLUDE, \
    {"conflicts", 0, "HOW", "markers, host or sandbox: mark them, or keep that side"}

const struct verb verbs[] = {
    {"run", "-- CMD...", "Run an agent in a new sandbox, with a checkpoint before each tool call",
     .least = 1, .most = SIZE_MAX, .takes_command = true, .run = run_run,
     .example = "run --allow @pypi -- codex",
     .options = {{"name", 0, "NAME", "the sandbox's name"},
                 {"patch", 0, "FILE", "write the changes there, as a patch"},
                 {"check", 0, "COMMAND", "roll back each step after which this fails"},
                 HOST_PROGRAM, TIME_OF_AGENT, CREATE_OPTIONS}},
    {"try", "-- CMD...", "Run an agent in N forks, and let a check pick the winner",
     .least = 1, .most = SIZE_MAX, .takes_command = true, .run = run_try,
     .example = "try -n 4 --check 'make test' --commit -- codex exec 'fix the build'",
     .options = {{"count", 'n', "N", "how many attempts (default: 1)"},
                 {"check", 0, "COMMAND", "the lowest attempt for which this succeeds wins"},
                 {"commit", 0, NULL, "commit the winner"},
                 HOST_PROGRAM, TIME_OF_AGENT, CREATE_OPTIONS}},
    {"create", "[NAME]", "Make a sandbox over a copy of a directory, and print its name",
     .most = 1, .run = run_create,
     .example = "create box --allow @npm --memory 2G",
     .options = {TIME_OF_COMMAND, CREATE_OPTIONS}},
    {"exec", "NAME -- CMD...", "Run a command inside, and exit with its code",
     .least = 2, .most = SIZE_MAX, .opens_sandbox = true, .takes_command = true, .run = run_exec,
     .example = "exec box --timeout 5m -- make test",
     .options = {{"timeout", 0, "T", "end it and its descendants after T (30, 500ms, 5m, 1h)"},
                 {"detach", 'd', NULL, "leave it running, and print its pid"},
                 {"tty", 't', NULL, "give it a terminal, joined to yours"},
                 {"pin", 0, NULL, "leave it and its descendants out of checkpoints and rollbacks"},
                 {"agent", 0, NULL, "pin it, but roll back the services that it starts"},
                 {"user", 'u', "USER", "run it as this user"},
                 {"cwd", 0, "DIR", "start there (default: the workspace)"},
                 {"env", 'e', "K=V", "set a variable; may be repeated"}}},
    {"checkpoint", "NAME", "Save the files and processes, and print the id",
     .least = 1, .most = 1, .opens_sandbox = true, .run = run_checkpoint,
     .example = "checkpoint box --tag good",
     .options = {{"message", 'm', "TEXT", "describe it"},
                 {"tag", 0, "TAG", "name it; a tag in use moves here"},
                 {"durable", 0, NULL, "return only once it is on the disk"},
                 {"partial", 0, NULL, "leave out the processes that cannot be saved, and name them"},
                 {"files-only", 0, NULL, "leave the processes out"}}},
    {"rollback", "NAME [CHECKPOINT]", "Go to a checkpoint (default: the last taken or returned to)",
     .least = 1, .most = 2, .opens_sandbox = true, .run = run_rollback,
     .example = "rollback box good",
     .options = {{"discard", 0, NULL, "keep no checkpoint of the state that is left"},
                 {"files-only", 0, NULL, "end the processes, and bring none back"},
                 {"rebuild", 0, NULL, "make new mounts and processes, even if a rewind would do"}}},
    {"fork", "NAME [CHECKPOINT]", "Make running copies (default: of the present), and print their names",
     .least = 1, .most = 2, .opens_sandbox = true, .run = run_fork,
     .example = "fork box good -n 4",
     .options = {{"count", 'n', "N", "how many (default: 1)"}}},
    {"log", "NAME", "Draw the tree of checkpoints",
     .least = 1, .most = 1, .opens_sandbox = true, .run = run_log},
    {"status", "NAME", "Show what a commit would do, and what would stay behind",
     .least = 1, .most = 1, .opens_sandbox = true, .run = run_status,
     .options = {WITH_IGNORED}},
    {"diff", "NAME [FROM [TO]] [-- PATH...]", "Show changes as a patch (default: from \"base\" to \"now\")",
     .least = 1, .most = 3, .opens_sandbox = true, .takes_paths = true, .run = run_diff,
     .example = "diff box good now --stat -- src",
     .options = {{"stat", 0, NULL, "count the changed lines of each file"},
                 {"name-status", 0, NULL, "list the changed files"},
                 WITH_IGNORED, EXCLUDE}},
    {"commit", "NAME [PATH...]", "Merge the sandbox's files and git commits into the real directory",
     .least = 1, .most = SIZE_MAX, .run = run_commit,
     .example = "commit box src",
     .options = {MERGE_OPTIONS,
                 {"branch", 0, "BRANCH", "put the work on this branch, and leave the files alone"},
                 {"undo", 0, NULL, "take back the sandbox's last commit"}}},
    {"sync", "NAME [PATH...]", "Merge the host's later edits and git commits into the sandbox",
     .least = 1, .most = SIZE_MAX, .run = run_sync,
     .options = {MERGE_OPTIONS}},
    {"cp", "SRC DST", "Copy files in or out; write the side inside as NAME:PATH",
     .least = 2, .most = 2, .run = run_cp,
     .example = "cp box:out.log ."},
    {"tag", "NAME TAG [CHECKPOINT]", "Name a checkpoint (default: the current one)",
     .least = 2, .most = 3, .opens_sandbox = true, .run = run_tag,
     .options = {{"delete", 'd', NULL, "remove the tag"}}},
    {"gc", "[NAME]", "Drop checkpoints that lead to neither the current one nor a tag",
     .most = 1, .run = run_gc,
     .options = {{"keep", 0, "ID", "keep this one too, and no undo; may be repeated"},
                 {"undo-days", 0, "N", "free what undoes commits of N days ago or more (default: 30)"}}},
    {"export", "NAME [CHECKPOINT]", "Write a checkpoint (default: a new one) as an archive",
     .least = 1, .most = 2, .opens_sandbox = true, .run = run_export,
     .example = "export box good -o box.zst",
     .options = {{"output", 'o', "FILE", "the archive; - for standard output"},
                 {"since", 0, "CHECKPOINT", "only what differs from one that the receiver has"}}},
    {"import", "FILE [NAME]", "Make a running sandbox from an archive, and print its name",
     .least = 1, .most = 2, .run = run_import, .options = {TIME_OF_COMMAND, POLICY_OPTIONS}},
    {"ls", "", "List the sandboxes", .run = run_ls},
    {"ps", "NAME", "List the processes inside",
     .least = 1, .most = 1, .opens_sandbox = true, .run = run_ps},
    {"rm", "NAME...", "End sandboxes, and delete their files and checkpoints",
     .least = 1, .most = SIZE_MAX, .run = run_rm},
    {"refusals", "NAME", "List the connections that were refused and the limits that were hit",
     .least = 1, .most = 1, .opens_sandbox = true, .run = run_refusals,
     .options = {{"check", 0, NULL, "exit with 1 if there are any"}}},
    {"hidden", "NAME", "List the paths and variables that are hidden; --ro and --env show them",
     .least = 1, .most = 1, .opens_sandbox = true, .run = run_hidden},
    {"image", "import FILE IMAGE | pull REF [IMAGE] | ls | rm IMAGE", "Manage container images",
     .least = 1, .most = 3, .run = run_image,
     .example = "image import app.tar app"},
    {"mcp", "", "Serve a sandbox's tools over the Model Context Protocol", .run = run_mcp,
     .example = "mcp --sandbox box",
     .options = {{"sandbox", 0, "NAME", "use this one, and make it if it is missing"},
                 {"allow-commit", 0, NULL, "let the model commit to the real directory"},
                 TIME_OF_COMMAND, CREATE_OPTIONS}},
    {"hook", "codex|claude", "Answer an event of an agent's hooks, with a checkpoint before a tool call",
     .least = 1, .most = 1, .run = run_hook,
     .options = {{"sandbox", 0, "NAME", "default: $DELTABOX_SANDBOX"},
                 {"check", 0, "COMMAND", "after a tool call, roll it back if this fails"}}},
    {"completion", "bash|zsh|fish", "Print a shell's completions",
     .least = 1, .most = 1, .run = run_completion},
    {"manual", "", "Print the manual page", .run = run_manual, .example = "manual | man -l -"},
    {"doctor", "", "Try each feature that deltabox needs, and give the fix for what fails",
     .run = run_doctor},
    {"daemon", "status|stop", "Show the daemon, or save and stop it and every sandbox",
     .least = 1, .most = 1, .run = run_daemon},
    {0},
};
// clang-format on
