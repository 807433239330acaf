/* Requests that take, name and return to checkpoints. */
#include "base/fields.h"
#include "base/io.h"
#include "base/text.h"
#include "daemon/requests.h"

/* What a checkpoint lacks, or NULL. */
static char *describe_lack(const char *kind, const struct checkpoint *checkpoint)
{
    if (!checkpoint || !checkpoint->left_out)
        return NULL;
    auto_free char *text = format_string("%s %s %s: %s", kind, checkpoint->id,
                                         checkpoint->files_only ? "has the files alone"
                                                                : "leaves out what cannot be saved",
                                         checkpoint->left_out);
    return printable(text);
}

/* What an agent was refused before its first tool call is its own housekeeping. If that kept it
 * from working, there is no such call. */
static void note_step(struct sandbox *sandbox)
{
    pid_t agent = jobs_agent(&sandbox->jobs);
    if (agent && agent != sandbox->agent.pid) {
        confinement_gather_refusals(&sandbox->confinement, sandbox->live);
        refusals_make_moot(&sandbox->confinement.refusals, NULL);
    }
    jobs_note_step(&sandbox->jobs, &sandbox->live->jail, false);
}

int serve_checkpoint(struct request *request)
{
    struct checkpoint_options options = {0};
    struct checkpoint *checkpoint = NULL;
    int files_only = false, durable = false;
    TRY(message_unpack(&request->in, "{s?b s?s s?s s?b}", "durable", &durable, "message",
                       &options.message, "tag", &options.tag, "files_only", &files_only));
    options.files_only = files_only;
    options.expires = field_flag(request->in.body, "expires");
    options.partial = field_flag(request->in.body, "partial");
    if (options.partial)
        note_step(request->sandbox);
    int taken = sandbox_checkpoint(request->sandbox, &options, &checkpoint);
    request->sandbox->agent.lacks_checkpoint = taken < 0 && options.partial;
    TRY(taken);
    if (durable && options.partial)
        sandbox_settle(request->sandbox, SETTLE_MEMORY);
    else if (durable)
        TRY(sandbox_finish_whole(request->sandbox, checkpoint));
    auto_free char *lack = describe_lack("checkpoint", checkpoint);
    request->out.body = json_pack("{ss ss*}", "id", checkpoint->id, "warning", lack);
    if (!durable)
        return 0;
    const char *id = SHORT_TEXT("%s", checkpoint->id);
    int result = saver_sync(request->sandbox);
    return result < 0 ? fail_context(result, "checkpoint %s is taken, but is not durable", id) : 0;
}

int serve_rollback(struct request *request)
{
    const char *name = NULL;
    int discard = false, rebuild = false, files_only = false;
    TRY(message_unpack(&request->in, "{s?b s?s s?b s?b}", "files_only", &files_only, "checkpoint",
                       &name, "discard", &discard, "rebuild", &rebuild));
    struct rollback rollback = {.discard = discard, .rebuild = rebuild, .files_only = files_only};
    sandbox_settle(request->sandbox, SETTLE_MEMORY);
    TRY(history_open(&request->sandbox->history, name, &rollback.target));
    int result = sandbox_rollback(request->sandbox, &rollback);
    json_auto_t *ended = rollback.ended;
    TRY(result);
    auto_free char *in_target = files_only ? NULL : describe_lack("checkpoint", rollback.target);
    auto_free char *in_undo = describe_lack("undo checkpoint", rollback.undo);
    auto_free char *both =
        in_target && in_undo ? format_string("%s. And %s", in_target, in_undo) : NULL;
    request->out.body = json_pack("{ss ss* ss* sb sI sO}", "id", rollback.target->id, "undo",
                                  rollback.undo ? rollback.undo->id : NULL, "warning",
                                  both        ? both
                                  : in_target ? in_target
                                              : in_undo,
                                  "remounted", rollback.remounted, "rebuilt",
                                  (json_int_t)rollback.rebuilt, "ended", ended);
    return 0;
}

int serve_revive(struct request *request)
{
    auto_free char *notice = NULL;
    int lost = sandbox_revive(request->sandbox, &notice);
    TRY(lost);
    request->out.body =
        json_pack("{so sb}", "notice", printable_json(notice ? notice : ""), "lost", lost);
    return 0;
}

int serve_find(struct request *request)
{
    const char *name;
    struct checkpoint *checkpoint = NULL;
    TRY(message_unpack(&request->in, "{ss}", "checkpoint", &name));
    TRY(history_find(&request->sandbox->history, name, &checkpoint));
    request->out.body = json_pack("{ss}", "id", checkpoint->id);
    return 0;
}

int serve_news(struct request *request)
{
    struct agent *agent = &request->sandbox->agent;
    bool keeps = field_flag(request->in.body, "keep");
    auto_free char *news = keeps ? NULL : agent->news;
    agent->news = keeps ? agent->news : NULL;
    agent->is_listening = true;
    jobs_note_step(&request->sandbox->jobs, &request->sandbox->live->jail,
                   field_flag(request->in.body, "ends_turn"));
    request->out.body =
        json_pack("{so sb}", "news", bytes_json(news ? news : "", news ? strlen(news) : 0),
                  "lacks_checkpoint", agent->lacks_checkpoint);
    return 0;
}

int serve_tag(struct request *request)
{
    struct history *history = &request->sandbox->history;
    struct checkpoint *checkpoint = NULL;
    const char *tag = field_text(request->in.body, "tag");
    TRY(tag_check(tag));
    saver_note(&request->sandbox->saver, SAVE_SOON);
    if (field_flag(request->in.body, "delete"))
        return history_untag(history, tag) ? 0 : fail(-ENOENT, "it has no tag \"%s\"", tag);
    TRY(history_find(history, json_string_value(json_object_get(request->in.body, "checkpoint")),
                     &checkpoint));
    history_tag(history, checkpoint, tag);
    return 0;
}
