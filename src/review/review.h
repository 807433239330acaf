/* Status, commit, undo and sync. Each fills a review with what it did or would do. */
#pragma once

#include "review/plan.h"
#include "review/repository.h"

struct review_request {
    const char *name;  /* of the sandbox */
    deltabox *sandbox; /* may be NULL for an undo */
    struct scope scope;
    const char *conflicts; /* "markers", "host", "sandbox" or NULL */
    const char *branch;
    bool dry_run;
    bool is_models; /* a path that it names stays withheld */
};

struct review {
    struct session session;
    struct file_plan files;
    repository_list repositories;
    bool is_done;                      /* it wrote something, which can be undone */
    char checkpoint[DELTABOX_ID_SIZE]; /* that a sync took */
    bool is_files_only;                /* that checkpoint */
};
#define REVIEW_NONE ((struct review){.session.scratches = -1})

void review_free(struct review *review);

/* What a commit would do. */
int review_status(const struct review_request *request, struct review *review);
/* These write nothing if the review has conflicts. */
int review_commit(const struct review_request *request, struct review *review);
int review_undo(const struct review_request *request, struct review *review);
int review_sync(const struct review_request *request, struct review *review);
/* A commit with `branch`. */
int review_branch(const struct review_request *request, struct review *review);

/* The steps that those share. */

int review_plan(const struct review_request *request, struct plan_rules *rules,
                struct review *review);
int review_check_locks(const struct review *review);
/* Applies the actions to the host, and notes those that fail. */
int review_apply_files(struct review *review, char *reached);
/* If `result` is a failure, notes it, and leaves the repository for the next time. */
void review_note_result(struct review *review, struct repository *repository, int result);
int review_tell_keeper(deltabox *sandbox, const char *record, bool undone, const buffer *accepted);
