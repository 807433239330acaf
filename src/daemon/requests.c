#include "daemon/requests.h"

#include "base/fields.h"
#include "base/io.h"
#include "base/text.h"
#include "engine/live/seal.h"
#include "fs/mount/refresh.h"

static int take_trouble(struct sandbox *sandbox)
{
    auto_free char *trouble = sandbox->trouble;
    sandbox->trouble = NULL;
    return trouble ? fail(-EIO, "%s", trouble) : 0;
}

/* Does what the last checkpoint left for later. */
static void finish_checkpoint(struct sandbox *sandbox)
{
    sandbox_drain(sandbox, SIZE_MAX);
    sandbox_tidy(sandbox);
}

/* For one that is to be whole, and whose id has not been given out. */
static int finish_whole(struct sandbox *sandbox, const struct checkpoint *checkpoint)
{
    finish_checkpoint(sandbox);
    return checkpoint->left_out ? fail(-EIO, "checkpoint %s has the files alone: %s",
                                       checkpoint->id, checkpoint->left_out)
                                : 0;
}

int request_open_checkpoint(struct sandbox *sandbox, const char *name, const char *message,
                            struct checkpoint **ret)
{
    if (!name) {
        TRY(sandbox_checkpoint(sandbox, &(struct checkpoint_options){.message = message}, ret));
        TRY(finish_whole(sandbox, *ret));
    }
    finish_checkpoint(sandbox);
    return history_open(&sandbox->history, name, ret);
}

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

static int serve_checkpoint(struct request *request)
{
    struct checkpoint_options options = {0};
    struct checkpoint *checkpoint = NULL;
    int files_only = false, durable = false;
    TRY(message_unpack(&request->in, "{s?b s?s s?s s?b}", "durable", &durable, "message",
                       &options.message, "tag", &options.tag, "files_only", &files_only));
    options.files_only = files_only;
    options.partial = field_flag(request->in.body, "partial");
    int taken = sandbox_checkpoint(request->sandbox, &options, &checkpoint);
    request->sandbox->agent.lacks_checkpoint = taken < 0 && options.partial;
    TRY(taken);
    if (durable && options.partial)
        finish_checkpoint(request->sandbox);
    else if (durable)
        TRY(finish_whole(request->sandbox, checkpoint));
    auto_free char *lack = describe_lack("checkpoint", checkpoint);
    request->out.body = json_pack("{ss ss*}", "id", checkpoint->id, "warning", lack);
    if (!durable)
        return 0;
    const char *id = SHORT_TEXT("%s", checkpoint->id);
    int result = saver_sync(request->sandbox);
    return result < 0 ? fail_context(result, "checkpoint %s is taken, but is not durable", id) : 0;
}

