/* Status, diff, commit and sync, which the command does: they keep state for the whole process, and
 * run git. */
#include "base/error.h"
#include "base/io.h"
#include "client/handle.h"
#include "client/verb.h"

typedef VEC(const char *) argument_list;

static void add(argument_list *argv, bool is_wanted, const char *option, const char *value)
{
    if (is_wanted)
        vec_push(argv, option);
    if (is_wanted && value)
        vec_push(argv, value);
}

static void add_options(argument_list *argv, const char *verb,
                        const struct deltabox_review *options)
{
    add(argv, true, "deltabox", verb);
    add(argv, strcmp(verb, "diff") != 0, "--json", NULL);
    add(argv, options->ignored, "--ignored", NULL);
    add(argv, options->dry_run, "--dry-run", NULL);
    add(argv, options->undo, "--undo", NULL);
    add(argv, options->branch, "--branch", options->branch);
    add(argv, options->conflicts, "--conflicts", options->conflicts);
    for (const char *const *path = options->exclude; path && *path; path++)
        add(argv, true, "--exclude", *path);
}

static int run_verb(const deltabox *sandbox, const char *verb,
                    const struct deltabox_review *options, buffer *output)
{
    static const struct deltabox_review defaults;
    auto_vec argument_list argv = {0};
    options = options ? options : &defaults;
    add_options(&argv, verb, options);
    add(&argv, true, "--", sandbox->name);
    if (strcmp(verb, "diff") == 0) {
        add(&argv, true, options->from ? options->from : "base", options->to ? options->to : "now");
        add(&argv, true, "--", NULL);
    }
    for (const char *const *path = options->paths; path && *path; path++)
        vec_push(&argv, *path);
    vec_push(&argv, NULL);
    return verb_run(sandbox->store, argv.at, output);
}

/* A conflict fails with a report. So does a path that could not be written, but callers do not
 * expect one then. */
static int report(const deltabox *sandbox, const char *verb, const struct deltabox_review *options,
                  char **json)
{
    buffer output = {0};
    int result = run_verb(sandbox, verb, options, &output);
    json_auto_t *parsed = result < 0 && output.count ? json_loads(output.at, 0, NULL) : NULL;
    bool has_conflicts = json_array_size(json_object_get(parsed, "conflicts"));
    if (!output.count || (result < 0 && !has_conflicts))
        return vec_free(&output), result < 0 ? result : fail(-EIO, "%s gave no report", verb);
    *json = output.at;
    return has_conflicts ? -EEXIST : 0;
}

int deltabox_status(deltabox *sandbox, const struct deltabox_review *options, char **json)
{
    return report(sandbox, "status", options, json);
}

int deltabox_diff_with(deltabox *sandbox, const struct deltabox_review *options,
                       struct deltabox_output *patch)
{
    buffer output = {0};
    int result = run_verb(sandbox, "diff", options, &output);
    if (result < 0)
        return vec_free(&output), result;
    *patch = (struct deltabox_output){output.at, output.count, false};
    return 0;
}

int deltabox_commit_with(deltabox *sandbox, const struct deltabox_review *options, char **json)
{
    return report(sandbox, "commit", options, json);
}

int deltabox_sync(deltabox *sandbox, const struct deltabox_review *options, char **json)
{
    return report(sandbox, "sync", options, json);
}

int deltabox_diff(deltabox *sandbox, const char *from, const char *to,
                  struct deltabox_output *patch)
{
    return deltabox_diff_with(sandbox, &(struct deltabox_review){.from = from, .to = to}, patch);
}

int deltabox_commit(deltabox *sandbox, const char *const *paths, bool dry_run, char **json)
{
    return deltabox_commit_with(
        sandbox, &(struct deltabox_review){.paths = paths, .dry_run = dry_run}, json);
}
