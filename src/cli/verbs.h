/* Each verb is declared once, and help and parsing come from that. */
#pragma once

#include <deltabox.h>
#include <jansson.h>

#include "base/scope.h"

enum { OPTIONS_MAX = 36, EXIT_USAGE = 2, EXIT_OURS = 125 };

struct verb_option {
    const char *name;
    char letter;
    const char *value; /* its placeholder; NULL for a flag */
    const char *help;
};

struct invocation {
    const struct verb *verb, *all;   /* this one, and the whole table */
    string_list operands;            /* ends with a NULL that is not counted */
    string_list paths;               /* after "--", for a verb that takes them */
    string_list values[OPTIONS_MAX]; /* for each option, every time that it was given */
    bool json, help;
    char *implied_name; /* the first operand, if the command line left it out */
    deltabox *sandbox;
};

struct verb {
    const char *name, *operands, *summary;
    size_t least, most; /* operands */
    bool opens_sandbox; /* that its first operand names */
    bool takes_command; /* from the last operand that it needs */
    bool takes_paths;   /* after its operands and "--" */
    const char *example;
    /* Returns the exit code, or a negative errno with a message. */
    int (*run)(const struct invocation *call);
    struct verb_option options[OPTIONS_MAX];
    /* For a verb of base/requests.h: shows its result to people. Without it that is JSON. */
    void (*draw)(const json_t *result);
};

/* It ends with an empty one. A row with no `run` only gives a verb of base/requests.h its place. */
extern const struct verb listed_verbs[];
/* The same with those filled in, and followed by all the others of base/requests.h. */
const struct verb *verbs_complete(const struct verb *listed);

/* `argv[0]` is the verb. */
int invocation_parse(struct invocation *call, int argc, char **argv);
/* For a verb that finds its operands wrong. Prints its usage, and returns the exit code. */
int refuse_usage(const struct invocation *call, const char *operands);
void invocation_free(struct invocation *call);
const string_list *option_values(const struct invocation *call, const char *name);
/* The last value given, or NULL. A flag's is "". */
const char *option_value(const struct invocation *call, const char *name);

/* The value of -n, or 1. */
int option_count(const struct invocation *call, long most, size_t *count);

void print_overview(FILE *to, const struct verb *verbs);
void print_verb_help(const struct verb *verb);

int run_create(const struct invocation *call);
int run_checkpoint(const struct invocation *call);
int run_rollback(const struct invocation *call);
int run_fork(const struct invocation *call);
int run_rm(const struct invocation *call);
int run_renew(const struct invocation *call);
int run_info(const struct invocation *call);
int run_daemon(const struct invocation *call);
int run_exec(const struct invocation *call);
int run_shell(const struct invocation *call);
int run_eval(const struct invocation *call);
int run_code(const struct invocation *call);
int run_repls(const struct invocation *call);
int run_run(const struct invocation *call);
int run_resume(const struct invocation *call);
int run_job(const struct invocation *call);
int run_try(const struct invocation *call);
int run_mcp(const struct invocation *call);
int run_serve(const struct invocation *call);
int run_hook(const struct invocation *call);
int run_completion(const struct invocation *call);
int run_manual(const struct invocation *call);
int run_status(const struct invocation *call);
int run_sync(const struct invocation *call);
int run_diff(const struct invocation *call);
int run_commit(const struct invocation *call);
int run_view(const struct invocation *call);
int run_cp(const struct invocation *call);
int run_export(const struct invocation *call);
int run_import(const struct invocation *call);
int run_image(const struct invocation *call);
int run_template(const struct invocation *call);
int run_templates(const struct invocation *call);
int run_doctor(const struct invocation *call);
int run_policy(const struct invocation *call);
int run_refusals(const struct invocation *call);
int run_images(const struct invocation *call);
int run_gc(const struct invocation *call);
int run_ls(const struct invocation *call);
void draw_history(const json_t *list);
void draw_processes(const json_t *list);
void draw_hidden(const json_t *list);
int create_and_print(const struct invocation *call, const char *name, int archive);
int print_result(const struct invocation *call, const char *key, const char *value);
/* Of a command. Returns its exit code. `cost` may be NULL. */
int print_outcome(const struct invocation *call, const struct deltabox_result *result,
                  const struct deltabox_cost *cost, double timeout);
/* Takes over the value. */
int print_json(json_t *value);
