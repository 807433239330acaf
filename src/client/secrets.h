/* A client's part in secrets and the ssh-agent. It sees to it that no request holds a value: those
 * go to the proxy as a file, and everything else gets placeholders. */
#pragma once

#include "client/handle.h"

/* For a request that makes a sandbox, and has its policy and first descriptor. Adds the file of
 * values, and to the policy what programs inside need. */
int secrets_attach(struct message *request);
/* Puts placeholders for the sandbox's secrets into the packed strings of a command. Those after the
 * first `named` are the variables that it inherits. */
void secrets_conceal(const deltabox *sandbox, buffer *strings, size_t named);
/* The same for the "env" of a policy. */
void secrets_conceal_settings(const deltabox *sandbox, json_t *policy);
/* The sandbox's file of values. */
int secrets_open_values(const deltabox *sandbox);
/* The same for one text, which the caller frees, and for a list that may be NULL. That gives NULL
 * if one of it is not UTF-8. */
char *concealed_text(const deltabox *sandbox, const char *text);
json_t *concealed_settings(const deltabox *sandbox, const char *const *settings);
