#include "serve/snapshots.h"

#include "base/fields.h"
#include "base/io.h"
#include "client/saved_templates.h"
#include "serve/guests.h"
#include "serve/handlers.h"
#include "serve/pages.h"

enum { PREFIX_LENGTH = 8 };

char *snapshot_stored_name(const struct server *server, const char *id)
{
    return format_string("%.*s-%s", PREFIX_LENGTH, server->identity, id);
}

int snapshot_find(const struct server *server, const char *id, json_t **record)
{
    auto_free char *name = snapshot_stored_name(server, id);
    json_auto_t *row = saved_template_find(name);
    *record = guest_record_from(server, json_object_get(row, "labels"));
    return *record ? 0 : fail(-ENOENT, "there is no snapshot \"%.100s\"", id);
}

static json_t *snapshot_json(const char *id)
{
    return json_pack("{ss s[s]}", "snapshotID", id, "names", id);
}

int answer_snapshot(struct rpc *rpc)
{
    char made_up[17], checkpoint[DELTABOX_ID_SIZE];
    const char *id = made_up;
    int with_memory = true;
    deltabox *sandbox = rpc->guest->sandbox;
    random_hex(made_up, sizeof made_up - 1);
    TRY(unpack_given(rpc->in, "{s?s s?b}", "name", &id, "memory", &with_memory));
    auto_free char *name = snapshot_stored_name(rpc->server, id);
    TRY(guest_check_running(rpc->guest));
    if (!with_memory)
        TRY(guest_checkpoint(rpc->guest, "snapshot", false, checkpoint));
    TRY(deltabox_template_save(sandbox, with_memory ? NULL : checkpoint, name));
    return reply_json(rpc, 201, snapshot_json(id));
}

static bool is_wanted(const json_t *query, const char *key, const char *value)
{
    return !*field_text(query, key) || strcmp(field_text(query, key), value) == 0;
}

static void add_if_wanted(const struct rpc *rpc, const json_t *row, page *rows)
{
    json_auto_t *record = guest_record_from(rpc->server, json_object_get(row, "labels"));
    auto_free char *prefix = snapshot_stored_name(rpc->server, "");
    if (!record || strncmp(field_text(row, "name"), prefix, strlen(prefix)) != 0)
        return;
    const char *id = field_text(row, "name") + strlen(prefix);
    auto_free char *source = guest_id_of(field_text(row, "source"), record);
    if (is_wanted(rpc->query, "name", id) && is_wanted(rpc->query, "sandboxID", source))
        page_add(rows, field_number(row, "time"), id, snapshot_json(id));
}

int answer_snapshots(struct rpc *rpc)
{
    auto_free char *text = NULL;
    scoped(page_free) page rows = {0};
    TRY(deltabox_template_list(&text));
    json_auto_t *all = json_loads(text, 0, NULL);
    for (size_t i = 0; i < json_array_size(all); i++)
        add_if_wanted(rpc, json_array_get(all, i), &rows);
    return page_reply(rpc, &rows);
}

int answer_snapshot_delete(struct rpc *rpc)
{
    json_auto_t *record = NULL;
    auto_free char *name = snapshot_stored_name(rpc->server, rpc->argument);
    TRY(snapshot_find(rpc->server, rpc->argument, &record));
    return deltabox_template_remove(name);
}
