/* The options of every verb that makes a sandbox. */
#pragma once

#include "base/policy_keys.h"
#include "cli/verbs.h"

// clang-format off
#define TIME_OF_COMMAND {"timeout", 0, "T", "limit the time of each command (30, 500ms, 5m, 1h)"}
#define TIME_OF_AGENT {"timeout", 0, "T", "end the agent after T (30, 500ms, 5m, 1h)"}
#define AS_OPTION(key, kind, least, ...) {__VA_ARGS__},
#define AS_NOTHING(...)
#define POLICY_OPTIONS \
    POLICY_KEYS(AS_OPTION, AS_NOTHING) \
    {"config", 0, "FILE", "start from a policy in JSON"}, \
    {"store-limit", 0, "SIZE", "take no more checkpoints past this (default: 64G)"}
#define CREATE_OPTIONS \
    {"workspace", 'w', "DIR", "the directory (default: the current one, or its repository)"}, \
    {"image", 0, "IMAGE", "use an image in place of the host's system"}, \
    {"template", 0, "TEMPLATE", "start from a saved template, with its processes running"}, \
    POLICY_OPTIONS
// clang-format on

/* The policy that the options give, which may be empty. */
int policy_from_options(const struct invocation *call, json_t **policy);
/* Creates a sandbox, or imports one if `archive` is not -1. */
int make_sandbox(const struct invocation *call, const char *name, const json_t *policy, int archive,
                 deltabox **sandbox);
/* Of the call's sandbox and checkpoint. */
int fork_with_options(const struct invocation *call, size_t count, deltabox **forks);
/* The sandboxes that have each --label. */
int list_by_labels(const struct invocation *call, char **json);
/* A line for each value, behind its key. */
void draw_fields(json_t *object);
