/* Lists, for people. */
#include "cli/reports.h"

#include <time.h>

#include "base/fields.h"
#include "base/io.h"
#include "base/text.h"
#include "cli/policy.h"
#include "cli/terminal.h"

enum { TIME_TEXT_SIZE = 32, BRIEF_MESSAGE = 140 };

static long long number_of(const json_t *object, const char *key)
{
    return json_integer_value(json_object_get(object, key));
}

#define BYTES_OF(object, key) SIZE_TEXT((uint64_t)number_of(object, key))

/* Prints the text that a report gave, if its result is 0. */
static int show(const struct invocation *call, int result, char *const *text,
                void (*draw)(const json_t *list))
{
    TRY(result);
    json_auto_t *list = call->json ? NULL : json_loads(*text, 0, NULL);
    if (call->json)
        puts(*text);
    else
        draw(list);
    return 0;
}

/* "45s" or "12h", in a string that lives until the end of the enclosing block. */
#define SPAN_TEXT(seconds) span_text((char[TIME_TEXT_SIZE]){0}, seconds)

static const char *span_text(char to[TIME_TEXT_SIZE], double seconds)
{
    static const double units[] = {1, 60, 3600, 86400};
    size_t unit = 0;
    while (unit + 1 < COUNT(units) && seconds >= 2 * units[unit + 1])
        unit++;
    return format_into(to, TIME_TEXT_SIZE, "%.0f%c", seconds > 0 ? seconds / units[unit] : 0,
                       "smhd"[unit]);
}

static void draw_sandbox(const json_t *row, int width)
{
    bool is_counted = json_object_get(row, "size");
    bool is_measured = json_is_number(json_object_get(row, "memory"));
    double expires = field_number(row, "expires");
    double left = expires - field_number(row, "created") - field_number(row, "age");
    printf("%-*s  %s  %11s  %7s  %7s  %4s  %5s  %4s  %7s  %s\n", width, field_text(row, "name"),
           field_text(row, "state"),
           is_counted ? SHORT_TEXT("%lld", number_of(row, "checkpoints")) : "?",
           is_counted ? BYTES_OF(row, "size") : "?", BYTES_OF(row, "disk"),
           SPAN_TEXT(field_number(row, "age")),
           expires > 0               ? SPAN_TEXT(left)
           : number_of(row, "owner") ? "owner"
                                     : "-",
           is_measured ? SPAN_TEXT(field_number(row, "cpu_time")) : "-",
           is_measured ? BYTES_OF(row, "memory") : "-", field_text(row, "workspace"));
}

static void draw_sandboxes(const json_t *list)
{
    size_t i, width = strlen("NAME");
    const json_t *row;
    json_array_foreach(list, i, row)
        width = strlen(field_text(row, "name")) > width ? strlen(field_text(row, "name")) : width;
    printf("%-*s  STATE    CHECKPOINTS     SIZE     DISK   AGE   ENDS   CPU   MEMORY  WORKSPACE\n",
           (int)width, "NAME");
    json_array_foreach(list, i, row)
        draw_sandbox(row, (int)width);
}

/* On the standard error, so that each line of the output is a sandbox. */
static int print_usage(void)
{
    auto_free char *text = NULL;
    TRY(deltabox_usage(&text));
    json_auto_t *usage = json_loads(text, 0, NULL);
    fflush(stdout);
    fprintf(stderr,
            "The store takes %s: sandboxes %s, kept copies of workspaces %s, images %s, "
            "templates %s, undo records %s, other %s\n",
            BYTES_OF(usage, "total"), BYTES_OF(usage, "sandboxes"), BYTES_OF(usage, "bases"),
            BYTES_OF(usage, "images"), BYTES_OF(usage, "templates"), BYTES_OF(usage, "undo"),
            BYTES_OF(usage, "other"));
    return 0;
}

int run_ls(const struct invocation *call)
{
    auto_free char *text = NULL;
    TRY(show(call, list_by_labels(call, &text), &text, draw_sandboxes));
    return call->json ? 0 : print_usage();
}

void draw_processes(const json_t *list)
{
    size_t i;
    const json_t *row;
    puts("    PID  PARENT  STATE  COMMAND");
    json_array_foreach(list, i, row)
        printf("%7lld %7lld  %-5s  %s\n", number_of(row, "pid"), number_of(row, "parent"),
               field_text(row, "state"), field_text(row, "command"));
}

static void draw_refusals(const json_t *list)
{
    size_t i;
    const json_t *row;
    json_array_foreach(list, i, row)
        printf("%6lld  %-8s %s  (%s)\n", number_of(row, "count"), field_text(row, "kind"),
               field_text(row, "what"),
               field_text(row, *field_text(row, "command") ? "command" : "flag"));
}

int run_refusals(const struct invocation *call)
{
    auto_free char *text = NULL;
    TRY(show(call, deltabox_refusals(call->sandbox, &text), &text, draw_refusals));
    return option_value(call, "check") && strcmp(text, "[]") != 0;
}

