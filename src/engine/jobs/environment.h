/* Who a command runs as, where, and with which variables. */
#pragma once

#include "engine/policy/confinement.h"

struct command_request {
    const char *user, *directory; /* "" for the sandbox's */
    string_list arguments;
    string_list settings;  /* that the caller named */
    string_list inherited; /* the caller's own, which may hold secrets */
};

/* Where relative paths begin: the directory of the workspace that the user was in, while it exists.
 * The caller frees it. */
char *environment_start(const json_t *policy, const struct instance *live);
/* Fills in the command's user and strings. */
int environment_build(const struct confinement *confinement, const struct instance *live,
                      const struct command_request *asked, struct command *command);
/* Whether a command gets no value for this variable of its caller's. */
bool environment_drops(const json_t *policy, const char *setting);
/* The absolute path that `given` means to a command that has just started. The caller frees it. */
char *environment_directory(const json_t *policy, const struct instance *live, const char *given);
