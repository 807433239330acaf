/* Carries bytes both ways between two sockets, until both have ended. They pass through a pipe
 * by splice, and are never copied into the proxy. Each direction ends by itself, and a break is
 * passed on as a reset, so that it is not taken for the end of the data. */
#pragma once

void splice_both_ways(int a, int b);
/* For a socket that is relayed: it delays nothing, and notices a peer that is gone. */
void socket_tune(int fd);
/* What was cut short must not look as if it had ended. */
void socket_reset_on_close(int fd);
