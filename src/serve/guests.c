#include "serve/guests.h"

#include "base/fields.h"
#include "base/io.h"
#include "serve/tokens.h"
#include "serve/watcher.h"

/* The server ends a guest on time, and the engine only if there is no server. */
enum { GRACE_SECONDS = 2 };

/* Where it is, or would be. */
static size_t place_of(const struct server *server, const char *id, bool *is_there)
{
    size_t low = 0, high = server->guests.count;
    while (low < high) {
        size_t middle = (low + high) / 2;
        if (strcmp(server->guests.at[middle]->id, id) < 0)
            low = middle + 1;
        else
            high = middle;
    }
    *is_there = low < server->guests.count && strcmp(server->guests.at[low]->id, id) == 0;
    return low;
}

char *guest_id_of(const char *name, const json_t *record)
{
    return format_string("%s-%s", name, field_text(record, "nonce"));
}

struct guest *guest_add(struct server *server, deltabox *sandbox, json_t *record)
{
    struct guest *guest = allocate(1, sizeof *guest);
    const char *user = json_string_value(json_object_get(server->policy, "user"));
    *guest = (struct guest){.server = server,
                            .sandbox = sandbox,
                            .id = guest_id_of(sandbox->name, record),
                            .only_user = user
                                             ?: field_flag(record, "hasImage") ? NULL
                                                                               : "",
                            .holders = 2,
                            .changing = PTHREAD_MUTEX_INITIALIZER,
                            .lock = PTHREAD_MUTEX_INITIALIZER,
                            .record = json_incref(record),
                            .commands = json_object(),
                            .samples = json_array(),
                            .taps_lock = PTHREAD_MUTEX_INITIALIZER,
                            .watchers_lock = PTHREAD_MUTEX_INITIALIZER};
    sandbox->as_found = sandbox->is_served = true;
    token_of(server, guest->id, guest->token);
    auto_locked(&server->lock);
    size_t place = place_of(server, guest->id, &(bool){false});
    vec_insert(&server->guests, place, guest);
    return guest;
}

int guests_adopt(struct server *server)
{
    auto_free char *wanted = format_string("{\"" LABEL_SERVER "\": \"%s\"}", server->identity);
    auto_free char *text = NULL;
    TRY(deltabox_list_with(wanted, &text));
    json_auto_t *rows = json_loads(text, 0, NULL);
    for (size_t i = 0; i < json_array_size(rows); i++) {
        const json_t *row = json_array_get(rows, i);
        json_auto_t *record = guest_record_from(server, json_object_get(row, "labels"));
        scoped(guest_release) struct guest *guest =
            record ? guest_add(server, handle_new(server->store, field_text(row, "name")), record)
                   : NULL;
        if (guest && strcmp(field_text(row, "state"), "running") != 0)
            guest_set_state(guest, GUEST_PAUSED);
    }
    return 0;
}

int guests_promise(struct server *server, long count)
{
    auto_locked(&server->lock);
    if (count > 0 &&
        server->guests.count + server->promised + (size_t)count > server->most_sandboxes)
        return fail(-EUSERS, "this server keeps at most %zu sandboxes", server->most_sandboxes);
    server->promised += (size_t)count;
    return 0;
}

struct guest *guest_hold(struct guest *guest)
{
    guest->holders++;
    return guest;
}

static int fail_as_gone(int code, const char *id)
{
    return fail(code, "the sandbox \"%.100s\" was not found", id);
}

int guest_find(struct server *server, const char *id, struct guest **guest)
{
    bool is_there;
    auto_locked(&server->lock);
    size_t place = place_of(server, id, &is_there);
    if (!is_there)
        return fail_as_gone(-ENOENT, id);
    *guest = guest_hold(server->guests.at[place]);
    return 0;
}

void guests_hold_all(struct server *server, guest_list *guests)
{
    auto_locked(&server->lock);
    vec_each(guest, &server->guests)
        vec_push(guests, guest_hold(*guest));
}

void guest_release(struct guest **pointer)
{
    struct guest *guest = *pointer;
    *pointer = NULL;
    if (!guest || --guest->holders)
        return;
    vec_each(watcher, &guest->watchers)
        watcher_free(*watcher);
    vec_free(&guest->watchers);
    vec_free(&guest->taps);
    deltabox_close(guest->sandbox);
    json_decref(guest->record);
    json_decref(guest->commands);
    json_decref(guest->samples);
    free(guest->id);
    free(guest);
}

void guests_release(guest_list *guests)
{
    vec_each(guest, guests)
        guest_release(guest);
    vec_free(guests);
}

