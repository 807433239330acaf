#include "serve/scripts.h"

#include <signal.h>

#include "base/fields.h"
#include "base/io.h"
#include "base/text.h"
#include "serve/guests.h"

/* Exit codes from here on are errnos. */
enum { REFUSED = 200 };

static const char functions[] =
    "own() { [ -z \"$OWNER\" ] || chown -h -- \"$OWNER\" \"$1\"; }\n"
    "parents() { case $1 in ?*/*) [ -d \"${1%/*}\" ] || { parents \"${1%/*}\" &&\n"
    "    { mkdir -- \"${1%/*}\" || [ -d \"${1%/*}\" ]; } && own \"${1%/*}\"; }; esac; }\n"
    "refuse() { printf '%s\\n' \"$2\" >&2; exit $((200 + $1)); }\n";

struct attempt {
    const char *script, *path, *other;
    const struct deltabox_io *io;
    const char *user, *owner;
    buffer output, complaint;
};

static void attempt_free(struct attempt *attempt)
{
    vec_free(&attempt->output);
    vec_free(&attempt->complaint);
}

static int on_output(void *context, int stream, const void *data, size_t size)
{
    struct attempt *attempt = context;
    buffer *kept = stream == 1 ? &attempt->output : &attempt->complaint;
    if (stream == 1 && attempt->io && attempt->io->output)
        return attempt->io->output(attempt->io->context, stream, data, size);
    buffer_add(kept, data, size < PATH_MAX - kept->count ? size : PATH_MAX - kept->count);
    return 0;
}

/* The tools tell their errno only in words. */
static int cause_of(int exit_code, const char *complaint)
{
    static const int causes[] = {EACCES, EPERM,  EROFS,  ENOSPC,    EDQUOT, EFBIG,       ENOTDIR,
                                 EISDIR, EEXIST, ENOENT, ENOTEMPTY, ELOOP,  ENAMETOOLONG};
    if (exit_code > REFUSED)
        return exit_code - REFUSED;
    if (exit_code == 128 + SIGXFSZ)
        return EFBIG;
    for (size_t i = 0; i < COUNT(causes); i++)
        if (strstr(complaint, strerror(causes[i])))
            return causes[i] == EEXIST ? ENOTDIR : causes[i];
    return EIO;
}

static int try(struct rpc *rpc, struct attempt *attempt)
{
    auto_free char *text = format_string("%s%s", functions, attempt->script);
    struct deltabox_command command = {
        .argv = (const char *[]){"/bin/sh", "-c", text, "sh", attempt->path, attempt->other, NULL},
        .env = (const char *[]){"PATH=/usr/bin:/bin", "LC_ALL=C",
                                SHORT_TEXT("OWNER=%.40s", attempt->owner ?: ""), NULL},
        .user = attempt->user};
    struct deltabox_io io = attempt->io ? *attempt->io : (struct deltabox_io){0};
    scoped(deltabox_result_free) struct deltabox_result result = {0};
    io.output = on_output;
    io.context = attempt;
    buffer_add(&attempt->output, "", 0);
    buffer_add(&attempt->complaint, "", 0);
    TRY(deltabox_exec(rpc->guest->sandbox, &command, &io, &result));
    const char *complaint = attempt->complaint.at;
    if (result.exit_code && !*complaint)
        return fail(-cause_of(result.exit_code, ""), "%s: exit status %d", attempt->path,
                    result.exit_code);
    return result.exit_code ? fail(-cause_of(result.exit_code, complaint), "%.*s",
                                   (int)strcspn(complaint, "\n"), complaint)
                            : 0;
}

int script_run(struct rpc *rpc, const char *script, const char *path, const char *other,
               const struct deltabox_io *io)
{
    auto_free char *user = NULL;
    TRY(rpc_user(rpc, &user));
    scoped(attempt_free) struct attempt first = {script, path, other, io, .user = user};
    int result = try(rpc, &first);
    if ((result != -EACCES && result != -EPERM) || rpc->guest->only_user)
        return result;
    scoped(attempt_free) struct attempt ids = {"printf %s:%s $(id -u) $(id -g)", "", .user = user};
    TRY(try(rpc, &ids));
    scoped(attempt_free) struct attempt second = {script, path, other,
                                                  io,     "0",  .owner = ids.output.at};
    return try(rpc, &second);
}

int path_expand(struct rpc *rpc, const char *given, char **path)
{
    auto_free char *user = NULL;
    bool has_tilde = path_below(given, "~");
    TRY(rpc_user(rpc, &user));
    if (!has_tilde && !(user && *given && *given != '/'))
        return *path = copy_string(given), 0;
    scoped(attempt_free) struct attempt home = {"printf %s \"$HOME\"", "", .user = user};
    TRY(try(rpc, &home));
    *path = format_string(has_tilde ? "%s%s" : "%s/%s", home.output.at, given + has_tilde);
    return 0;
}

int rpc_path(struct rpc *rpc, const json_t *holder, const char *key, char **path)
{
    const json_t *given = json_object_get(holder, key);
    if (given && (!json_is_string(given) || json_string_length(given) >= PATH_MAX))
        return fail(-EINVAL, "bad request: %s is a path of less than %d bytes", key, PATH_MAX);
    if (!*field_text(holder, key))
        return *path = copy_string("."), 0;
    return path_expand(rpc, field_text(holder, key), path);
}
