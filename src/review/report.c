#include "review/report.h"

#include "base/io.h"
#include "base/text.h"
#include "review/line_counts.h"
#include "review/patch.h"

static json_t *text_json(const char *text)
{
    return text ? bytes_json(text, strlen(text)) : NULL;
}

bool outcome_is_shown(const struct file_plan *plan, const struct outcome *outcome)
{
    const struct outcome *next = outcome + 1;
    return !outcome->is_dir || outcome->fate > FATE_MARKED ||
           next == plan->outcomes.at + plan->outcomes.count ||
           !path_below(next->path, outcome->path);
}

/* Returns whether the row is to be made. */
static bool has_room(json_t *report, const char *key, size_t most)
{
    if (json_array_size(json_object_get(report, key)) < most)
        return true;
    if (!json_object_get(report, "more"))
        json_object_set_new(report, "more", json_object());
    json_t *more = json_object_get(report, "more");
    json_object_set_new(more, key,
                        json_integer(json_integer_value(json_object_get(more, key)) + 1));
    return false;
}

static void add_row(json_t *report, const char *key, json_t *row)
{
    json_array_append_new(json_object_get(report, key), row);
}

static json_t *step_json(const struct session *session, const struct repository *repository,
                         const struct ref_step *step)
{
    static const char *const fates[] = {"created",   "advanced", "moved",
                                        "set aside", "removed",  "kept"};
    json_t *subjects = json_array();
    vec_each(subject, &step->subjects)
        json_array_append_new(subjects, text_json(*subject));
    return json_pack("{so so ss so? ss? sI so}", "repository",
                     text_json(session_path(session, repository->path)), "ref",
                     text_json(step->name), "action", fates[step->fate], "to",
                     text_json(step->target), "reason", step->reason, "commits",
                     (json_int_t)step->commits, "subjects", subjects);
}

static void add_refs(json_t *report, const struct review *review, size_t most)
{
    vec_each(repository, &review->repositories) {
        if (repository->is_new && has_room(report, "refs", most))
            add_row(report, "refs",
                    step_json(&review->session, repository,
                              &(struct ref_step){"", "", .fate = REF_CREATED}));
        vec_each(step, &repository->steps)
            if (has_room(report, "refs", most))
                add_row(report, "refs", step_json(&review->session, repository, step));
        vec_each(checkout, &repository->checkouts) {
            auto_free char *name = format_string("%s/HEAD", checkout->name);
            struct ref_step step = {name + 1, checkout->after.name, .fate = REF_MOVED};
            if (*checkout->before.name && strcmp(checkout->before.name, step.target) != 0 &&
                has_room(report, "refs", most))
                add_row(report, "refs", step_json(&review->session, repository, &step));
        }
    }
}

static json_t *path_json(const struct outcome *outcome)
{
    auto_free char *path = format_string("%s%s", outcome->path, outcome->is_dir ? "/" : "");
    return text_json(path);
}

/* The counts are null for what is not text. */
static json_t *file_json(const struct outcome *outcome, const struct line_count *count)
{
    return json_pack("{ss# so so? so?}", "status", &outcome->status, 1, "path", path_json(outcome),
                     "added", count->is_known ? json_integer((json_int_t)count->added) : NULL,
                     "deleted", count->is_known ? json_integer((json_int_t)count->deleted) : NULL);
}

static json_t *reason_json(const struct outcome *outcome)
{
    return json_pack("{so so}", "path", text_json(outcome->path), "reason",
                     text_json(outcome->reason));
}

