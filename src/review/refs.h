/* What a git directory has: its refs, and the HEAD of each checkout. */
#pragma once

#include "review/git.h"

enum { OID_SIZE = 65 }; /* in hexadecimal, with a NUL; "" stands for none */

struct ref {
    const char *name, *oid;
};

struct refs {
    VEC(struct ref) all; /* sorted by name, without symbolic ones */
    buffer text;
};

int refs_read(const struct git *git, struct refs *refs);
void refs_free(struct refs *refs);
const struct ref *refs_find(const struct refs *refs, const char *name);
const char *refs_value(const struct refs *refs, const char *name);
/* Whether one name is a directory of the other, so that no repository can have both. */
bool ref_names_clash(const char *a, const char *b);
bool is_branch(const char *name);
bool is_oid(const char *text);

struct head {
    char *name; /* a branch, or the commit if it is detached; "" if there is no such checkout */
    char commit[OID_SIZE];
};

int head_read(const struct git *checkout, const struct refs *refs, struct head *head);
void head_free(struct head *head);
/* Whether a merge, a rebase or the like is under way there. */
bool checkout_is_busy(const char *git_dir);
/* The branch that is being rebased there, or NULL. The caller frees it. */
char *checkout_rebases(const char *git_dir);
/* Appends the paths of a repository's checkouts within it: "", and "/worktrees/NAME". */
void checkouts_list(const char *git_dir, string_list *names);
/* The first line of a file in a directory, or NULL. The caller frees it. */
char *read_line(const char *dir, const char *name);

/* These return 1, 0 or an error. */
int is_ancestor(const struct git *git, const char *older, const char *newer);
/* Whether a commit can be reached from a ref whose name begins so. */
int is_reachable(const struct git *git, const char *commit, const struct refs *from,
                 const char *prefix);
