#include "daemon/keeper.h"

#include <sys/socket.h>

#include "base/io.h"

void keeper_disconnect(struct keeper *keeper)
{
    close_fd(&keeper->listener);
    vec_each(client, &keeper->clients) {
        client_drop_waiting(client);
        close_fd(&client->socket);
    }
    keeper->clients.count = 0;
    loop_cancel(&keeper->loop);
    pool_close(&keeper->forks);
    lease_free(&keeper->lease);
}

void keeper_leave_pool(struct keeper *keeper)
{
    close_fd(&keeper->recycling.pool);
    pristine_free(&keeper->recycling.pristine);
}

void keeper_join_pool(struct keeper *keeper, int socket)
{
    keeper_leave_pool(keeper);
    keeper->recycling.pool = socket;
    keeper->recycling.joined_at = monotonic_ns();
}

/* No request that follows the last reply may seem to be on its way. */
void keeper_say_last(struct keeper *keeper, int client, int result)
{
    gateway_close(&keeper->sandbox.confinement.gateway);
    close_fd(&keeper->listener);
    vec_each(each, &keeper->clients)
        shutdown(each->socket, SHUT_RD);
    if (client >= 0)
        message_reply(client, result, NULL);
    keeper_disconnect(keeper);
}

_Noreturn void keeper_end(struct keeper *keeper, int client)
{
    int writing = home_begin_writing(host.store);
    keeper_say_last(keeper, client, sandbox_remove(&keeper->sandbox));
    sandbox_delete(&keeper->sandbox, writing);
    _exit(0);
}

int keeper_stop(struct keeper *keeper, int client)
{
    TRY(sandbox_stop(&keeper->sandbox));
    home_begin_writing(host.store); /* until it has exited */
    unlinkat(keeper->sandbox.location.dir, SANDBOX_SOCKET, 0);
    keeper_say_last(keeper, client, 0);
    _exit(0);
}

/* A directory without the workspace's path is that of a sandbox that never came to be. */
static int publish(struct keeper *keeper, json_t *terms)
{
    const struct sandbox *sandbox = &keeper->sandbox;
    if (*sandbox->volumes.view.image_workspace)
        TRY(write_file(sandbox->location.dir, SANDBOX_IMAGE_WORKSPACE, ""));
    TRY(lease_begin(&keeper->lease, terms, sandbox->store));
    TRY(write_file(sandbox->location.dir, SANDBOX_WORKSPACE, sandbox->volumes.workspace));
    return keeper->listener = socket_listen(sandbox->location.dir, SANDBOX_SOCKET);
}

void keeper_announce(struct keeper *keeper, int result, json_t *terms, int starter)
{
    if (result >= 0)
        result = publish(keeper, terms);
    auto_message struct message reply = {
        .body = json_pack("{ss}", "name", keeper->sandbox.location.name)};
    if (result >= 0 && message_reply(starter, 0, &reply) == 0)
        return;
    CLEAN_UP(sandbox_remove(&keeper->sandbox), sandbox_delete(&keeper->sandbox, starter));
    message_reply(starter, result < 0 ? result : -EIO, NULL);
    _exit(0);
}

void keeper_announce_fork(struct keeper *keeper, int result, json_t *terms)
{
    int parent = keeper->recycling.pool;
    keeper_announce(keeper, result, terms, parent);
    if (TEMP_FAILURE_RETRY(read(parent, &(char){0}, 1)) != 1)
        keeper_end(keeper, parent);
}
