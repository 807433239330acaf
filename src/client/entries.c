#include "client/entries.h"

#include "base/io.h"

static int ask_for_text(deltabox *sandbox, const char *path, json_t *query, int inotify,
                        buffer *text)
{
    auto_message struct message request = {query, .fds = {inotify}, .fd_count = inotify >= 0};
    auto_message struct message reply = {0};
    json_object_set_new(query, "verb", json_string("entries"));
    buffer_add_string(&request.bytes, path);
    int result = handle_exchange(sandbox, &request, &reply);
    request.fd_count = 0; /* it stays the caller's */
    TRY(result);
    buffer_add(text, reply.bytes.at, reply.bytes.count);
    return 0;
}

int entries_ask(deltabox *sandbox, const char *path, json_t *query, int inotify, json_t **rows)
{
    auto_vec buffer text = {0};
    TRY(ask_for_text(sandbox, path, query, inotify, &text));
    *rows = json_loadb(text.at, text.count, JSON_ALLOW_NUL, NULL);
    return *rows ? 0 : fail(-EBADMSG, "the reply is malformed");
}

int entries_set_attributes(deltabox *sandbox, const char *path, const char *prefix, json_t *values)
{
    auto_message struct message request = {
        .body = json_pack("{ss ss sO}", "verb", "annotate", "prefix", prefix, "values", values)};
    buffer_add_string(&request.bytes, path);
    return handle_exchange(sandbox, &request, NULL);
}

int deltabox_stat(deltabox *sandbox, const char *path, char **json)
{
    json_auto_t *rows = NULL;
    TRY(entries_ask(sandbox, path, json_pack("{si}", "depth", 0), -1, &rows));
    *json = json_dumps(json_array_get(rows, 0), JSON_COMPACT);
    return *json ? 0 : fail(-EBADMSG, "the reply is malformed");
}

int deltabox_list_dir(deltabox *sandbox, const char *path, int depth, char **json)
{
    buffer text = {0};
    if (depth < 1)
        return fail(-EINVAL, "a depth is at least 1");
    TRY(ask_for_text(sandbox, path, json_pack("{si}", "depth", depth), -1, &text));
    *json = text.at;
    return 0;
}
