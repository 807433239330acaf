/* What undoes one commit, kept in commits/SANDBOX/NUMBER, where it outlives the sandbox.
 *
 * It has the reverse of the file actions (fs/compare/change_files.h), and since version 2:
 *   "repositories"  NUL-terminated words: the workspace, and then each repository, ref, checkout
 *                   and index entry as a letter and its fields; see undo_record.c
 *   "reached"       a byte for each action, set while the commit runs */
#pragma once

#include "review/review.h"

enum { ACTION_NOT_SEEN_MADE, ACTION_MADE, ACTION_FAILED };

struct undo_record {
    int all, dir;      /* of all sandboxes, which is locked, and of this one */
    string_list names; /* oldest first */
    char name[2 * ID_LENGTH];
    char *reached; /* the file, mapped */
    size_t actions;
};
#define UNDO_RECORD_NONE ((struct undo_record){.all = -1, .dir = -1})

/* Waits for other commits. */
int undo_record_begin(struct undo_record *record, const struct session *session);
void undo_record_end(struct undo_record *record);
/* Adds one for a planned commit. It is on the disk when this returns. */
int undo_record_write(struct undo_record *record, const struct review *review);
/* Reads the last into the session's changes and the review's repositories, as they were planned.
 * Returns its version. */
int undo_record_read(struct undo_record *record, struct review *review, buffer *reached);
int undo_record_remove(const struct undo_record *record, const struct session *session);
