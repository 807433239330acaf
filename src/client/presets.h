/* What is hidden by default, and the hosts that a preset stands for. */
#pragma once

/* Paths within home unless they are absolute. Ends with NULL. */
extern const char *const credential_paths[];

/* Hosts with a space after each, or NULL. */
const char *preset_hosts(const char *name);
