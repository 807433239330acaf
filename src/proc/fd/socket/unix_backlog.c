/* Connections that wait in a unix listener. If none has sent anything, each client is saved with
 * the listener for its peer. Otherwise they are taken and made again, as in tcp_backlog.c; but a
 * unix socket connects only once, so the client's process is given a new one in its place. */
#include <sys/pidfd.h>
#include <sys/un.h>

#include "base/io.h"
#include "proc/fd/socket/unix.h"
#include "proc/fd/socket/unix_diag.h"

static int find_client(const struct fd_table *table, size_t listener, uint32_t inode)
{
    vec_each(each, &table->descriptions)
        if (inode && each->kind == table->descriptions.at[listener].kind && each->inode == inode)
            return (int)(each - table->descriptions.at);
    return -1;
}

/* The index of the only process that holds a description, or -1. */
static int sole_holder(const struct fd_table *table, int description)
{
    int holder = -1;
    vec_each(slots, &table->slots)
        vec_each(slot, slots) {
            if (slot->description != description)
                continue;
            if (holder >= 0 && &table->slots.at[holder] != slots)
                return -1;
            holder = (int)(slots - table->slots.at);
        }
    return holder;
}

/* By the process itself if it still may, so that the server learns who called. */
static int connect_inside(const struct description *listener, struct process *process, int fd)
{
    struct address address = socket_state(listener)->local;
    struct sockaddr_un *name = (void *)&address.storage;
    if (*listener->path == '/') {
        format_into(name->sun_path, sizeof name->sun_path, "%s", listener->path);
        address.size = sizeof *name;
    }
    auto_plan struct plan plan = {0};
    bool fits = *listener->path != '/' || strcmp(name->sun_path, listener->path) == 0;
    remote_address at = plan_data(&plan, name, sizeof *name);
    plan_add(&plan, connect, fd, at, fits ? address.size : 0);
    return plan_run(&plan, process->tasks.at);
}

/* Returns our descriptor for the new socket. */
static int replace_client(const struct fd_context *context, const struct fd_table *table,
                          const struct description *listener, int listening, int index)
{
    const struct description *client = &table->descriptions.at[index];
    size_t holder = (size_t)sole_holder(table, index);
    struct process *process = context->processes->all.at[holder];
    auto_plan struct plan swap = {0};
    plan_add_with(&swap, CALL_KEEP, socket, AF_UNIX, socket_state(client)->type | SOCK_NONBLOCK, 0);
    vec_each(slot, &table->slots.at[holder])
        if (slot->description == index)
            plan_add_with(&swap, CALL_USE(0), dup3, 0, slot->fd,
                          slot->close_on_exec ? O_CLOEXEC : 0);
    plan_add_with(&swap, CALL_USE(0), close, 0);
    epoll_plan_renewal(&swap, table, holder, index);
    owner_plan(&swap, client, false);
    TRY(plan_run(&swap, process->tasks.at));
    auto_fd int fd = description_borrow(client);
    TRY(fd);
    if (connect_inside(listener, process, client->fd) < 0)
        TRY(unix_connect_to(listening, listener, fd));
    socket_set_options(client, fd, false);
    fcntl(fd, F_SETFL, client->flags);
    return take_fd(&fd);
}

static int call_again(const struct fd_context *context, const struct fd_table *table,
                      const struct description *listener, int listening,
                      const struct description *waiting)
{
    const struct description *client = description_peer(table, waiting);
    auto_fd int fd = client ? replace_client(context, table, listener, listening, waiting->peer)
                            : socket_new(context, waiting);
    TRY(fd);
    if (!client)
        TRY(unix_connect_to(listening, listener, fd));
    TRY(socket_send_waiting(context, table, waiting, fd, NULL));
    if (client && socket_state(client)->sent_end)
        shutdown(fd, SHUT_WR);
    return 0;
}

static int take_callers(const struct fd_context *context, struct fd_table *table, size_t listener,
                        const struct diagnosis *own)
{
    size_t first = table->descriptions.count;
    auto_fd int listening = description_borrow(&table->descriptions.at[listener]);
    int result = listening;
    for (size_t i = 0; i < own->callers.count && result >= 0; i++) {
        auto_fd int fd = accept4(listening, NULL, NULL, SOCK_CLOEXEC);
        if (fd < 0) {
            result = fail_errno("accept a connection");
            break;
        }
        size_t index = socket_add_unaccepted(table, listener,
                                             find_client(table, listener, own->callers.at[i]));
        result = socket_capture_queue(context, table, &table->descriptions.at[index], fd);
    }
    for (size_t i = first; i < table->descriptions.count; i++) {
        int called = call_again(context, table, &table->descriptions.at[listener], listening,
                                &table->descriptions.at[i]);
        result = called < 0 ? called : result;
    }
    return result < 0 ? result : 0;
}

int unix_capture_backlog(const struct fd_context *context, struct fd_table *table, size_t listener)
{
    struct description *all = table->descriptions.at;
    struct diagnosis own, caller;
    bool has_sent = false,
         can_take = !strtol(description_field(&all[listener], "scm_fds:"), NULL, 10);
    TRY(unix_diag_find(context->diag, context->jail, all[listener].inode, &own));
    vec_each(inode, &own.callers) {
        int client = find_client(table, listener, *inode);
        /* One that is not being saved would be reset by a restore. */
        if (client < 0) {
            has_sent |= !*inode;
            can_take &= !*inode;
            continue;
        }
        TRY(unix_diag_find(context->diag, context->jail, *inode, &caller));
        has_sent |= caller.queues.udiag_wqueue != 0;
        can_take &=
            sole_holder(table, client) >= 0 && !unix_has_name(&socket_state(&all[client])->local);
        all[client].peer = (int)listener;
    }
    if (has_sent && !can_take)
        return fail(-EAGAIN, "a connection waits in it to be accepted");
    return has_sent ? take_callers(context, table, listener, &own) : 0;
}
