/* Carries bytes both ways between two sockets, until both have ended. */
#pragma once

void splice_both_ways(int a, int b);
/* For a socket that is relayed: it delays nothing, and notices a peer that is gone. */
void socket_tune(int fd);
/* What was cut short must not look as if it had ended. */
void socket_reset_on_close(int fd);
