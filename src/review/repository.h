/* One repository's part in a commit, a sync or an undo.
 *
 * Git's files are never merged. Refs are compared three ways, objects travel in a pack that is
 * checked and only added, and refs move by update-ref with their old value. The sandbox's side is
 * its mirror (fs/compare/git_mirror.h), so no git outside reads its configuration or hooks. As for
 * files, "theirs" is the side that gives and "ours" the one that receives. */
#pragma once

#include "review/refs.h"
#include "review/session.h"
#include "review/staging.h"

enum ref_fate {
    REF_CREATED,
    REF_ADVANCED,
    REF_MOVED,     /* to a commit that does not follow: in a sync or an undo */
    REF_SET_ASIDE, /* under another name */
    REF_REMOVED,   /* by an undo */
    REF_KEPT,      /* ours stays as it is */
};

struct ref_step {
    char *name, *target; /* theirs, and the one that is written or NULL */
    char old[OID_SIZE], new[OID_SIZE];
    enum ref_fate fate;
    const char *reason;
    size_t commits;       /* that are new to our side */
    string_list subjects; /* of the newest */
};

struct checkout {
    char *name;      /* within the git directory; see checkouts_list */
    char *work_tree; /* NULL for a bare repository */
    struct head before, after;
    edit_list edits;
};

struct repository {
    char *path;    /* of its git directory */
    size_t change; /* or NO_PARENT */
    char *base_mirror, *mirror;
    struct git base, theirs, ours;
    struct refs base_refs, their_refs, our_refs;
    string_list held;
    bool is_sync, is_sha256;
    bool is_new;          /* the host has yet to make it */
    string_list footings; /* the commits of the host that the steps build on */
    VEC(struct ref_step) steps;
    VEC(struct checkout) checkouts; /* those that follow */
};
typedef VEC(struct repository) repository_list;

/* Reads the three sides, given the name of the mirrors. Returns 0 if there are none, and else 1. */
int repository_load(struct repository *repository, const struct session *session, const char *path,
                    const char *mirrors, bool is_sync);
/* Reads our refs, and which of them are held. */
int repository_read_ours(struct repository *repository);
void repository_free(struct repository *repository);
void repositories_free(repository_list *repositories);
/* The git that has the objects of both sides. */
struct git repository_mirror(const struct repository *repository);
/* The same side's git for one checkout. `dir` gets what is to be freed. */
struct git git_of_checkout(const struct git *side, const char *name, char **dir);
struct ref_step *repository_add_step(struct repository *repository, enum ref_fate fate,
                                     const char *name, const char *reason);
/* Makes a step write a ref of ours. */
void step_write(const struct repository *repository, struct ref_step *step, const char *target,
                const char *oid);
/* What a ref of ours is once the steps so far are made. */
const char *repository_value_after(const struct repository *repository, const char *name);
/* Whether a checkout of ours has this branch, or is rebasing it. */
bool branch_is_held(const struct repository *repository, const char *name);
/* Whether it would change anything. */
bool repository_acts(const struct repository *repository);
/* Where a checkout of the host has its files, if they take part in the session. The caller frees
 * it. */
char *work_tree_of(const struct session *session, const char *git_dir, const char *name);
