/* How an agent's command is started so that it works in a sandbox. */
#pragma once

#include "client/handle.h"

#define ENV_PROGRAM "DELTABOX_PROGRAM"
#define ENV_SANDBOX "DELTABOX_SANDBOX"
#define ENV_CHECK "DELTABOX_CHECK"
#define PROGRAM_INSIDE KEPT_INSIDE "/deltabox"

struct launch {
    const struct agent_kind *kind;
    char *program;            /* the agent's own, in a real directory; NULL for a plain command */
    const string_list *given; /* the user's command */
    const char *check;        /* a step after which this fails is rolled back; may be NULL */
    int attempt;              /* its number in `try`, or 0 */
    bool is_resumed;          /* in a sandbox that has had the agent before */
    bool has_control;         /* only one that `run` made has a place for the control socket */
    bool has_stand_ins;       /* see stand_in.h */
    char *self;               /* the path of deltabox */
    string_list argv, env;    /* what to run, and "K=V" to set */
    const string_list *host_programs; /* those that the user lets it start on the host */
};

struct exec_call;
enum exec_verdict {
    EXEC_NEEDED,
    EXEC_REFUSED,
    EXEC_SPARED, /* refused, and of no interest to the user */
};

struct agent_kind {
    const char *name;
    bool stays_outside; /* only its commands run inside */
    bool has_hooks;
    /* What comes before a conversation's id to take it up, and the flags that then still hold. */
    const char *resumption, *const *lasting_flags;
    const char *const *spare_hosts; /* patterns of those that it reports to, and can do without */
    int (*widen)(struct launch *launch, json_t *policy);
    /* Writes its settings, and gives the arguments that go before the user's. */
    int (*prepare)(struct launch *launch, const deltabox *sandbox, int sandbox_dir);
    /* For one that stays outside; see exec_guard.h. */
    bool (*is_own_program)(const char *path);
    enum exec_verdict (*judge_exec)(const struct exec_call *call);
};

extern const struct agent_kind codex_kind, claude_kind;

const struct agent_kind *launch_kind_of(const char *program);
/* Recognises the agent, and adds to the policy what it needs. */
int launch_plan(struct launch *launch, json_t *policy);
/* The sandbox may have run before, so what lies in its kept directory is untrusted. */
int launch_prepare(struct launch *launch, deltabox *sandbox);
void launch_free(struct launch *launch);