int status_json(const struct review *review, size_t most, json_t **json)
{
    static const char *const keys[FATES] = {"files",    "files",   "files",  "conflicts",
                                            "withheld", "ignored", "failed", "outside"};
    auto_free struct line_count *counts = allocate(review->session.changes.count, sizeof *counts);
    TRY(lines_count(&review->session, counts));
    json_t *report = *json =
        json_pack("{ss so s[] s[] s[] s[] s[] s[] s[]}", "name", review->session.name, "workspace",
                  text_json(review->session.workspace), "files", "refs", "conflicts", "withheld",
                  "ignored", "failed", "outside");
    vec_each(outcome, &review->files.outcomes) {
        const char *key = keys[outcome->fate];
        if (outcome_is_shown(&review->files, outcome) && has_room(report, key, most))
            add_row(report, key,
                    outcome->fate <= FATE_MARKED ? file_json(outcome, &counts[outcome->change])
                    : outcome->reason            ? reason_json(outcome)
                                                 : path_json(outcome));
    }
    add_refs(report, review, most);
    return 0;
}

json_t *commit_json(const struct review *review, size_t most)
{
    static const char *const keys[FATES] = {"written",  "merged",  "marked", "conflicts",
                                            "withheld", "ignored", "failed", NULL};
    bool is_stopped = review->files.counts[FATE_CONFLICT];
    json_t *report = json_pack("{s[] s[] s[] s[] s[] s[] s[] s[] ss*}", "written", "merged",
                               "marked", "conflicts", "withheld", "ignored", "failed", "refs",
                               "checkpoint", *review->checkpoint ? review->checkpoint : NULL);
    vec_each(outcome, &review->files.outcomes) {
        const char *key = keys[outcome->fate];
        if (key && !(is_stopped && outcome->fate <= FATE_MARKED) && has_room(report, key, most))
            add_row(report, key, text_json(outcome->path));
    }
    if (!is_stopped)
        add_refs(report, review, most);
    return report;
}

int changes_json(const struct session *session, json_t **list)
{
    *list = json_array();
    vec_each(change, &session->changes) {
        int status = change_status(change);
        TRY(status);
        if (status)
            json_array_append_new(*list,
                                  json_pack("{ss so}", "status", SHORT_TEXT("%c", status), "path",
                                            text_json(session_path(session, change->path))));
    }
    return 0;
}

static void add_amount(buffer *text, size_t count, const char *one, const char *many)
{
    if (count)
        buffer_print(text, "%s%zu %s", text->count ? ", " : "", count, count == 1 ? one : many);
}

char *describe_work(const struct review *review)
{
    size_t files = 0, refs = 0;
    buffer text = {0};
    vec_each(outcome, &review->files.outcomes)
        files += outcome->fate != FATE_IGNORED && outcome->fate != FATE_OUTSIDE &&
                 outcome_is_shown(&review->files, outcome);
    vec_each(repository, &review->repositories)
        vec_each(step, &repository->steps)
            refs += step->target != NULL;
    add_amount(&text, files, "changed file", "changed files");
    add_amount(&text, refs, "branch or tag", "branches or tags");
    add_amount(&text, review->files.counts[FATE_IGNORED], "ignored path", "ignored paths");
    return text.at;
}

static const struct outcome *first_of(const struct file_plan *plan, enum fate fate)
{
    vec_each(outcome, &plan->outcomes)
        if (outcome->fate == fate)
            return outcome;
    return NULL;
}

int review_verdict(const struct review *review, const char *again)
{
    const struct outcome *conflict = first_of(&review->files, FATE_CONFLICT),
                         *failure = first_of(&review->files, FATE_FAILED),
                         *first = conflict ? conflict : failure;
    if (!first)
        return 0;
    size_t others = review->files.counts[first->fate] - 1;
    const char *more = others ? SHORT_TEXT(", and %zu more", others) : "";
    if (!conflict)
        return fail(
            -EIO, "all else is done, but not %.200s (%s)%s. Repeat `%s` once that is mended%s",
            first->path, first->reason, more, again,
            review->is_done && !*review->checkpoint ? ", or add --undo to take it back" : "");
    return fail(
        -EEXIST,
        "nothing was written: %.200s was %s%s. Repeat `%s` with --conflicts markers to merge "
        "text by hand, with --conflicts host or sandbox to keep that side%s",
        first->path, first->reason, more, again,
        strstr(again, " --undo") ? "" : ", or with --exclude PATH to leave it for later");
}
