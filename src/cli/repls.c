/* eval, run-code and repls: the shells and kernels that keep their state. */
#include "base/fields.h"
#include "base/io.h"
#include "base/text.h"
#include "cli/console.h"
#include "cli/verbs.h"
#include "net/base64.h"

enum { INPUT_MAX = 16 << 20, TIMED_OUT = 124 };

static int read_input(buffer *text)
{
    char chunk[16384];
    ssize_t got = 0;
    while (text->count <= INPUT_MAX && (got = read(STDIN_FILENO, chunk, sizeof chunk)) > 0)
        buffer_add(text, chunk, (size_t)got);
    if (got < 0)
        return fail_errno("read the standard input");
    return strlen(text->at) == text->count ? 0 : fail(-EINVAL, "the text holds a NUL byte");
}

/* The words with spaces between them, as a shell's eval has it. "-" is the standard input. */
static int read_text(const struct invocation *call, buffer *text)
{
    buffer_add(text, "", 0);
    if (call->operands.count == 2 && strcmp(call->operands.at[1], "-") == 0)
        return read_input(text);
    for (size_t i = 1; i < call->operands.count; i++) {
        buffer_add(text, " ", i > 1);
        buffer_add(text, call->operands.at[i], strlen(call->operands.at[i]));
    }
    return 0;
}

static int prepare(const struct invocation *call, enum deltabox_repl_kind kind, buffer *text,
                   double *timeout)
{
    struct deltabox_repl_options options = {.program = option_value(call, "program")};
    if (option_value(call, "timeout"))
        TRY(parse_duration(option_value(call, "timeout"), timeout));
    TRY(read_text(call, text));
    return deltabox_repl_open(call->sandbox, kind, option_value(call, "in"), &options);
}

int run_eval(const struct invocation *call)
{
    auto_vec buffer text = {0};
    double timeout = 0;
    scoped(deltabox_result_free) struct deltabox_result result = {0};
    TRY(prepare(call, DELTABOX_SHELL, &text, &timeout));
    deltabox_eval *eval = NULL;
    struct deltabox_cost cost;
    TRY(deltabox_shell_start(call->sandbox, option_value(call, "in"), text.at, timeout,
                             &(struct deltabox_io){.output = call->json ? NULL : console_print},
                             &eval));
    int outcome;
    while ((outcome = deltabox_shell_finish(eval, &result)) == -EINTR)
        ;
    deltabox_eval_cost(eval, &cost);
    deltabox_eval_free(eval);
    return outcome < 0 ? outcome : print_outcome(call, &result, &cost, timeout);
}

static int print_line(int stream, const json_t *text)
{
    TRY(console_print(NULL, stream, json_string_value(text), json_string_length(text)));
    return console_print(NULL, stream, "\n", 1);
}

/* The first free name, since earlier cells may have put theirs there. */
static int save_image(const char *dir, const char *encoded)
{
    auto_vec buffer image = {0};
    if (!base64_decode(encoded, &image))
        return 0;
    for (int number = 1;; number++) {
        auto_free char *path = format_string("%s/%d.png", dir, number);
        auto_fd int fd = open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
        if (fd < 0 && errno == EEXIST)
            continue;
        if (fd < 0)
            return fail_errno("make %s", path);
        fprintf(stderr, "deltabox: wrote %s\n", path);
        return write_all(fd, image.at, image.count);
    }
}

static int print_event(void *context, const char *json)
{
    const char *images = context;
    json_auto_t *event = json_loads(json, JSON_ALLOW_NUL, NULL);
    const char *type = field_text(event, "type");
    const json_t *text = json_object_get(event, "text"), *bundle = json_object_get(event, "data");
    if (text)
        return console_print(NULL, strcmp(type, "stdout") == 0 ? 1 : 2, json_string_value(text),
                             json_string_length(text));
    if (strcmp(type, "error") == 0)
        return print_line(
            2, json_object_get(event, *field_text(event, "traceback") ? "traceback" : "name"));
    if (images && *field_text(bundle, "image/png"))
        TRY(save_image(images, field_text(bundle, "image/png")));
    return *field_text(bundle, "text/plain") ? print_line(1, json_object_get(bundle, "text/plain"))
                                             : 0;
}

int run_code(const struct invocation *call)
{
    auto_vec buffer text = {0};
    auto_free char *json = NULL;
    const char *images = option_value(call, "images");
    struct deltabox_cell cell = {.keep_seeds = option_value(call, "keep-seeds"),
                                 .event = call->json ? NULL : print_event,
                                 .context = (void *)images};
    if (images && call->json)
        return fail(-EINVAL, "--json has the images itself; leave out --images");
    auto_fd int dir = images ? make_dir(AT_FDCWD, images) : -1;
    if (images)
        TRY(dir);
    TRY(prepare(call, DELTABOX_KERNEL, &text, &cell.timeout));
    cell.code = text.at;
    TRY(deltabox_code_run(call->sandbox, option_value(call, "in"), &cell, &json));
    json_auto_t *summary = json_loads(json, JSON_ALLOW_NUL, NULL);
    if (call->json)
        print_json(json_incref(summary));
    else if (field_flag(summary, "timed_out"))
        fputs("deltabox: the cell timed out\n", stderr);
    return field_flag(summary, "timed_out") ? TIMED_OUT
                                            : json_is_object(json_object_get(summary, "error"));
}

/* `target` is KIND or KIND:NAME. */
static int act_on(const struct invocation *call, const char *target,
                  int (*act)(deltabox *, enum deltabox_repl_kind, const char *))
{
    auto_free char *kind = copy_string(target);
    char *name = kind;
    strsep(&name, ":");
    if (!is_among(kind, (const char *[]){"shell", "kernel", NULL}))
        return fail(-EINVAL, "\"%.80s\" is not shell, kernel, shell:NAME or kernel:NAME", target);
    return act(call->sandbox, *kind == 's' ? DELTABOX_SHELL : DELTABOX_KERNEL, name);
}

static void draw_repls(const json_t *list)
{
    printf("%-8s%-24s%-9s%s\n", "KIND", "NAME", "PID", "STATE");
    for (size_t i = 0; i < json_array_size(list); i++) {
        const json_t *row = json_array_get(list, i);
        printf("%-7s %-23s %-8.0f %s\n", field_text(row, "kind"), field_text(row, "name"),
               field_number(row, "pid"), field_flag(row, "ended") ? "ended" : "running");
    }
}

int run_repls(const struct invocation *call)
{
    static const struct {
        const char *option;
        int (*act)(deltabox *, enum deltabox_repl_kind, const char *);
    } actions[] = {{"interrupt", deltabox_repl_interrupt},
                   {"restart", deltabox_repl_restart},
                   {"rm", deltabox_repl_remove}};
    auto_free char *json = NULL;
    bool has_acted = false;
    for (size_t i = 0; i < COUNT(actions); i++)
        vec_each(target, option_values(call, actions[i].option)) {
            TRY(act_on(call, *target, actions[i].act));
            has_acted = true;
        }
    TRY(deltabox_repl_list(call->sandbox, &json));
    json_auto_t *list = json_loads(json, 0, NULL);
    if (call->json)
        return print_json(json_incref(list));
    if (!has_acted)
        draw_repls(list);
    return 0;
}
