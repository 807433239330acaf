/* The keys of a policy. A row here makes one a key of the JSON file, a keyword in Python and, if it
 * has an option, a flag of every verb that makes a sandbox. The keeper reads its value from
 * `confinement->policy`.
 *
 *   OPTION(key, kind, least, option, letter, placeholder, help)
 *   KEY(key, kind, least)     one whose flag is declared by its verbs, or that has none
 *
 * `kind` says how client/policy.c reads a value, and `least` is the smallest number allowed. */
#pragma once

enum policy_kind {
    /* Lists. */
    POLICY_HOSTS,
    POLICY_SECRETS,
    POLICY_TEXTS,
    POLICY_PATHS,
    POLICY_VARIABLES,
    /* Numbers. */
    POLICY_SIZE,
    POLICY_DURATION,
    POLICY_NUMBER,

    POLICY_TEXT,
    POLICY_FLAG,
    POLICY_LABELS, /* an object */
};

// clang-format off
#define POLICY_KEYS(OPTION, KEY) \
    OPTION("allow", POLICY_HOSTS, 0, "allow", 0, "HOST[:PORT]", "let it reach a host, *.DOMAIN or @PRESET; may be repeated") \
    OPTION("secret", POLICY_SECRETS, 0, "secret", 0, "VARIABLE@HOST", "let it use a token at HOST[:PORT] that it cannot read") \
    OPTION("ssh_agent", POLICY_FLAG, 0, "ssh-agent", 0, NULL, "let it sign with the keys of your ssh-agent") \
    OPTION("publish", POLICY_TEXTS, 0, "publish", 0, "HOSTPORT:PORT", "make a port inside answer on the host's loopback") \
    OPTION("proxy", POLICY_TEXT, 0, "proxy", 0, "URL", "reach allowed names through this HTTP proxy") \
    OPTION("ro", POLICY_PATHS, 0, "ro", 0, "PATH", "show a path of the host, read-only") \
    OPTION("hide", POLICY_PATHS, 0, "hide", 0, "PATH", "hide a path, as credentials are") \
    OPTION("env", POLICY_VARIABLES, 0, "env", 'e', "K[=V]", "set a variable, or pass on one that looks secret") \
    OPTION("user", POLICY_TEXT, 0, "user", 'u', "USER", "run commands as this user") \
    OPTION("image_workspace", POLICY_TEXT, 0, "image-workspace", 0, "DIR", "make this directory of the image the workspace") \
    OPTION("memory", POLICY_SIZE, 1 << 20, "memory", 0, "SIZE", "limit memory (500M, 2G)") \
    OPTION("cpus", POLICY_NUMBER, 0.01, "cpus", 0, "N", "limit CPU time to that of N cores") \
    OPTION("pids", POLICY_NUMBER, 1, "pids", 0, "N", "limit processes and threads") \
    OPTION("disk", POLICY_SIZE, 1 << 20, "disk", 0, "SIZE", "limit what its files take") \
    OPTION("landlock", POLICY_FLAG, 0, "landlock", 0, NULL, "add Landlock, at a cost to debuggers") \
    OPTION("ttl", POLICY_DURATION, 0, "ttl", 0, "T", "remove it after T (30, 5m, 1h, 7d), unless it is renewed") \
    OPTION("labels", POLICY_LABELS, 0, "label", 0, "K=V", "label it, for ls and rm; may be repeated") \
    KEY("owned", POLICY_FLAG, 0) \
    OPTION("setuid", POLICY_FLAG, 0, "setuid", 0, NULL, "let the image's sudo and su become root inside") \
    KEY("timeout", POLICY_DURATION, 0.001) \
    KEY("image", POLICY_TEXT, 0) \
    KEY("template", POLICY_TEXT, 0) \
    KEY("impersonal", POLICY_FLAG, 0) \
    KEY("kept", POLICY_FLAG, 0) \
    KEY("claude_login", POLICY_TEXT, 0)
// clang-format on
