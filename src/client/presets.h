/* The hosts that a preset stands for. */
#pragma once

/* Hosts with a space after each, or NULL. */
const char *preset_hosts(const char *name);
