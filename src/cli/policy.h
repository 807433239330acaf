/* The options of every verb that makes a sandbox. */
#pragma once

#include "cli/verbs.h"

// clang-format off
#define TIME_OF_COMMAND {"timeout", 0, "T", "limit the time of each command (30, 500ms, 5m, 1h)"}
#define TIME_OF_AGENT {"timeout", 0, "T", "end the agent after T (30, 500ms, 5m, 1h)"}
#define POLICY_OPTIONS \
    {"allow", 0, "HOST[:PORT]", "let it reach a host, *.DOMAIN or @PRESET; may be repeated"}, \
    {"secret", 0, "VARIABLE@HOST", "let it use a token at HOST[:PORT] that it cannot read"}, \
    {"ssh-agent", 0, NULL, "let it sign with the keys of your ssh-agent"}, \
    {"publish", 0, "HOSTPORT:PORT", "make a port inside answer on the host's loopback"}, \
    {"proxy", 0, "URL", "reach allowed names through this HTTP proxy"}, \
    {"ro", 0, "PATH", "show a path of the host, read-only"}, \
    {"hide", 0, "PATH", "hide a path, as credentials are"}, \
    {"env", 'e', "K[=V]", "set a variable, or pass on one that looks secret"}, \
    {"user", 'u', "USER", "run commands as this user"}, \
    {"memory", 0, "SIZE", "limit memory (500M, 2G)"}, \
    {"cpus", 0, "N", "limit CPU time to that of N cores"}, \
    {"pids", 0, "N", "limit processes and threads"}, \
    {"disk", 0, "SIZE", "limit what its files take"}, \
    {"landlock", 0, NULL, "add Landlock, at a cost to debuggers"}, \
    {"config", 0, "FILE", "start from a policy in JSON"}, \
    {"store-limit", 0, "SIZE", "take no more checkpoints past this (default: 64G)"}
#define CREATE_OPTIONS \
    {"workspace", 'w', "DIR", "the directory (default: the current one, or its repository)"}, \
    {"image", 0, "IMAGE", "use an image in place of the host's system"}, \
    POLICY_OPTIONS
// clang-format on

/* The policy that the options give, which may be empty. */
int policy_from_options(const struct invocation *call, json_t **policy);
/* Creates a sandbox, or imports one if `archive` is not -1. */
int make_sandbox(const struct invocation *call, const char *name, const json_t *policy, int archive,
                 deltabox **sandbox);
