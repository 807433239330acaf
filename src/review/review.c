#include "review/review.h"

#include "base/io.h"
#include "fs/compare/apply.h"
#include "review/guarded.h"
#include "review/ref_apply.h"
#include "review/ref_plan.h"
#include "review/undo_record.h"

void review_free(struct review *review)
{
    repositories_free(&review->repositories);
    file_plan_free(&review->files);
    session_close(&review->session);
}

int review_plan(const struct review_request *request, struct plan_rules *rules,
                struct review *review)
{
    struct session *session = &review->session;
    bool is_sync = rules->merger.is_sync;
    rules->merger.session = session;
    rules->guard = is_sync ? GUARD_NOTHING : request->is_models ? GUARD_ALWAYS : GUARD_UNLESS_NAMED;
    TRY(resolution_parse(request->conflicts, is_sync, &rules->merger.resolution));
    TRY(paths_check(session));
    if (!is_sync)
        TRY(guard_prepare(session));
    TRY(files_plan(rules, &review->files));
    return repositories_plan(session, is_sync, is_sync || !rules->only_asks, &review->files,
                             &review->repositories);
}

int review_status(const struct review_request *request, struct review *review)
{
    TRY(session_compare(&review->session, request->sandbox,
                        &(struct question){FOR_STATUS, .scope = &request->scope}));
    if (review->session.is_off_host)
        return files_list(&review->session, &review->files);
    return review_plan(request, &(struct plan_rules){.only_asks = true}, review);
}

int review_check_locks(const struct review *review)
{
    vec_each(repository, &review->repositories)
        TRY(repository_check_locks(repository));
    return 0;
}

int review_apply_files(struct review *review, char *reached)
{
    struct application application = {
        review->session.host->dir, &review->files.actions, true, reached, {0}};
    int result = apply_actions(&application);
    auto_strings string_list failures = application.failures;
    plan_note_failures(&review->files, &review->session, &failures);
    for (size_t i = 0; reached && i < failures.count; i++)
        if (failures.at[i] && !node_is_dir(review->files.actions.at[i].new))
            reached[i] = ACTION_FAILED;
    return result < 0 ? fail_context(result, "it stopped part-way; repeat it") : 0;
}

void review_note_result(struct review *review, struct repository *repository, int result)
{
    if (result >= 0)
        return;
    plan_note(&review->files, &review->session, FATE_FAILED, repository->path, error_text());
    if (repository->change != NO_PARENT)
        plan_reject(&review->files, &review->session, repository->change);
    auto_free char *path = copy_string(repository->path);
    repository_free(repository);
    *repository = (struct repository){.path = copy_string(path), .change = NO_PARENT};
}

int review_tell_keeper(deltabox *sandbox, const char *record, bool undone, const buffer *accepted)
{
    auto_message struct message request = {
        .body = json_pack("{ss ss sb}", "verb", "committed", "commit", record, "undone", undone)};
    buffer_add(&request.bytes, accepted->at, accepted->count);
    return handle_exchange(sandbox, &request, NULL);
}
