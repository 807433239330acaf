/* What a keeper knows of commits: the base that the next one is compared with. */
#pragma once

#include "base/home.h"
#include "fs/changes.h"
#include "fs/family.h"

struct past_base {
    char commit[2 * ID_LENGTH];
    struct file_state base;
};

struct commits {
    struct file_state base; /* the snapshot, with all that has been committed since */
    /* The changes last handed out for a commit, and the state that they lead to. */
    change_list offered;
    struct file_state offered_state;
    VEC(struct past_base) past;
};

/* Moves the base on by the offered changes whose byte in `accepted` is set. */
int commits_accept(struct commits *commits, const struct family *family, const char *commit,
                   const buffer *accepted);
void commits_undo(struct commits *commits, const char *commit);
/* Keeps the base, and drops the rest. */
void commits_forget(struct commits *commits);