void draw_hidden(const json_t *list)
{
    size_t i;
    const json_t *row;
    json_array_foreach(list, i, row)
        printf("%s%s\n", strcmp(field_text(row, "kind"), "variable") == 0 ? "$" : "",
               field_text(row, "name"));
}

static void draw_images(const json_t *list)
{
    size_t i;
    const json_t *row;
    puts("FINGERPRINT       LAYERS  IMAGE");
    json_array_foreach(list, i, row)
        printf("%s  %6zu  %s\n", field_text(row, "fingerprint"),
               json_array_size(json_object_get(row, "layers")), field_text(row, "name"));
}

int run_images(const struct invocation *call)
{
    auto_free char *text = NULL;
    return show(call, deltabox_image_list(&text), &text, draw_images);
}

static char *time_of(const json_t *checkpoint, const char *format, char text[TIME_TEXT_SIZE])
{
    time_t time = number_of(checkpoint, "time");
    strftime(text, TIME_TEXT_SIZE, format, localtime(&time));
    return text;
}

static void draw_templates(const json_t *list)
{
    size_t i;
    const json_t *row;
    char when[TIME_TEXT_SIZE];
    puts("SAVED                PROCESSES  TEMPLATE");
    json_array_foreach(list, i, row)
        printf("%s  %9lld  %s (of %s)\n", time_of(row, "%F %T", when), number_of(row, "processes"),
               field_text(row, "name"), field_text(row, "source"));
}

int run_templates(const struct invocation *call)
{
    auto_free char *text = NULL;
    return show(call, deltabox_template_list(&text), &text, draw_templates);
}

/* Ends a checkpoint's line, with up to `most` bytes of its message. */
static void print_label(FILE *to, const json_t *checkpoint, size_t most)
{
    const json_t *tags = json_object_get(checkpoint, "tags");
    for (size_t i = 0; i < json_array_size(tags); i++) {
        auto_free char *tag = printable(json_string_value(json_array_get(tags, i)));
        fprintf(to, " (tag: %s)", tag);
    }
    if (field_flag(checkpoint, "files_only"))
        fputs(" (files only)", to);
    else if (field_flag(checkpoint, "partial"))
        fputs(" (partial)", to);
    if (*field_text(checkpoint, "message"))
        fputc(' ', to);
    print_untrusted(to, field_text(checkpoint, "message"), most);
    fputc('\n', to);
}

void print_checkpoint_briefly(FILE *to, const json_t *checkpoint)
{
    char when[TIME_TEXT_SIZE];
    fprintf(to, "%s %s", field_text(checkpoint, "id"), time_of(checkpoint, "%T", when));
    print_label(to, checkpoint, BRIEF_MESSAGE);
}

static void draw_label(const json_t *checkpoint)
{
    char when[TIME_TEXT_SIZE];
    printf(use_colour() ? "\033[33m%s\033[0m %s" : "%s %s", field_text(checkpoint, "id"),
           time_of(checkpoint, "%F %T", when));
    printf(" %7s", SIZE_TEXT((uint64_t)number_of(checkpoint, "size")));
    if (field_flag(checkpoint, "current"))
        fputs(" (current)", stdout);
    print_label(stdout, checkpoint, SSIZE_MAX);
}

/* A lane is a line of descent that waits for the checkpoint whose id it holds. */
typedef VEC(const char *) lane_list;

static void draw_join(const lane_list *lanes, size_t into, size_t from)
{
    for (size_t i = 0; i + 1 < lanes->count; i++) {
        putchar(i < from ? '|' : ' ');
        putchar(i + 1 >= from ? '/' : i >= into ? '_' : ' ');
    }
    putchar('\n');
}

static void draw_checkpoint(lane_list *lanes, const json_t *checkpoint)
{
    const char *id = field_text(checkpoint, "id");
    size_t own = 0;
    while (own < lanes->count && strcmp(lanes->at[own], id) != 0)
        own++;
    if (own == lanes->count)
        vec_push(lanes, id);
    for (size_t i = 0; i < lanes->count; i++)
        fputs(i == own ? "* " : "| ", stdout);
    draw_label(checkpoint);
    lanes->at[own] = field_text(checkpoint, "parent");
    /* Lanes join as soon as they wait for the same checkpoint, which keeps the graph narrow. */
    for (size_t i = 0; i < lanes->count; i++) {
        if (i == own || strcmp(lanes->at[i], lanes->at[own]) != 0)
            continue;
        size_t right = i > own ? i : own;
        draw_join(lanes, i + own - right, right);
        vec_remove(lanes, right);
        break;
    }
}

void draw_history(const json_t *list)
{
    auto_vec lane_list lanes = {0};
    for (size_t i = json_array_size(list); i-- > 0;)
        draw_checkpoint(&lanes, json_array_get(list, i));
}
