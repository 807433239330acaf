/* Takes a sandbox's work home. Objects come first, since adding them harms nothing. Then the record
 * for an undo reaches the disk, the files are replaced, the refs move, and last the base. Killed at
 * any point, it can be repeated or undone. */
#include "base/fault.h"
#include "base/io.h"
#include "review/ref_apply.h"
#include "review/undo_record.h"

static bool writes_anything(const struct review *review)
{
    const size_t *counts = review->files.counts;
    bool writes = counts[FATE_WRITTEN] || counts[FATE_MERGED] || counts[FATE_MARKED];
    vec_each(repository, &review->repositories)
        writes |= repository_acts(repository);
    return writes;
}

/* A new repository can only be made once its directory is there. */
static void receive_objects(struct review *review, bool of_new)
{
    vec_each(repository, &review->repositories) {
        if (repository->is_new != of_new || !repository_acts(repository))
            continue;
        int result = repository_receive(repository, &review->session, NULL);
        review_note_result(review, repository,
                           result < 0 ? result : repository_find_footings(repository));
    }
}

static void move_refs(struct review *review)
{
    auto_free char *why = format_string("deltabox commit %s", review->session.name);
    vec_each(repository, &review->repositories) {
        if (!repository_acts(repository))
            continue;
        int result = repository_apply(repository, why);
        repository_restore_owner(repository);
        review_note_result(review, repository, result);
    }
}

int review_commit(const struct review_request *request, struct review *review)
{
    scoped(undo_record_end) struct undo_record record = UNDO_RECORD_NONE;
    struct session *session = &review->session;
    /* A sandbox that has filled the store's disk must not keep its other files from the user. */
    TRY(handle_call(request->sandbox, json_pack("{ss sb}", "verb", "changes", "make_room", true),
                    NULL));
    if (request->branch)
        return review_branch(request, review);
    TRY(session_begin(session, request->sandbox));
    TRY(undo_record_begin(&record, session));
    TRY(session_fetch(session, request->sandbox,
                      &(struct question){FOR_COMMIT, .scope = &request->scope}));
    TRY(review_plan(request, &(struct plan_rules){0}, review));
    if (review->files.counts[FATE_CONFLICT] || request->dry_run)
        return 0;
    TRY(review_check_locks(review));
    receive_objects(review, false);
    if ((review->is_done = writes_anything(review)))
        TRY(undo_record_write(&record, review));
    fault_point("commit-recorded");
    TRY(review_apply_files(review, record.reached));
    receive_objects(review, true);
    move_refs(review);
    fault_point("commit-applied");
    return review_tell_keeper(request->sandbox, record.name, false, &review->files.accepted);
}
