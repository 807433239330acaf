/* The secrets that the proxy holds, and how they get into a request.
 *
 * A placeholder is replaced in headers only, also within the base64 of Basic. In a URL or a body
 * the value could be stored at the host and fetched again in a form that we do not recognise. */
#pragma once

#include "net/http.h"
#include "net/redact.h"

struct secret {
    char *name, *placeholder;
    struct endpoint host; /* port 0 means 80 and 443 */
    char *value;          /* NULL if it is lost, or comes from `login` */
    char *login;          /* the directory of a login of Claude Code, or NULL */
};

typedef VEC(struct secret) secret_list;

/* From rules of the form VARIABLE@HOST[:PORT], still without values. `login` may be "". */
int secrets_parse(const string_list *rules, const char *login, secret_list *secrets);
/* Only the proxy may call this. */
void secrets_load(secret_list *secrets, int values);
void secrets_free(secret_list *secrets);
bool secrets_cover(const secret_list *secrets, const struct endpoint *target);
/* Puts the target's secrets into a request, and tells `redactor` what must not come back. Returns
 * 1 if it has put one in. */
int secrets_insert(const secret_list *secrets, const struct endpoint *target,
                   struct http_head *head, struct redactor *redactor);