static int serve_rollback(struct request *request)
{
    const char *name = NULL;
    int discard = false, rebuild = false, files_only = false;
    TRY(message_unpack(&request->in, "{s?b s?s s?b s?b}", "files_only", &files_only, "checkpoint",
                       &name, "discard", &discard, "rebuild", &rebuild));
    struct rollback rollback = {.discard = discard, .rebuild = rebuild, .files_only = files_only};
    finish_checkpoint(request->sandbox);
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

static int serve_remove(struct request *request)
{
    keeper_end(request->keeper, request->client->socket);
}

static int serve_find(struct request *request)
{
    const char *name;
    TRY(message_unpack(&request->in, "{ss}", "checkpoint", &name));
    return history_find(&request->sandbox->history, name, &(struct checkpoint *){NULL});
}

static int serve_news(struct request *request)
{
    struct agent *agent = &request->sandbox->agent;
    bool keeps = field_flag(request->in.body, "keep");
    auto_free char *news = keeps ? NULL : agent->news;
    agent->news = keeps ? agent->news : NULL;
    agent->is_listening = true;
    request->out.body =
        json_pack("{so sb}", "news", bytes_json(news ? news : "", news ? strlen(news) : 0),
                  "lacks_checkpoint", agent->lacks_checkpoint);
    return 0;
}

static int serve_stop(struct request *request)
{
    return keeper_stop(request->keeper, request->client->socket);
}

enum condition {
    ALWAYS,
    AFTER_TROUBLE, /* a failure since the last reply is reported first, once */
    WITH_JAIL,     /* that, and init must be alive */
};

static int check_ready(struct sandbox *sandbox, enum condition condition)
{
    if (condition != ALWAYS) {
        TRY(take_trouble(sandbox));
        files_refresh(&sandbox->live->files);
        TRY(instance_follow_host(sandbox->live));
    }
    if (condition == WITH_JAIL)
        TRY(seal_mount_again(sandbox));
    if (condition == WITH_JAIL && !sandbox->live->jail.init)
        return fail(-ESRCH, "it has lost its processes; roll it back to go on");
    return 0;
}

static const struct {
    const char *verb;
    int (*serve)(struct request *request);
    const char *doing; /* completes "cannot ... NAME" */
    enum condition runs;
} handlers[] = {
    {"checkpoint", serve_checkpoint, "checkpoint", AFTER_TROUBLE},
    {"rollback", serve_rollback, "roll back", AFTER_TROUBLE},
    {"exec", serve_exec, "run a command in", WITH_JAIL},
    {"release", serve_release, "release a command of", ALWAYS},
    {"stream", serve_stream, "reach a process of", WITH_JAIL},
    {"wait", serve_wait, "wait for a process of", WITH_JAIL},
    {"kill", serve_kill, "kill a process of", WITH_JAIL},
    {"resize", serve_resize, "resize a terminal of", WITH_JAIL},
    {"fork", serve_fork, "fork", AFTER_TROUBLE},
    {"log", serve_log, "list the checkpoints of", AFTER_TROUBLE},
    {"refusals", serve_refusals, "list the refusals of", ALWAYS},
    {"hidden", serve_hidden, "list what is hidden from", ALWAYS},
    {"ps", serve_ps, "list the processes of", WITH_JAIL},
    {"changes", serve_changes, "compare the files of", AFTER_TROUBLE},
    {"committed", serve_committed, "record a commit of", AFTER_TROUBLE},
    {"synced", serve_synced, "sync", WITH_JAIL},
    {"copy", serve_copy, "copy files of", WITH_JAIL},
    {"gc", serve_gc, "collect the garbage of", AFTER_TROUBLE},
    {"tag", serve_tag, "tag", AFTER_TROUBLE},
    {"size", serve_size, "measure", ALWAYS},
    {"news", serve_news, "ask for the news of", ALWAYS},
    {"find", serve_find, "look in", ALWAYS},
    {"export", serve_export, "export", AFTER_TROUBLE},
    {"import", serve_import, "import a delta on", AFTER_TROUBLE},
    {"stop", serve_stop, "stop", ALWAYS},
    {"remove", serve_remove, "remove", ALWAYS},
};

static int dispatch(struct request *request)
{
    const char *verb;
    TRY(message_unpack(&request->in, "{ss}", "verb", &verb));
    TRY(message_check_version(&request->in, SHORT_TEXT("sandbox \"%s\"", request->sandbox->name)));
    for (size_t i = 0; i < COUNT(handlers); i++) {
        if (strcmp(verb, handlers[i].verb) != 0)
            continue;
        int result = check_ready(request->sandbox, handlers[i].runs);
        if (result == 0)
            result = handlers[i].serve(request);
        if (result < 0)
            error_prefix("cannot %s \"%s\"", handlers[i].doing, request->sandbox->name);
        return result;
    }
    return fail(-EBADMSG, "malformed request: there is no verb \"%.80s\"", verb);
}

void request_serve(struct keeper *keeper, struct client *client)
{
    struct request request = {.keeper = keeper, .sandbox = &keeper->sandbox, .client = client};
    int received = message_receive(client->socket, &request.in);
    int result = received < 0 ? received : dispatch(&request);
    if (result != REPLY_LATER && received != -ECONNRESET)
        message_reply(client->socket, result, &request.out);
    if (received < 0) {
        serve_release(&request);
        close_fd(&client->socket);
    }
    sandbox_tidy(&keeper->sandbox);
    message_free(&request.in);
    message_free(&request.out);
}
