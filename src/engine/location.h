/* A sandbox's name, and the directory of that name in the store. Making the directory is what takes
 * the name, and a keeper holds a lock on it for as long as it lives. */
#pragma once

#include <stdbool.h>

#include "base/home.h"

struct location {
    char name[SANDBOX_NAME_MAX + 1];
    int siblings, dir; /* the directory of all sandboxes, and its own */
    bool is_fork;
};

#define LOCATION_NONE(sandboxes) ((struct location){.siblings = (sandboxes), .dir = -1})

/* With no name, a free one is made from `stem`. Remove the sandbox even on failure. */
int location_claim(struct location *location, const char *name, const char *stem);
/* The same for one that has vacated its name. */
int location_rename(struct location *location, const char *name, const char *stem);
/* For one that exists. It takes no lock. */
int location_open(struct location *location, const char *name);
/* Frees the name, by renaming the directory to one that no sandbox can have. */
int location_vacate(struct location *location);
