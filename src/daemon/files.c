/* Requests about files and storage. */
#include "base/fields.h"
#include "base/io.h"
#include "base/text.h"
#include "daemon/requests.h"
#include "engine/compare/changes.h"
#include "engine/live/consumption.h"
#include "engine/ops/transfer.h"

static int finish_copy(struct request *request, void *transfer, buffer *findings)
{
    (void)request, (void)findings;
    return transfer_finish(transfer);
}

int serve_copy(struct request *request)
{
    int inward;
    auto_vec string_list paths = {0};
    TRY(message_unpack(&request->in, "{sb}", "inward", &inward));
    unpack_strings(&request->in.bytes, &paths);
    if (request->in.fd_count != 1 || paths.count != 2 || *paths.at[0] != '/')
        return fail(-EBADMSG, "malformed request: it needs two paths");
    scoped(transfer_release) struct transfer transfer = {0};
    int result = transfer_begin(&transfer, request->sandbox, request->in.fds[0], paths.at[0],
                                paths.at[1], inward);
    if (result <= 0)
        return result;
    return request_defer_to_child(
        request, (struct child_work){finish_copy, &transfer, transfer.target.dir->dir},
        (struct sequel){0});
}

/* The context is the checkpoint, and the one that it is a delta on. */
static int write_archive(struct request *request, void *context, buffer *findings)
{
    struct checkpoint **checkpoints = context;
    (void)findings;
    return sandbox_export(request->sandbox, checkpoints[0], checkpoints[1], request->in.fds[0]);
}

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
    TRY(sandbox_open_checkpoint(sandbox, name, &(struct checkpoint_options){.message = "export"},
                                &checkpoint));
    if (since)
        TRY(history_open(&sandbox->history, since_id, &since));
    request->out.body = json_pack("{ss}", "id", checkpoint->id);
    return request_defer_to_child(
        request, (struct child_work){write_archive, (struct checkpoint *[]){checkpoint, since}, 0},
        (struct sequel){0});
}

static int delete_garbage(struct request *request, void *context, buffer *findings)
{
    (void)context, (void)findings;
    sandbox_gc_delete(request->sandbox);
    return 0;
}

struct collection {
    int64_t deadline;
    bool has_files;   /* to delete */
    uint64_t dropped; /* the sizes of the checkpoints, if ancestors were among them */
};

static int collect_garbage(struct request *request, void *context)
{
    struct sandbox *sandbox = request->sandbox;
    const struct collection *collection = context;
    TRY(sandbox_gc_collect(sandbox, collection->dropped ? UNSHARE_OWN : UNSHARE_NONE));
    if (collection->dropped)
        sandbox_gc_recount(sandbox, collection->dropped);
    if (!blob_dir_sweep_due(sandbox->store) && !collection->has_files)
        return delete_garbage(request, NULL, NULL);
    return request_defer_to_child(request,
                                  (struct child_work){delete_garbage, NULL, sandbox->volumes.dir},
                                  (struct sequel){0});
}

/* A saver that is never at rest is waited for within the loop, in the end. */
static bool is_saver_at_rest(const struct request *request, void *context)
{
    const struct saver *saver = &request->sandbox->saver;
    const struct collection *collection = context;
    return (!saver->is_dumping && !saver->is_syncing) || monotonic_ns() > collection->deadline;
}

/* It takes the due sweep for itself, since the client waits until the files are gone. */
int serve_gc(struct request *request)
{
    enum { PATIENCE_SECONDS = 10 };
    struct sandbox *sandbox = request->sandbox;
    auto_vec string_list wanted = {0};
    unpack_strings(&request->in.bytes, &wanted);
    int last = 0;
    TRY(message_unpack(&request->in, "{s?i}", "last", &last));
    uint64_t size = sandbox->history.size;
    int dropped = sandbox_gc_drop(sandbox, &wanted, last > 0 ? (size_t)last : 0);
    TRY(dropped);
    sandbox_prune_bases(sandbox);
    sandbox_prune_syncs(sandbox);
    saver_start_sync(sandbox);
    request->out.body = json_pack("{si}", "dropped", dropped);
    struct collection *collection = allocate(1, sizeof *collection);
    collection->deadline = monotonic_ns() + PATIENCE_SECONDS * 1000000000LL;
    collection->dropped =
        last > 0 && size > sandbox->history.size ? size - sandbox->history.size : 0;
    collection->has_files = blob_dir_sweep_due(sandbox->store);
    return request_defer(request,
                         (struct sequel){collect_garbage, free, collection, is_saver_at_rest});
}

int serve_size(struct request *request)
{
    struct sandbox *sandbox = request->sandbox;
    struct consumption now = consumption_of(&sandbox->live->jail, true);
    history_measure(&sandbox->history);
    request->out.body =
        json_pack("{si sI sI sf sI sI}", "pid", getpid(), "checkpoints",
                  (json_int_t)sandbox->history.all.count, "size", (json_int_t)sandbox->history.size,
                  "cpu_time", sandbox->past_cpu_time + now.cpu_time, "memory",
                  (json_int_t)now.memory, "processes", (json_int_t)now.processes);
    if (field_flag(request->in.body, "written"))
        json_object_set_new(
            request->out.body, "written",
            json_integer((json_int_t)disk_limit_measure(sandbox->live, sandbox->location.dir)));
    return 0;
}
