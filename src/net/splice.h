/* Carries bytes both ways between two sockets, until both have ended. */
#pragma once

void splice_both_ways(int a, int b);
