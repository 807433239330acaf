/* Which parts of a user's home a sandbox is shown.
 *
 * A list of secrets is always short, so this is a list of what tools need. An entry of home whose
 * name starts with a dot is closed: of all that is in it, only what is listed shows. */
#pragma once

#include <jansson.h>

#include "base/scope.h"

/* Relative to home; it ends with NULL. */
extern const char *const needed_in_home[];

/* All paths are absolute and real. */
struct home_rules {
    char *home;
    string_list shown;  /* beside what is always needed */
    string_list closed; /* directories that stand for a dot-entry, as $XDG_CONFIG_HOME does */
};

void home_rules_free(struct home_rules *rules);
/* A policy holds them under this key. */
#define HOME_RULES_KEY "home"
json_t *home_rules_json(const struct home_rules *rules);
void home_rules_read(struct home_rules *rules, const json_t *json);

enum visibility { PATH_HIDDEN, PATH_PARTLY_SHOWN, PATH_SHOWN };
enum visibility home_visibility(const struct home_rules *rules, const char *path);
/* Appends the topmost hidden paths that exist below a directory. */
void home_list_hidden(const struct home_rules *rules, const char *dir, string_list *hidden);
