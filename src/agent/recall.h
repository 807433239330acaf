/* What `resume` needs to know of an earlier run: its command, which a sandbox shares with its
 * forks as it does the policy that was made for it, and the sandbox's own conversation. */
#pragma once

#include "agent/launch.h"

struct recalled {
    buffer text; /* that the rest points into */
    const char *directory, *check;
    string_list host_programs, command;
};

int recall_save(const struct launch *launch, const string_list *command, const deltabox *sandbox);
/* The command is empty if no agent has run in it. */
int recall_load(const deltabox *sandbox, struct recalled *recalled);
void recalled_free(struct recalled *recalled);
/* The command that takes the conversation up again, without the old one's prompt. */
void recall_continuation(const struct recalled *recalled, const deltabox *sandbox,
                         string_list *command);

/* `id` is untrusted. Returns the name of another sandbox that the conversation was last held in,
 * for the caller to free, or NULL. */
char *recall_note_conversation(const deltabox *sandbox, const char *id);
