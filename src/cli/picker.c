#include "cli/picker.h"

#include <ctype.h>

#include "base/fields.h"
#include "base/io.h"
#include "cli/reports.h"
#include "cli/steps.h"
#include "cli/terminal.h"
#include "review/report.h"

/* Each step that is shown costs a comparison, and takes two lines of a screen that may have 24. */
enum { STEPS_A_PAGE = 9, FILES_NAMED = 4, PATH_BYTES = 60 };

static void print_changes(const json_t *changes)
{
    size_t count = json_array_size(changes);
    for (size_t i = 0; i < count && i < FILES_NAMED; i++) {
        const json_t *change = json_array_get(changes, i);
        fprintf(stderr, "%s%s ", i ? ", " : "", field_text(change, "status"));
        print_untrusted(stderr, field_text(change, "path"), PATH_BYTES);
    }
    if (count > FILES_NAMED)
        fprintf(stderr, " and %zu more", count - FILES_NAMED);
    fputs(count ? "\n" : "no files changed\n", stderr);
}

/* A sandbox that cannot be compared, as on a full disk, is one that most needs a rollback. */
static void print_step(deltabox *sandbox, const struct step *step, size_t number)
{
    scoped(session_close) struct session session;
    json_auto_t *changes = NULL;
    struct question question = {.purpose = FOR_DIFF, .from = step->from, .to = step->to};
    fprintf(stderr, "%3zu  ", number);
    print_checkpoint_briefly(stderr, step->checkpoint);
    fputs("       ", stderr);
    if (session_compare(&session, sandbox, &question) < 0 || changes_json(&session, &changes) < 0)
        fprintf(stderr, "its changes are not known: %s\n", deltabox_error());
    else
        print_changes(changes);
}

/* Returns how many are shown then. */
static size_t print_page(deltabox *sandbox, const struct steps *steps, size_t shown)
{
    for (size_t end = shown + STEPS_A_PAGE; shown < end && shown < steps->taken.count; shown++)
        print_step(sandbox, &steps->taken.at[shown], shown + 1);
    return shown;
}

/* The answer without the space around it, or NULL at the end of the input. */
static const char *ask(size_t older, char **line, size_t *room)
{
    fprintf(stderr, "Go back to before which step? [Enter: 1, %sq: cancel] ",
            older ? SHORT_TEXT("m: more of %zu older, ", older) : "");
    ssize_t length = getline(line, room, stdin);
    if (length <= 0 || (*line)[length - 1] != '\n')
        return fputc('\n', stderr), NULL;
    while (length && isspace((unsigned char)(*line)[length - 1]))
        (*line)[--length] = 0;
    return *line + strspn(*line, " \t");
}

/* 0 for an answer that is no number. */
static size_t number_in(const char *answer)
{
    return !*answer ? 1 : answer[strspn(answer, "0123456789")] ? 0 : strtoul(answer, NULL, 10);
}

int pick_checkpoint(deltabox *sandbox, char id[DELTABOX_ID_SIZE])
{
    scoped(steps_free) struct steps steps = {0};
    auto_free char *line = NULL;
    size_t room = 0;
    *id = 0;
    TRY(steps_load(sandbox, &steps));
    if (!steps.taken.count)
        return 0;
    fprintf(stderr, "The steps of \"%s\", newest first:\n", deltabox_name(sandbox));
    for (size_t shown = print_page(sandbox, &steps, 0);;) {
        const char *answer = ask(steps.taken.count - shown, &line, &room);
        if (!answer || strcasecmp(answer, "q") == 0)
            return fail(-ECANCELED, "nothing was rolled back");
        size_t number = number_in(answer);
        if (number >= 1 && number <= shown)
            return format_into(id, DELTABOX_ID_SIZE, "%s", steps.taken.at[number - 1].from), 0;
        if (strcasecmp(answer, "m") == 0 && shown < steps.taken.count)
            shown = print_page(sandbox, &steps, shown);
        else
            fprintf(stderr, "Give a number from 1 to %zu.\n", shown);
    }
}
