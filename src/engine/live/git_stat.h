/* Keeps git inside as sharp as outside.
 *
 * Inode numbers and ctimes cannot be copied or restored, so git inside is told to compare only the
 * size and the second of mtime (client/command.c). It would then miss a file that takes another's
 * place with both the same, as by `mv` or `cp -p`. Only a rename, a link or the setting of a time
 * can bring that about, and the keeper hears of each before it happens. It then dates the index
 * back to that second. Git trusts no entry that is as new as its index, so it reads the file, and
 * from then on remembers what it found. */
#pragma once

#include "engine/live/instance.h"
#include "jail/calls.h"

void git_stat_note_call(struct instance *live, const struct reported_call *call);
/* For an entry that the keeper itself is about to write, in a directory of the sandbox. */
void git_stat_note_copy(struct instance *live, int dir, const struct node *entry);
