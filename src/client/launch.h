/* Reaches the store's daemon, and starts it if need be. */
#pragma once
#include "base/message.h"

/* The hidden verb by which the program becomes a daemon: DAEMON_VERB STORE, with a socket on 0. */
#define DAEMON_VERB "--serve"
/* Likewise a builder of an image: BUILD_VERB STORE ORDER. */
#define BUILD_VERB "--build-image"

/* Set by the command line, which is its own daemon. The library looks beside itself. */
extern const char *daemon_program;

enum { PROGRAM_FAILED = 1, PROGRAM_ENDED /* nobody knows how, as the caller ignores SIGCHLD */ };
/* Runs the command to its end. A stream of -1 stays ours. */
int program_run(const char *const *argv, char *const *environment, const int streams[3]);

/* Gives -ENOENT or -ECONNREFUSED if none runs. */
int daemon_connect(const char *store);
/* Starts the daemon if none runs. */
int daemon_call(const char *store, const struct message *request, struct message *reply);

/* Set below a seccomp filter that lasts only as long as a run, which a daemon must not inherit. */
#define ENV_NO_DAEMON "DELTABOX_NO_DAEMON"
