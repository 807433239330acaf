/* The requests that a keeper answers, each declared once.
 *
 *   REQUEST(verb, doing, needs)
 *   VERB(verb, doing, needs, summary, ...)
 *
 * The keeper calls serve_VERB for either. `doing` completes "cannot ... NAME" in its errors.
 *
 * A REQUEST needs more of a client than JSON, such as descriptors, or has a library function with a
 * shape of its own. A VERB needs no code but its handler: the keeper checks its parameters, and it
 * is a verb of the command and a call of deltabox_request and Sandbox.request. The rest of its row
 * sets fields of struct request_type. */
#pragma once

#include <jansson.h>
#include <stdbool.h>

/* What the keeper makes sure of first. */
enum request_needs {
    NEEDS_NOTHING,
    NEEDS_FILES,     /* a failure since the last reply is reported, once */
    NEEDS_PROCESSES, /* that, and init must be alive */
};

enum { PARAMETERS_MAX = 4 };

/* A text is an operand of the command, and a flag an option. */
struct request_parameter {
    const char *name, *help;
    enum { PARAMETER_TEXT, PARAMETER_OPTIONAL_TEXT, PARAMETER_FLAG } kind;
    char letter;
};

struct request_type {
    const char *verb, *doing;
    const char *summary; /* NULL for a REQUEST */
    enum request_needs needs;
    bool sends_environment;
    struct request_parameter parameters[PARAMETERS_MAX + 1];
};

// clang-format off
#define KEEPER_REQUESTS(REQUEST, VERB) \
    REQUEST(checkpoint, "checkpoint", NEEDS_FILES) \
    REQUEST(rollback, "roll back", NEEDS_FILES) \
    REQUEST(exec, "run a command in", NEEDS_PROCESSES) \
    REQUEST(release, "release a command of", NEEDS_NOTHING) \
    REQUEST(stream, "reach a process of", NEEDS_PROCESSES) \
    REQUEST(wait, "wait for a process of", NEEDS_PROCESSES) \
    REQUEST(kill, "kill a process of", NEEDS_PROCESSES) \
    REQUEST(signal, "signal a process of", NEEDS_PROCESSES) \
    REQUEST(attach, "attach to a command of", NEEDS_PROCESSES) \
    REQUEST(resize, "resize a terminal of", NEEDS_PROCESSES) \
    REQUEST(repl, "use a shell or a kernel of", NEEDS_PROCESSES) \
    REQUEST(fork, "fork", NEEDS_FILES) \
    REQUEST(save_template, "save a template of", NEEDS_FILES) \
    REQUEST(refusals, "list the refusals of", NEEDS_NOTHING) \
    REQUEST(policy, "set the policy of", NEEDS_NOTHING) \
    REQUEST(renew, "renew", NEEDS_NOTHING) \
    REQUEST(own, "own", NEEDS_NOTHING) \
    REQUEST(changes, "compare the files of", NEEDS_FILES) \
    REQUEST(committed, "record a commit of", NEEDS_FILES) \
    REQUEST(synced, "sync", NEEDS_PROCESSES) \
    REQUEST(view, "view", NEEDS_NOTHING) \
    REQUEST(entries, "examine files of", NEEDS_PROCESSES) \
    REQUEST(annotate, "set attributes of a file of", NEEDS_PROCESSES) \
    REQUEST(copy, "copy files of", NEEDS_PROCESSES) \
    REQUEST(gc, "collect the garbage of", NEEDS_FILES) \
    REQUEST(size, "measure", NEEDS_NOTHING) \
    REQUEST(news, "ask for the news of", NEEDS_NOTHING) \
    REQUEST(revive, "bring back the processes of", NEEDS_FILES) \
    REQUEST(find, "look in", NEEDS_NOTHING) \
    REQUEST(export, "export", NEEDS_FILES) \
    REQUEST(commit_image, "make an image of", NEEDS_FILES) \
    REQUEST(import, "import a delta on", NEEDS_FILES) \
    REQUEST(stop, "stop", NEEDS_NOTHING) \
    REQUEST(remove, "remove", NEEDS_NOTHING) \
    VERB(log, "list the checkpoints of", NEEDS_FILES, "Draw the tree of checkpoints") \
    VERB(tag, "tag", NEEDS_FILES, "Name a checkpoint (default: the current one)", \
         .parameters = {{.name = "tag"}, {"checkpoint", .kind = PARAMETER_OPTIONAL_TEXT}, \
                        {"delete", "remove the tag", PARAMETER_FLAG, 'd'}}) \
    VERB(ps, "list the processes of", NEEDS_PROCESSES, "List the processes inside") \
    VERB(hidden, "list what is hidden from", NEEDS_NOTHING, \
         "List the paths and variables that are hidden; --ro and --env show them", .sends_environment = true)
// clang-format on

/* In that order. It ends with an empty one. */
extern const struct request_type request_types[];

/* NULL if there is none such. */
const struct request_type *request_type_find(const char *verb);
/* Checks the fields of a VERB's request. */
int request_check(const struct request_type *type, const json_t *body);
