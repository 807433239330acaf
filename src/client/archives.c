/* Export and import. */
#include "base/home.h"
#include "base/io.h"
#include "base/label.h"
#include "client/handle.h"
#include "client/launch.h"
#include "client/origin.h"
#include "client/policy.h"
#include "client/secrets.h"

int deltabox_export(deltabox *sandbox, const char *checkpoint, const char *since, int fd,
                    char id[DELTABOX_ID_SIZE])
{
    json_t *body = with_text(
        with_text(json_pack("{ss}", "verb", "export"), "checkpoint", checkpoint), "since", since);
    auto_message struct message request = {.body = body, .fds = {dup(fd)}, .fd_count = 1};
    auto_message struct message reply = {0};
    const char *exported;
    TRY(handle_exchange(sandbox, &request, &reply));
    TRY(message_unpack(&reply, "{ss}", "id", &exported));
    format_into(id, DELTABOX_ID_SIZE, "%s", exported);
    return 0;
}

/* Those that run are asked first. One that lacks the checkpoint has read nothing. */
static int import_delta(const char *store, const char *since, const struct message *request,
                        struct message *reply)
{
    scoped(handles_close) handle_list handles = {0};
    handles_find(store, &handles);
    for (size_t i = 0; i < 2 * handles.count; i++) {
        deltabox *handle = handles.at[i < handles.count ? i : i - handles.count];
        handle->as_found = i < handles.count;
        if (handle_call(handle, json_pack("{ss ss}", "verb", "find", "checkpoint", since), NULL) ==
            0)
            return handle_exchange(handle, request, reply);
    }
    return fail(-ENOENT, "the archive is a delta on checkpoint %s, which no sandbox here has",
                since);
}

int deltabox_import(const struct deltabox_options *options, int fd, deltabox **sandbox)
{
    struct label label;
    auto_message struct message request = {.fds = {dup(fd)}, .fd_count = 1};
    auto_message struct message reply = {0};
    auto_free char *store = NULL;
    TRY(options_pack(options, "import", NULL, &request));
    if (json_object_get(json_object_get(request.body, "policy"), "template"))
        return fail(-EINVAL, "a sandbox comes from an archive or from a template, and not both");
    TRY(label_read(fd, &label));
    TRY(home_find(&store));
    if (*label.since && options && !policy_is_only_lease(options->policy, options->config))
        return fail(-EINVAL,
                    "a delta gets the policy of the sandbox that has its earlier checkpoint");
    TRY(secrets_attach(&request));
    json_object_set_new(request.body, "since", json_string(label.since));
    TRY(*label.since ? import_delta(store, label.since, &request, &reply)
                     : daemon_call(store, &request, &reply));
    const char *name;
    TRY(*label.since ? message_unpack(&reply, "{s[s]}", "names", &name)
                     : message_unpack(&reply, "{ss}", "name", &name));
    *sandbox = handle_new(store, name);
    return 0;
}
