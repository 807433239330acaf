/* Carries a connection whose HTTP the proxy reads: one to the host of a secret, or one for which
 * the client leaves TLS to us. The server's certificate is verified before it is sent anything. */
#pragma once

#include "net/exchange.h"

/* In a tunnel, the client's first byte tells whether it speaks TLS. Otherwise `begun` is the head
 * of its request. */
void intercept(int inside, int outside, struct route route, const secret_list *secrets,
               const buffer *begun);
/* Tells a client of the current error, and waits a moment for it to hang up. */
void complain(int inside, int error);
