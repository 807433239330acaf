/* Moving files in and out. */
#include "base/error.h"
#include "client/handle.h"
#include "client/origin.h"
#include "client/paths.h"

/* A command inside does it, with the sandbox's own rights. */
static int run_on_file(deltabox *sandbox, const char *script, const char *path,
                       const struct deltabox_io *io, struct deltabox_output *output)
{
    struct deltabox_command command = {
        .argv = (const char *[]){"/bin/sh", "-c", script, "sh", path, NULL},
        .env = (const char *[]){"PATH=/usr/bin:/bin", NULL},
    };
    scoped(deltabox_result_free) struct deltabox_result result = {0};
    TRY(deltabox_exec(sandbox, &command, io, &result));
    if (result.exit_code == 100)
        return fail(-ENOENT, "there is no file %s in \"%s\"", path, sandbox->name);
    if (result.exit_code)
        return fail(-EIO, "cannot %s %s in \"%s\": %.*s", output ? "read" : "write", path,
                    sandbox->name, (int)strcspn(result.err.data, "\n"), result.err.data);
    if (output) {
        *output = result.out;
        result.out.data = NULL;
    }
    return 0;
}

int deltabox_write_file(deltabox *sandbox, const char *path, const void *data, size_t size)
{
    return run_on_file(sandbox,
                       "case $1 in ?*/*) [ -d \"${1%/*}\" ] || mkdir -p -- \"${1%/*}\" || exit; "
                       "esac; exec cat >\"$1\"",
                       path, &(struct deltabox_io){.input = data, .input_size = size}, NULL);
}

int deltabox_read_file(deltabox *sandbox, const char *path, struct deltabox_output *content)
{
    return run_on_file(sandbox,
                       "[ -e \"$1\" ] || exit 100; [ -f \"$1\" ] || "
                       "{ echo 'it is not a regular file' >&2; exit 1; }; exec cat <\"$1\"",
                       path, &(struct deltabox_io){.limit = SIZE_MAX}, content);
}

static int copy(deltabox *sandbox, const char *host_path, const char *path, bool inward)
{
    auto_message struct message request = {
        .body = json_pack("{ss sb}", "verb", "copy", "inward", inward)};
    auto_free char *absolute = absolute_path(host_path);
    buffer_add_string(&request.bytes, absolute);
    buffer_add_string(&request.bytes, path);
    TRY(origin_attach_root(&request));
    return handle_exchange(sandbox, &request, NULL);
}

int deltabox_copy_in(deltabox *sandbox, const char *host_path, const char *path)
{
    return copy(sandbox, host_path, path, true);
}

int deltabox_copy_out(deltabox *sandbox, const char *path, const char *host_path)
{
    return copy(sandbox, host_path, path, false);
}
