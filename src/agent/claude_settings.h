/* What the user's command and settings ask of Claude Code, and what of that would turn its hooks
 * off.
 *
 * Our hooks go in --settings, which outranks the user's and the project's files, also those that
 * are written later. Claude Code takes one --settings, and drops all of it if any value is invalid.
 * So ours holds only what is checked here, and the user's own goes into the copy of settings.json.
 * What outranks ours is refused. */
#pragma once

#include <jansson.h>

#include "base/scope.h"

struct claude_settings {
    json_t *user;          /* for the copy of settings.json */
    json_t *pinned;        /* for our --settings; its "env" outranks all other variables */
    string_list arguments; /* the user's command, without its --settings */
    string_list given_env; /* of the policy */
};

int claude_settings_read(struct claude_settings *settings, const char *home,
                         const string_list *command, const json_t *policy);
/* A variable as Claude Code would see it, leaving the project's settings aside. NULL if empty. */
const char *claude_variable(const struct claude_settings *settings, const char *name);
/* A missing or empty file is an empty object. */
int claude_read_json(const char *dir, const char *name, json_t **object);
