#include <getopt.h>

#include "base/io.h"
#include "cli/naming.h"
#include "cli/verbs.h"

enum { FIRST_LONG = 256, JSON_OPTION = FIRST_LONG + OPTIONS_MAX, OPERAND = 1 };

static size_t options_of(const struct verb *verb)
{
    size_t count = 0;
    while (count < OPTIONS_MAX && verb->options[count].name)
        count++;
    return count;
}

static void describe_options(const struct verb *verb, struct option *longs, char *letters)
{
    letters = stpcpy(letters, "-:h");
    for (size_t i = 0; i < options_of(verb); i++) {
        const struct verb_option *option = &verb->options[i];
        *longs++ = (struct option){option->name, option->value != NULL, NULL, FIRST_LONG + (int)i};
        if (option->letter)
            letters = stpcpy(letters, SHORT_TEXT("%c%s", option->letter, option->value ? ":" : ""));
    }
    *longs++ = (struct option){"json", 0, NULL, JSON_OPTION};
    *longs = (struct option){"help", 0, NULL, 'h'};
}

static int take_option(struct invocation *call, int code, const char *word)
{
    const struct verb *verb = call->verb;
    for (size_t i = 0; i < options_of(verb); i++)
        if (code == FIRST_LONG + (int)i || code == verb->options[i].letter)
            return vec_push(&call->values[i], optarg ? optarg : ""), 0;
    call->json |= code == JSON_OPTION;
    call->help |= code == 'h';
    if (code == ':')
        return fail(-EINVAL, "%s needs a value", word);
    return code == '?' ? fail(-EINVAL, "%s has no option %s", verb->name, word) : 0;
}

/* A "--" before any operand only ends the options, and a second may follow. */
static void take_rest(struct invocation *call, char **rest)
{
    bool in_paths = call->verb->takes_paths && (call->operands.count || !call->verb->least);
    for (; *rest; rest++) {
        if (call->verb->takes_paths && !in_paths && strcmp(*rest, "--") == 0)
            in_paths = true;
        else if (in_paths)
            vec_push(&call->paths, *rest);
        else
            vec_push(&call->operands, *rest);
    }
}

int invocation_parse(struct invocation *call, int argc, char **argv)
{
    const struct verb *verb = call->verb;
    struct option longs[OPTIONS_MAX + 3] = {0};
    char letters[2 * OPTIONS_MAX + 4];
    describe_options(verb, longs, letters);
    while (!verb->takes_command || call->operands.count < verb->least) {
        const char *word = argv[optind];
        int code = getopt_long(argc, argv, letters, longs, NULL);
        if (code == -1)
            break;
        if (code == OPERAND)
            vec_push(&call->operands, optarg);
        else
            TRY(take_option(call, code, word));
    }
    char **rest = argv + optind;
    bool is_all_rest = !call->operands.count;
    take_rest(call, rest);
    if (!call->help)
        TRY(imply_name(call, is_all_rest && *rest ? rest : NULL));
    size_t count = vec_push(&call->operands, NULL);
    call->operands.count = count;
    if (!call->help && (count < verb->least || count > verb->most))
        return fail(-EINVAL, "usage: deltabox %s %s", verb->name, verb->operands);
    return 0;
}

int refuse_usage(const struct invocation *call, const char *operands)
{
    fprintf(stderr, "deltabox: usage: deltabox %s %s\n", call->verb->name, operands);
    return EXIT_USAGE;
}

void invocation_free(struct invocation *call)
{
    vec_free(&call->operands);
    vec_free(&call->paths);
    for (size_t i = 0; i < OPTIONS_MAX; i++)
        vec_free(&call->values[i]);
    free(call->implied_name);
    deltabox_close(call->sandbox);
}

const string_list *option_values(const struct invocation *call, const char *name)
{
    static const string_list none;
    for (size_t i = 0; i < options_of(call->verb); i++)
        if (strcmp(call->verb->options[i].name, name) == 0)
            return &call->values[i];
    return &none;
}

const char *option_value(const struct invocation *call, const char *name)
{
    const string_list *values = option_values(call, name);
    return values->count ? *vec_last(values) : NULL;
}

int option_count(const struct invocation *call, long most, size_t *count)
{
    const char *given = option_value(call, "count");
    char *end = "";
    long number = given ? strtol(given, &end, 10) : 1;
    *count = (size_t)number;
    return *end || number < 1 || number > most
               ? fail(-EINVAL, "-n takes a number from 1 to %ld", most)
               : 0;
}

void print_overview(FILE *to, const struct verb *verbs)
{
    fputs("deltabox checkpoints, rolls back and forks the files and processes of a sandbox.\n\n"
          "usage: deltabox VERB [OPTIONS]\n\n",
          to);
    for (const struct verb *verb = verbs; verb->name; verb++)
        fprintf(to, "  %-12s%s\n", verb->name, verb->summary);
    fputs("\n`deltabox VERB --help` says more. State lives in $DELTABOX_HOME.\n", to);
}

static void print_option(const struct verb_option *option)
{
    printf("  %s%-25s%s\n", option->letter ? SHORT_TEXT("-%c, ", option->letter) : "    ",
           SHORT_TEXT("--%s %s", option->name, option->value ? option->value : ""), option->help);
}

void print_verb_help(const struct verb *verb)
{
    printf("usage: deltabox %s [OPTIONS] %s\n\n%s.\n\n", verb->name, verb->operands, verb->summary);
    for (size_t i = 0; i < options_of(verb); i++)
        print_option(&verb->options[i]);
    print_option(&(struct verb_option){"json", 0, NULL, "print the result as JSON"});
    if (verb_implies_name(verb))
        puts("\nNAME may be left out where one sandbox belongs to the current directory.");
    if (verb->example)
        printf("\nFor example: deltabox %s\n", verb->example);
}
