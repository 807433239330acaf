/* Decides what becomes of every changed file, before anything is written. It takes three passes.
 * Each change is judged alone. Then directories are resolved from the leaves up, since their
 * fate depends on what is in them. Last, the actions are listed from the top down. */
#pragma once

#include "review/merge.h"

enum fate {
    FATE_WRITTEN,
    FATE_MERGED,
    FATE_MARKED,
    FATE_CONFLICT,
    FATE_WITHHELD,
    FATE_IGNORED,
    FATE_FAILED,
    FATE_OUTSIDE,
    FATES,
};

struct outcome {
    char *path; /* as it is shown */
    char *reason;
    enum fate fate;
    char status; /* 'A', 'M' or 'D' */
    bool is_dir;
    size_t change; /* NO_PARENT for none */
};

struct file_plan {
    /* From the present version of each entry to the one it should have. */
    change_list actions;
    VEC(size_t) origins; /* for each action, its change */
    buffer accepted;     /* for each of the session's changes, whether the base moves on by it */
    VEC(struct outcome) outcomes;
    size_t counts[FATES];
};

struct plan_rules {
    struct merger merger;
    enum { GUARD_UNLESS_NAMED, GUARD_ALWAYS, GUARD_NOTHING } guard;
    bool only_asks; /* it does not matter whether the user may write */
    /* For an undo: changes whose byte is 0 may never have been made, and then are no conflict. */
    const buffer *made;
};

int files_plan(const struct plan_rules *rules, struct file_plan *plan);
/* For a workspace with no other side: the outcomes alone, with the files that a patch has. */
int files_list(const struct session *session, struct file_plan *plan);
void file_plan_free(struct file_plan *plan);
/* Adds an outcome of no action. `path` is absolute, and `reason` may be NULL. */
void plan_note(struct file_plan *plan, const struct session *session, enum fate fate,
               const char *path, const char *reason);
/* Takes in which actions could not be made, so that the base stays behind for those. */
void plan_note_failures(struct file_plan *plan, const struct session *session,
                        const string_list *failures);
/* Leaves a change, and all below it, for a later commit. */
void plan_reject(struct file_plan *plan, const struct session *session, size_t change);
/* Why a change that was chosen cannot be had, or NULL. */
const char *change_obstacle(const struct change *change);
/* Fails for a path of the session that neither side has. */
int paths_check(const struct session *session);
