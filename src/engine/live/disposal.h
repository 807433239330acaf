/* Unmounting and deleting take long, so a child process does them. */
#pragma once

#include "engine/live/instance.h"

/* Ends an instance, which may be NULL, deletes it, and sweeps the volume set's blob directories. */
void dispose_in_child(struct instance *instance, struct store *store);
