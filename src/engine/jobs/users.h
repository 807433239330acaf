/* Users and groups, as the sandbox's own files name them. */
#pragma once

#include "jail/jail.h"

struct account {
    char *name, *home;
};

void account_free(struct account *account);
/* USER or USER:GROUP, by name or number. "" is root. */
int user_find(int root, const char *wanted, struct user_ids *user, struct account *account);
/* The names in /etc/passwd or /etc/group, in an object whose keys are their numbers. */
json_t *users_by_number(int root, const char *path);
