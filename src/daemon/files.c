/* Requests about files and storage. */
#include "base/io.h"
#include "base/text.h"
#include "daemon/requests.h"
#include "engine/compare/changes.h"
#include <signal.h>
#include <sys/prctl.h>

int serve_copy(struct request *request)
{
    int inward;
    auto_vec string_list paths = {0};
    TRY(message_unpack(&request->in, "{sb}", "inward", &inward));
    unpack_strings(&request->in.bytes, &paths);
    if (request->in.fd_count != 1 || paths.count != 2 || *paths.at[0] != '/')
        return fail(-EBADMSG, "malformed request: it needs two paths");
    return sandbox_transfer(request->sandbox, request->in.fds[0], paths.at[0], paths.at[1], inward);
}

/* A child does it, so that the sandbox is served meanwhile. */
int serve_export(struct request *request)
{
    struct sandbox *sandbox = request->sandbox;
    struct checkpoint *checkpoint = NULL, *since = NULL;
    const char *name = NULL, *since_name = NULL;
    TRY(message_unpack(&request->in, "{s?s s?s}", "checkpoint", &name, "since", &since_name));
    if (request->in.fd_count != 1)
        return fail(-EBADMSG, "malformed request: it needs a file");
    if (since_name)
        TRY(history_find(&sandbox->history, since_name, &since));
    const char *since_id = SHORT_TEXT("%s", since ? since->id : "");
    TRY(sandbox_open_checkpoint(sandbox, name, "export", &checkpoint));
    if (since)
        TRY(history_open(&sandbox->history, since_id, &since));
    pid_t pid =
        store_fork_reader(sandbox->store, (int[]){request->in.fds[0], request->client->socket}, 2);
    if (pid != 0)
        return pid < 0 ? pid : REPLY_LATER;
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    int result = sandbox_export(sandbox, checkpoint, since, request->in.fds[0]);
    close_others(&request->client->socket, 1); /* the archive, and the locks on packs */
    request->out.body = json_pack("{ss}", "id", checkpoint->id);
    message_reply(request->client->socket,
                  result < 0 ? fail_context(result, "cannot export \"%s\"", sandbox->location.name)
                             : 0,
                  &request->out);
    _exit(0);
}

int serve_gc(struct request *request)
{
    auto_vec string_list wanted = {0};
    unpack_strings(&request->in.bytes, &wanted);
    commits_drop_offer(&request->sandbox->commits);
    int dropped = sandbox_gc(request->sandbox, &wanted);
    TRY(dropped);
    sandbox_prune_bases(request->sandbox);
    request->out.body = json_pack("{si}", "dropped", dropped);
    return 0;
}

int serve_size(struct request *request)
{
    history_measure(&request->sandbox->history);
    request->out.body = json_pack("{si sI sI}", "pid", getpid(), "checkpoints",
                                  (json_int_t)request->sandbox->history.all.count, "size",
                                  (json_int_t)request->sandbox->history.size);
    return 0;
}