void guest_forget(struct guest *guest)
{
    struct server *server = guest->server;
    bool is_there;
    guest_set_state(guest, GUEST_GONE);
    auto_locked(&server->lock);
    size_t place = place_of(server, guest->id, &is_there);
    if (!is_there)
        return;
    vec_remove(&server->guests, place);
    guest->holders--; /* the caller holds it too */
}

enum guest_state guest_state(struct guest *guest)
{
    auto_locked(&guest->lock);
    return guest->state;
}

void guest_set_state(struct guest *guest, enum guest_state state)
{
    auto_locked(&guest->lock);
    guest->state = guest->state == GUEST_GONE ? GUEST_GONE : state;
}

json_t *guest_record(struct guest *guest)
{
    auto_locked(&guest->lock);
    return json_incref(guest->record);
}

json_t *guest_labels(const struct server *server, const json_t *record)
{
    json_auto_t *rest = json_copy((json_t *)record);
    json_t *labels = json_copy(json_object_get(record, "metadata"));
    json_object_del(rest, "metadata");
    auto_free char *text = must(json_dumps(rest, JSON_COMPACT));
    json_object_set_new(labels, LABEL_SERVER, json_string(server->identity));
    json_object_set_new(labels, LABEL_RECORD, json_string(text));
    return labels;
}

json_t *guest_record_from(const struct server *server, json_t *labels)
{
    json_auto_t *record = json_loads(field_text(labels, LABEL_RECORD), 0, NULL);
    if (!json_is_object(record) || strcmp(field_text(labels, LABEL_SERVER), server->identity) != 0)
        return NULL;
    json_t *metadata = json_copy(labels);
    json_object_del(metadata, LABEL_SERVER);
    json_object_del(metadata, LABEL_RECORD);
    json_object_set_new(record, "metadata", metadata);
    return json_incref(record);
}

double guest_ttl(const json_t *record)
{
    double left = field_number(record, "ends") - wall_seconds();
    if (field_flag(record, "paused"))
        return field_number(record, "pausedRetentionSeconds");
    return field_flag(record, "autoPause") ? 0 : (left > 0 ? left : 0) + GRACE_SECONDS;
}

int guest_update(struct guest *guest, json_t *fields)
{
    json_auto_t *record = json_copy(guest->record);
    json_object_update_new(record, fields);
    json_auto_t *change = json_pack("{so sf}", "labels", guest_labels(guest->server, record), "ttl",
                                    guest_ttl(record));
    auto_free char *text = must(json_dumps(change, 0));
    auto_free char *policy = NULL;
    TRY(deltabox_policy(guest->sandbox, text, &policy));
    auto_locked(&guest->lock);
    json_decref(guest->record);
    guest->record = json_incref(record);
    return 0;
}

int guest_check_running(struct guest *guest)
{
    enum guest_state state = guest_state(guest);
    if (state == GUEST_PAUSED)
        return fail(-EHOSTDOWN,
                    "the sandbox \"%s\" is paused, and was not found among those that "
                    "run; connect to it",
                    guest->id);
    return state == GUEST_GONE ? fail_as_gone(-EHOSTDOWN, guest->id) : 0;
}

int guest_checkpoint(struct guest *guest, const char *message, bool with_memory,
                     char id[DELTABOX_ID_SIZE])
{
    auto_message struct message reply = {0};
    TRY(handle_call(guest->sandbox,
                    json_pack("{ss ss sb sb}", "verb", "checkpoint", "message", message,
                              "files_only", !with_memory, "expires", true),
                    &reply));
    format_into(id, DELTABOX_ID_SIZE, "%s", field_text(reply.body, "id"));
    return 0;
}

/* The second try is on a new connection, which tells a stopped sandbox from a removed one. */
enum guest_state guest_probe(struct guest *guest)
{
    int found = -ECONNRESET;
    for (int tries = 2; tries && found == -ECONNRESET && guest_state(guest) != GUEST_GONE; tries--)
        CLEAN_UP(found = handle_call(guest->sandbox, json_pack("{ss}", "verb", "refusals"), NULL));
    if (found == -ENOENT)
        guest_forget(guest);
    else if (found == -ECONNREFUSED)
        guest_set_state(guest, GUEST_PAUSED);
    return guest_state(guest);
}

int guest_explain(struct guest *guest, int result)
{
    bool is_doubtful = result == -ENOENT || result == -ECONNRESET || result == -ECONNREFUSED;
    return is_doubtful && guest_probe(guest) != GUEST_RUNNING ? guest_check_running(guest) : result;
}

void guest_renew_watchers(struct guest *guest)
{
    auto_locked(&guest->watchers_lock);
    vec_each(watcher, &guest->watchers)
        watcher_renew(*watcher);
}
