/* Requests about single files and directories. The bytes of each are a path, which may be relative
 * to where commands start. */
#include "engine/ops/entries.h"

#include "base/fields.h"
#include "base/io.h"
#include "daemon/requests.h"
#include "engine/jobs/environment.h"
#include "engine/jobs/users.h"
#include "jail/spawn.h"

/* Up to this many entries take no longer than a fork of the keeper. */
enum { SHORT_LISTING = 128 };

static char *path_of(struct request *request)
{
    buffer_add(&request->in.bytes, "", 0);
    return environment_directory(request->sandbox->confinement.policy, request->sandbox->live,
                                 request->in.bytes.at);
}

/* A sandbox that has a user shows only what that user may see. */
static int describe_in_child(struct request *request, void *context, buffer *findings)
{
    struct entry_query *query = context;
    const char *name = field_text(request->sandbox->confinement.policy, "user");
    scoped(account_free) struct account account = {0};
    struct user_ids user = {0};
    if (*name)
        TRY(user_find(query->root, name, &user, &account));
    if (!spawn_become(&user))
        return fail_errno("change user");
    query->most = ENTRIES_MAX;
    return entries_describe(query, findings);
}

static int pass_findings_on(struct request *request, void *context)
{
    (void)context;
    vec_free(&request->out.bytes);
    request->out.bytes = request->in.bytes;
    request->in.bytes = (buffer){0};
    return 0;
}

int serve_entries(struct request *request)
{
    auto_free char *path = path_of(request);
    struct entry_query query = {.root = request->sandbox->live->jail.root,
                                .path = path,
                                .most = SHORT_LISTING,
                                .inotify = request->in.fd_count ? request->in.fds[0] : -1,
                                .only_dirs = field_flag(request->in.body, "only_dirs")};
    TRY(message_unpack(&request->in, "{si s?i}", "depth", &query.depth, "events", &query.events));
    bool has_user = *field_text(request->sandbox->confinement.policy, "user");
    int result = has_user ? -E2BIG : entries_describe(&query, &request->out.bytes);
    if (result != -E2BIG)
        return result;
    return request_defer_to_child(request,
                                  (struct child_work){describe_in_child, &query, query.root},
                                  (struct sequel){.resume = pass_findings_on});
}

int serve_annotate(struct request *request)
{
    auto_free char *path = path_of(request);
    return entries_annotate(request->sandbox->live->jail.root, path,
                            field_text(request->in.body, "prefix"),
                            json_object_get(request->in.body, "values"));
}
