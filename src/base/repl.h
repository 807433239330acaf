/* What keeper and client agree on about REPLs, which are the shells and kernels that keep state.
 *
 * A REPL is a job, and a record in the sandbox gives it a name. So checkpoints, forks and templates
 * have both, and no client holds any state. A client takes the REPL's lock, gets its pipes, and
 * talks to it directly. While nobody has the lock, the keeper discards its output. */
#pragma once

/* Has a record for each REPL, named KIND.NAME. */
#define REPL_RECORDS "/run/deltabox-repls"
#define REPL_DEFAULT "default"
/* For "%.*s \"%.80s\"": the kind and the name in a key. */
#define REPL_TITLE(key) (int)strcspn(key, "."), key, strchrnul(key, '.') + !!strchr(key, '.')

enum {
    /* Asks a REPL to end its command. Unlike SIGINT, programs leave it alone. A program that has
     * taken the REPL's place by exec dies of it. shell.sh and kernel.py have the number too. */
    REPL_SIGNAL = 63,
    REPLS_MAX = 256,
    REPL_NAME_MAX = 64,
};
