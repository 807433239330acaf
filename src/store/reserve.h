/* A little disk that the store holds back, so that a sandbox which has filled the disk can still be
 * rolled back. */
#pragma once

/* Takes it, if it is missing and there is room. */
void reserve_fill(void);
/* Gives it up if the filesystem of `dir` is nearly full. */
void reserve_release_if_full(int dir);
