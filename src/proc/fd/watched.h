/* The kernel tells which inode an inotify watch is on, and not its path. So the path is noted when
 * the watch is added, and searched for if the inode has moved since. */
#pragma once

#include <stdint.h>

struct watched;

struct watched *watched_new(void);
void watched_free(struct watched *watched);
/* `fd` is open on what is about to be watched. */
void watched_note(struct watched *watched, int root, int fd);
/* `device` is as the kernel encodes it. The path is good until the next call. NULL: not found. */
const char *watched_find(struct watched *watched, int root, uint64_t device, uint64_t inode);
/* Another name, near `old_path`, of an inode that had that one. */
const char *watched_find_moved(struct watched *watched, int root, const char *old_path,
                               uint64_t inode);
