#include "cli/summary.h"

#include "base/fields.h"
#include "base/io.h"
#include "base/text.h"

enum { SUBJECTS_SHOWN = 3, PATH_WIDTH_MAX = 60, TEXT_SHOWN = 200, LINE = 100 };

static const char *plural(size_t count)
{
    return count == 1 ? "" : "s";
}

/* Returns how many columns that took, roughly. */
static int print_text(FILE *to, const char *text)
{
    auto_free char *clean = printable(text);
    size_t length = strlen(clean), kept = length > TEXT_SHOWN ? TEXT_SHOWN : length;
    while ((clean[kept] & 0xc0) == 0x80)
        kept--;
    return fprintf(to, "%.*s%s", (int)kept, clean, kept < length ? "..." : "");
}

static size_t more_of(const json_t *report, const char *key)
{
    return (size_t)field_number(json_object_get(report, "more"), key);
}

static size_t count_of(const json_t *report, const char *key)
{
    return json_array_size(json_object_get(report, key)) + more_of(report, key);
}

static void print_rows(FILE *to, const json_t *report, const char *key,
                       void (*print)(FILE *to, const json_t *row, int width))
{
    const json_t *rows = json_object_get(report, key);
    size_t width = 0;
    for (size_t i = 0; i < json_array_size(rows); i++) {
        size_t length = strlen(field_text(json_array_get(rows, i), "path"));
        width = length > width && length <= PATH_WIDTH_MAX ? length : width;
    }
    for (size_t i = 0; i < json_array_size(rows); i++)
        print(to, json_array_get(rows, i), (int)width);
    if (more_of(report, key))
        fprintf(to, "  and %zu more\n", more_of(report, key));
}

static void print_path(FILE *to, const json_t *row, int width)
{
    int taken = print_text(to, field_text(row, "path"));
    fprintf(to, "%*s  ", taken < width ? width - taken : 0, "");
}

static void print_file(FILE *to, const json_t *row, int width)
{
    fprintf(to, "  %s  ", field_text(row, "status"));
    if (json_is_integer(json_object_get(row, "added"))) {
        print_path(to, row, width);
        fprintf(to, "+%.0f -%.0f", field_number(row, "added"), field_number(row, "deleted"));
    } else {
        print_text(to, field_text(row, "path"));
    }
    fputc('\n', to);
}

static void print_reason(FILE *to, const json_t *row, int width)
{
    fputs("  ", to);
    print_path(to, row, width);
    print_text(to, field_text(row, "reason"));
    fputc('\n', to);
}

static void print_name(FILE *to, const json_t *row, int width)
{
    (void)width;
    fputs("  ", to);
    print_text(to, json_string_value(row));
    fputc('\n', to);
}

static void print_ref_name(FILE *to, const char *name)
{
    static const char *const kinds[][2] = {{"refs/heads/", ""},
                                           {"refs/tags/", "tag "},
                                           {"refs/remotes/", ""},
                                           {"refs/", ""},
                                           {"", ""}};
    size_t i = 0;
    while (strncmp(name, kinds[i][0], strlen(kinds[i][0])) != 0)
        i++;
    fputs(kinds[i][1], to);
    print_text(to, *name ? name + strlen(kinds[i][0]) : "the whole repository");
}

static void print_ref_fate(FILE *to, const json_t *row)
{
    const char *action = field_text(row, "action"), *target = field_text(row, "to");
    if (strcmp(action, "kept") == 0)
        fputs(": stays as it is", to);
    else if (strcmp(target, field_text(row, "ref")) == 0)
        fprintf(to, ": %s", strcmp(action, "created") == 0 ? "new" : action);
    else
        fputs(strcmp(action, "moved") == 0 ? ": to " : ": lands as ", to),
            print_ref_name(to, target);
    size_t commits = (size_t)field_number(row, "commits");
    if (commits)
        fprintf(to, ", %zu commit%s", commits, plural(commits));
    if (*field_text(row, "reason"))
        fprintf(to, " (%s)", field_text(row, "reason"));
}

static void print_ref(FILE *to, const json_t *row, int width)
{
    const char *repository = field_text(row, "repository");
    const json_t *subjects = json_object_get(row, "subjects");
    (void)width;
    fputs("  ", to);
    if (strcmp(repository, ".git") != 0 && *repository != '/')
        print_text(to, repository), fputc(' ', to);
    print_ref_name(to, field_text(row, "ref"));
    print_ref_fate(to, row);
    for (size_t i = 0; i < json_array_size(subjects) && i < SUBJECTS_SHOWN; i++)
        fputs("\n      ", to), print_text(to, json_string_value(json_array_get(subjects, i)));
    fputc('\n', to);
}

