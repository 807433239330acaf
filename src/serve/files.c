/* E2B's service of files, and downloads. */
#include "base/fields.h"
#include "base/io.h"
#include "client/entries.h"
#include "serve/entries.h"
#include "serve/guests.h"
#include "serve/handlers.h"
#include "serve/scripts.h"
#include "serve/stream.h"

static int reply_entry(struct rpc *rpc, const char *path)
{
    json_t *entry = NULL;
    TRY(entry_find(rpc->guest->sandbox, path, &entry));
    return reply_json(rpc, 200, json_pack("{so}", "entry", entry));
}

int answer_stat(struct rpc *rpc)
{
    auto_free char *path = NULL;
    TRY(rpc_path(rpc, rpc->in, "path", &path));
    return reply_entry(rpc, path);
}

int answer_list_dir(struct rpc *rpc)
{
    auto_free char *path = NULL;
    json_auto_t *rows = NULL;
    json_int_t depth = 1;
    TRY(unpack_given(rpc->in, "{s?I}", "depth", &depth));
    TRY(rpc_path(rpc, rpc->in, "path", &path));
    depth = depth < 1 ? 1 : depth < INT_MAX ? depth : INT_MAX;
    TRY(entries_ask(rpc->guest->sandbox, path, json_pack("{sI}", "depth", depth), -1, &rows));
    for (size_t i = 0; i < json_array_size(rows); i++)
        json_array_set_new(rows, i, entry_json(json_array_get(rows, i)));
    return reply_json(rpc, 200, json_pack("{sO}", "entries", rows));
}

int answer_make_dir(struct rpc *rpc)
{
    auto_free char *path = NULL;
    TRY(rpc_path(rpc, rpc->in, "path", &path));
    TRY(script_run(rpc,
                   SCRIPT("[ ! -d \"$1\" ] || refuse %d \"$1 exists\"; parents \"$1/.\"", EEXIST),
                   path, NULL, NULL));
    return reply_entry(rpc, path);
}

/* An empty path would be the directory that commands start in. */
static int named_path(struct rpc *rpc, const char *key, char **path)
{
    return *field_text(rpc->in, key) ? rpc_path(rpc, rpc->in, key, path)
                                     : fail(-EINVAL, "bad request: it has no %s", key);
}

int answer_move(struct rpc *rpc)
{
    auto_free char *source = NULL;
    auto_free char *destination = NULL;
    json_auto_t *found = NULL;
    TRY(named_path(rpc, "source", &source));
    TRY(named_path(rpc, "destination", &destination));
    TRY(entry_find(rpc->guest->sandbox, source, &found));
    TRY(script_run(rpc, "parents \"$2\" && exec mv -fT -- \"$1\" \"$2\"", source, destination,
                   NULL));
    return reply_entry(rpc, destination);
}

int answer_remove(struct rpc *rpc)
{
    auto_free char *path = NULL;
    TRY(named_path(rpc, "path", &path));
    return script_run(rpc, "exec rm -rf -- \"$1\"", path, NULL, NULL);
}

static int on_content(void *stream, int number, const void *data, size_t size)
{
    (void)number;
    return stream_write(*(int *)stream, data, size);
}

static int produce_file(struct rpc *rpc, int stream)
{
    auto_free char *path = NULL;
    TRY(rpc_path(rpc, rpc->query, "path", &path));
    return script_run(rpc,
                      SCRIPT("[ ! -e \"$1\" ] || [ -f \"$1\" ] || refuse %d \"$1 is not a file\"\n"
                             "case $1 in -) set ./-; esac; exec cat -- \"$1\"",
                             EISDIR),
                      path, NULL, &(struct deltabox_io){.output = on_content, .context = &stream});
}

int answer_download(struct rpc *rpc)
{
    return stream_produce(rpc, "application/octet-stream", produce_file);
}
