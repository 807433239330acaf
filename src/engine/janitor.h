/* Unmounting and deleting take long, so a child process does them. */
#pragma once

#include "engine/instance.h"

/* Ends an instance, which may be NULL, deletes it, and sweeps the family's stashes. */
void janitor_dispose(struct instance *instance, int sandbox_dir, int family_dir);
