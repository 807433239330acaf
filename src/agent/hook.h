/* Answers one event of an agent's hooks. Codex and Claude Code send and take the same JSON. */
#pragma once

#include "client/handle.h"

struct hook {
    deltabox *sandbox;
    const char *check;   /* NULL or "" for none */
    bool must_be_remote; /* Codex's commands are to run in its environment, not on the host */
};

int hook_serve(const struct hook *hook, int input, int output);
/* The rollbacks that the agent has not been told of, or "". The caller frees it. */
char *news_take(deltabox *sandbox);
/* Saves the files alone if the processes cannot be saved, and then gives the reason. */
int checkpoint_what_can_be(deltabox *sandbox, const char *message, char id[DELTABOX_ID_SIZE],
                           char **why);
/* A checkpoint's message: the tool, and the first line of what it was given. */
char *hook_label(const char *tool, const char *detail);
