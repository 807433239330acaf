#include "daemon/requests.h"

#include "base/io.h"
#include "base/text.h"

static int serve_checkpoint(struct request *request)
{
    struct checkpoint_options options = {0};
    struct checkpoint *checkpoint = NULL;
    int files_only = false;
    TRY(message_unpack(&request->in, "{s?s s?s s?b}", "message", &options.message, "tag",
                       &options.tag, "files_only", &files_only));
    options.files_only = files_only;
    TRY(sandbox_checkpoint(request->sandbox, &options, &checkpoint));
    request->out.body = json_pack("{ss}", "id", checkpoint->id);
    return 0;
}

static int serve_rollback(struct request *request)
{
    const char *name = NULL;
    int discard = false, rebuild = false;
    TRY(message_unpack(&request->in, "{s?s s?b s?b}", "checkpoint", &name, "discard", &discard,
                       "rebuild", &rebuild));
    struct rollback rollback = {.discard = discard, .rebuild = rebuild};
    TRY(history_find(&request->sandbox->history, name, &rollback.target));
    int result = sandbox_rollback(request->sandbox, &rollback);
    auto_free char *warning = rollback.warning;
    TRY(result);
    request->out.body = json_pack("{ss ss* so* sb sI}", "id", rollback.target->id, "undo",
                                  rollback.undo ? rollback.undo->id : NULL, "warning",
                                  warning ? printable_json(warning) : NULL, "remounted",
                                  rollback.remounted, "rebuilt", (json_int_t)rollback.rebuilt);
    return 0;
}

static int serve_remove(struct request *request)
{
    keeper_end(request->keeper, request->client->socket);
}

static const struct {
    const char *verb;
    int (*serve)(struct request *request);
    const char *doing; /* completes "cannot ... NAME" */
    bool needs_jail;
} handlers[] = {
    {"checkpoint", serve_checkpoint, "checkpoint", false},
    {"rollback", serve_rollback, "roll back", false},
    {"exec", serve_exec, "run a command in", true},
    {"release", serve_release, "release a command of", false},
    {"stream", serve_stream, "reach a process of", true},
    {"wait", serve_wait, "wait for a process of", true},
    {"kill", serve_kill, "kill a process of", true},
    {"fork", serve_fork, "fork", false},
    {"log", serve_log, "list the checkpoints of", false},
    {"ps", serve_ps, "list the processes of", true},
    {"changes", serve_changes, "compare the files of", false},
    {"committed", serve_committed, "record a commit of", false},
    {"copy", serve_copy, "copy files of", true},
    {"gc", serve_gc, "collect the garbage of", false},
    {"tag", serve_tag, "tag", false},
    {"size", serve_size, "measure", false},
    {"remove", serve_remove, "remove", false},
};

static int dispatch(struct request *request)
{
    const char *verb;
    TRY(message_unpack(&request->in, "{ss}", "verb", &verb));
    for (size_t i = 0; i < COUNT(handlers); i++) {
        if (strcmp(verb, handlers[i].verb) != 0)
            continue;
        auto_free char *trouble = NULL;
        if (handlers[i].serve != serve_release && handlers[i].serve != serve_size &&
            handlers[i].serve != serve_remove) {
            trouble = request->sandbox->trouble;
            request->sandbox->trouble = NULL;
        }
        int result = trouble ? fail(-EIO, "%s", trouble)
                     : handlers[i].needs_jail && !request->sandbox->live->jail.init
                         ? fail(-ESRCH, "it has lost its processes; roll it back to go on")
                         : handlers[i].serve(request);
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
