/* The manual page and the shells' completions, from the table of verbs. */
#include "base/io.h"
#include "cli/verbs.h"

#define each_verb(verb) for (const struct verb *verb = call->all; verb->name; verb++)
#define each_option(option, verb)                                                                  \
    for (const struct verb_option *option = (verb)->options; option->name; option++)
#define NAMES "deltabox ls 2>/dev/null | tail -n +2 | cut -d\" \" -f1"

static void print_bash(const struct invocation *call)
{
    fputs("_deltabox() {\n    local words=\n    case $COMP_CWORD:${COMP_WORDS[1]} in\n    1:*) "
          "words='",
          stdout);
    each_verb(verb) printf("%s ", verb->name);
    puts("' ;;");
    each_verb(verb)
    {
        printf("    *:%s) words='--json --help", verb->name);
        each_option(option, verb) printf(" --%s", option->name);
        puts(strncmp(verb->operands, "NAME", 4) == 0
                 ? "'\n        [ $COMP_CWORD != 2 ] || words+=\" $(" NAMES ")\" ;;"
                 : "' ;;");
    }
    puts("    esac\n    local typed=${COMP_WORDS[COMP_CWORD]}\n"
         "    COMPREPLY=($(compgen -W \"$words\" -X \"$([[ $typed == -* ]] || echo '-*')\" -- "
         "\"$typed\"))\n}\n"
         "complete -o default -F _deltabox deltabox");
}

static void print_escaped(const char *text, const char *special)
{
    for (; *text; text++)
        printf(strchr(special, *text) ? "\\%c" : "%c", *text);
}

static void print_fish(const struct invocation *call)
{
    each_verb(verb)
    {
        const char *when =
            SHORT_TEXT("complete -c deltabox -n '__fish_seen_subcommand_from %s'", verb->name);
        printf("complete -c deltabox -n __fish_use_subcommand -f -a %s -d '", verb->name);
        print_escaped(verb->summary, "'\\");
        puts("'");
        if (strncmp(verb->operands, "NAME", 4) == 0)
            printf("%s -a '(" NAMES ")'\n", when);
        each_option(option, verb)
        {
            printf("%s -l %s%s -d '", when, option->name, option->value ? " -r" : "");
            print_escaped(option->help, "'\\");
            puts("'");
        }
    }
}

int run_completion(const struct invocation *call)
{
    const char *shell = call->operands.at[0];
    if (strcmp(shell, "fish") == 0)
        return print_fish(call), 0;
    if (strcmp(shell, "zsh") == 0)
        puts("autoload -U +X bashcompinit && bashcompinit");
    else if (strcmp(shell, "bash") != 0)
        return refuse_usage(call, "bash|zsh|fish");
    return print_bash(call), 0;
}

static void print_roff(const char *before, const char *text, const char *after)
{
    fputs(before, stdout);
    print_escaped(text, "-\\");
    fputs(after, stdout);
}

int run_manual(const struct invocation *call)
{
    puts(".TH DELTABOX 1 \"\" \"deltabox " DELTABOX_VERSION "\"\n.SH NAME\n"
         "deltabox \\- checkpoint, roll back and fork the files and processes of a sandbox\n"
         ".SH SYNOPSIS\n.B deltabox\n.I VERB\n[OPTIONS]\n.SH DESCRIPTION\n"
         "Every verb takes \\-\\-json and \\-\\-help. Results go to standard output, and all else "
         "to standard error. Where one sandbox belongs to the current directory, a NAME that comes "
         "first may be left out, but for rm.\n.SH VERBS");
    each_verb(verb)
    {
        printf(".SS %s ", verb->name);
        print_roff("", verb->operands, "\n");
        print_roff("", verb->summary, ".\n");
        each_option(option, verb)
        {
            print_roff(".TP\n.B \\-\\-", option->name, " ");
            print_roff("", option->value ? option->value : "", "\n");
            print_roff("\\&", option->help, "\n");
        }
        if (verb->example)
            print_roff(".PP\n.EX\ndeltabox ", verb->example, "\n.EE\n");
    }
    puts(".SH ENVIRONMENT\n.TP\n.B DELTABOX_HOME\nThe store; by default $XDG_STATE_HOME/deltabox.\n"
         ".SH EXIT STATUS\n1 for a failure and 2 for wrong usage. exec and run give their "
         "command's code, "
         "124 for a timeout, and 125 for a failure of deltabox.");
    return 0;
}
