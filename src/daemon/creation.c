#include "daemon/creation.h"

#include "base/fields.h"
#include "base/home.h"
#include "base/host.h"
#include "base/io.h"
#include "base/resources.h"
#include "base/text.h"
#include "engine/policy/confinement.h"

int creation_read_origin(const struct message *request, struct origin *origin)
{
    auto_vec string_list paths = {0};
    unpack_strings(&request->bytes, &paths);
    if (!request->fd_count || paths.count != 5 || *paths.at[0] != '/')
        return fail(-EBADMSG, "malformed request: it needs the paths of a workspace");
    *origin = (struct origin){
        request->fds[0], paths.at[0], paths.at[1], paths.at[2], {paths.at[3], paths.at[4]}};
    return 0;
}

static void add_json(buffer *origin, const json_t *value)
{
    auto_free char *text = json_dumps(value, JSON_COMPACT);
    buffer_add_string(origin, text ? text : "");
}

/* A keeper cannot look for these again, since it has left the host's network. */
static void add_sockets(buffer *origin, const json_t *policy)
{
    auto_strings string_list read_only = {0};
    auto_strings string_list sockets = {0};
    field_list(policy, "ro", &read_only);
    confinement_hide_sockets(&read_only, &sockets);
    string_list_sort(&sockets);
    vec_each(path, &sockets)
        buffer_add_string(origin, *path);
}

/* A keeper has the limits that the daemon had when it was forked. A second descriptor is a file of
 * secrets. */
bool creation_repeats(struct pool *pool, const struct message *request)
{
    auto_vec buffer origin = {0};
    struct resources resources;
    resources_of(0, &resources);
    json_auto_t *asked = json_copy(request->body);
    json_object_del(asked, "name");
    json_object_del(asked, "lease");
    json_object_set_new(asked, "resources", resources_json(&resources));
    add_json(&origin, asked);
    buffer_add(&origin, request->bytes.at, request->bytes.count);
    add_sockets(&origin, json_object_get(asked, "policy"));
    return pool_set_origin(pool, &origin) && request->fd_count == 1 && pool_patience();
}

/* It shares all with the request, and is not to be freed. */
static struct message with_client(const struct message *request, int client)
{
    struct message both = *request;
    both.fds[both.fd_count++] = client;
    return both;
}

bool creation_hand_over(struct pool *pool, int client, const struct message *request)
{
    struct message order = with_client(request, client);
    int member = pool_take(pool, &order);
    if (member >= 0)
        pool_add(pool, member);
    return member >= 0;
}

int creation_take_client(struct message *request)
{
    return request->fd_count == 2 ? take_fd(&request->fds[--request->fd_count])
                                  : fail(-EBADMSG, "malformed request: it needs two descriptors");
}

void creation_return(int client, const struct message *request)
{
    struct message returned = with_client(request, client);
    json_object_set_new(returned.body, "verb", json_string(CREATION_RETURNED));
    auto_fd int store = open_dir(AT_FDCWD, host.store);
    auto_fd int daemon = socket_connect(store, HOME_DAEMON_SOCKET);
    if (daemon < 0 || message_send(daemon, &returned) < 0)
        message_reply(client, fail(-ERESTART, "the daemon has stopped"), NULL);
}
