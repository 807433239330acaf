/* What the host's git configuration says about a workspace: which files the user ignores
 * everywhere, and which files of the working tree git would run or take settings from. */
#pragma once

#include "base/scope.h"

struct trusted_path {
    char *path;
    char *reason;
    bool is_tree; /* so is all below it */
};

struct host_settings {
    char *global_ignores; /* the text of core.excludesFile */
    VEC(struct trusted_path) trusted;
};

/* For the repository that holds `dir`, if any. Further calls add the paths of nested ones. */
int host_settings_read(struct host_settings *settings, const char *dir);
/* Just the ignore rules, which seldom takes starting git. */
int host_ignores_read(struct host_settings *settings, const char *dir);
void host_settings_free(struct host_settings *settings);