static void print_section(FILE *to, const json_t *report, const char *key, const char *title,
                          void (*print)(FILE *to, const json_t *row, int width))
{
    if (!count_of(report, key))
        return;
    fprintf(to, "%s:\n", title);
    print_rows(to, report, key, print);
}

static void print_outside(FILE *to, const json_t *status)
{
    const json_t *rows = json_object_get(status, "outside");
    const char *home = getenv("HOME");
    size_t shown = 0, count = count_of(status, "outside");
    if (!count)
        return;
    fputs("Changed outside the workspace, which stays behind:\n ", to);
    for (int taken = 0; shown < json_array_size(rows) && taken < LINE; shown++) {
        const char *path = json_string_value(json_array_get(rows, shown));
        const char *rest = home && home[1] ? path_below(path, home) : NULL;
        fputs(rest ? " ~" : " ", to);
        taken += 2 + print_text(to, rest ? rest : path);
    }
    fputs(shown < count ? SHORT_TEXT(" and %zu more\n", count - shown) : "\n", to);
}

void print_status(FILE *to, const json_t *status)
{
    size_t files = count_of(status, "files") + count_of(status, "conflicts");
    fprintf(to, "%zu file%s changed\n", files, plural(files));
    print_rows(to, status, "files", print_file);
    print_section(to, status, "conflicts",
                  "In conflict; commit with --conflicts markers|host|sandbox or --exclude PATH",
                  print_reason);
    print_section(to, status, "refs", "Git", print_ref);
    print_section(to, status, "withheld",
                  "Withheld, since they could run on the host; commit one by its path",
                  print_reason);
    print_section(to, status, "failed", "Cannot come home", print_reason);
    print_section(to, status, "ignored", "Ignored, and left behind unless named or with --ignored",
                  print_name);
    print_outside(to, status);
}

static void print_outcomes(FILE *to, const struct file_plan *plan, enum fate first, enum fate last,
                           bool whole)
{
    static const char *const labels[] = {NULL,       "merged",  "marked", "conflict",
                                         "withheld", "ignored", "failed"};
    size_t count = 0, most = whole ? SIZE_MAX : first == FATE_WRITTEN ? ROWS_SHOWN / 2 : ROWS_SHOWN;
    vec_each(outcome, &plan->outcomes) {
        if (outcome->fate < first || outcome->fate > last || !outcome_is_shown(plan, outcome) ||
            count++ >= most)
            continue;
        auto_free char *quoted = git_quoted(outcome->path);
        fprintf(to, "%s\t%s%s",
                outcome->fate            ? labels[outcome->fate]
                : outcome->status == 'A' ? "added"
                : outcome->status == 'D' ? "deleted"
                                         : "changed",
                quoted, outcome->reason ? "\t" : "");
        print_text(to, outcome->reason ? outcome->reason : "");
        fputc('\n', to);
    }
    if (count > most)
        fprintf(to, "and %zu more\n", count - most);
}

void print_written(const struct review *review, const char *verb, bool whole)
{
    const struct file_plan *plan = &review->files;
    size_t added = 0, deleted = 0, all = 0;
    vec_each(outcome, &plan->outcomes) {
        bool counts = outcome->fate <= FATE_MARKED && outcome_is_shown(plan, outcome);
        all += counts;
        added += counts && outcome->status == 'A';
        deleted += counts && outcome->status == 'D';
    }
    if (all)
        printf("%s: %zu added, %zu changed, %zu deleted\n", verb, added, all - added - deleted,
               deleted);
    print_outcomes(stdout, plan, FATE_WRITTEN, FATE_MERGED, whole);
    print_outcomes(stdout, plan, FATE_MARKED, FATE_MARKED, true);
    if (plan->counts[FATE_MARKED])
        puts("Edit the conflict markers out of the marked files.");
    json_auto_t *report = commit_json(review, whole ? SIZE_MAX : ROWS_SHOWN);
    print_section(stdout, report, "refs", "Git", print_ref);
}

void print_left(const struct review *review, bool whole)
{
    const struct file_plan *plan = &review->files;
    print_outcomes(stdout, plan, FATE_CONFLICT, FATE_CONFLICT, true);
    fflush(stdout);
    if (plan->counts[FATE_WITHHELD])
        fputs("deltabox: these are withheld; to commit one, give its path:\n", stderr);
    print_outcomes(stderr, plan, FATE_WITHHELD, FATE_WITHHELD, whole);
    if (plan->counts[FATE_IGNORED])
        fputs("deltabox: these are ignored; to take them too, name them or add --ignored:\n",
              stderr);
    print_outcomes(stderr, plan, FATE_IGNORED, FATE_IGNORED, whole);
    print_outcomes(stderr, plan, FATE_FAILED, FATE_FAILED, whole);
}
