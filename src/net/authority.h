/* The store's certificate authority, which vouches inside its sandboxes for the hosts of secrets.
 * Its key is one file of the store, which only a proxy reads. */
#pragma once

#include "base/scope.h"

struct ssl_st;

/* Makes it if the store has none. Gives its certificate as PEM. */
int authority_open(const char *store, buffer *certificate);
/* Gives the server's side of a connection a certificate for this name or address. */
int authority_certify(struct ssl_st *connection, const char *name);
