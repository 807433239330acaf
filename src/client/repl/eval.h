/* One command in a REPL, from waiting for the lock to giving it back; see protocol.h. All its state
 * is in the struct, so a wait that a signal has cut short can go on.
 *
 * An interrupt is a SIGINT at first. After a second the command's processes are killed, over and
 * over. The REPL itself never is, since that would lose its state. */
#pragma once

#include "client/collector.h"
#include "client/command.h"
#include "client/repl/protocol.h"

enum { TEXT_MAX = 16 << 20 };

/* What a kind of REPL does with a command. A negative errno interrupts that. */
struct eval_handlers {
    /* Gives the text to run, which the eval frees. `grant` is the keeper's reply to the lock. */
    char *(*text)(void *context, const json_t *grant);
    int (*frame)(void *context, int stream, const struct frame *frame);
    void (*free)(void *context);
};

struct eval_outcome {
    int exit_code;
    bool timed_out, out_of_memory;
    struct deltabox_cost cost;
    bool has_exited; /* the REPL, whose exit code it then is */
};

/* A request about the REPL of this name, with `fields`, which it takes over and may be NULL. */
int repl_request(const struct dialect *dialect, const char *name, const char *step, json_t *fields,
                 struct message *request);

/* It takes over `context`, even on failure. With NULL handlers it has no command, and only waits
 * until the REPL is ready for one. */
int eval_new(deltabox *sandbox, const struct dialect *dialect, const char *name, double timeout,
             const struct eval_handlers *handlers, void *context, deltabox_eval **eval);
/* Asks for the lock, and does not wait. */
int eval_try_lock(deltabox_eval *eval);
/* In place of that: names the REPL that was just started on `socket`, which it takes over. */
int eval_adopt(deltabox_eval *eval, int socket, json_t *options);
/* Has it interrupt a command that it finds running. */
void eval_clear_the_way(deltabox_eval *eval);
/* Gives -EINTR, and can be called again. */
int eval_finish(deltabox_eval *eval, struct eval_outcome *outcome);
/* NULL if it has other handlers. */
void *eval_context(const deltabox_eval *eval, const struct eval_handlers *handlers);
/* The end of what the REPL wrote to stderr before it was ready. */
const char *eval_complaint(const deltabox_eval *eval);

static inline void eval_close(deltabox_eval **eval)
{
    deltabox_eval_free(*eval);
}
