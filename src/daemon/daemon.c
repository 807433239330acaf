#include "daemon/daemon.h"

#include <poll.h>
#include <sys/file.h>
#include <sys/prctl.h>
#include <sys/socket.h>

#include "base/host.h"
#include "base/io.h"
#include "base/resources.h"
#include "base/text.h"
#include "daemon/creation.h"
#include "daemon/expiry.h"
#include "daemon/images.h"
#include "daemon/keeper_start.h"
#include "daemon/storage.h"
#include "engine/ops/ops.h"
#include "engine/policy/confinement.h"
#include "fs/mount/overlay.h"
#include "jail/filter.h"
#include "store/manifest.h"
#include "store/reserve.h"

/* How often an idle daemon checks that its store is still there. */
enum { IDLE_MS = 10000 };
/* How long one that has stepped down waits for a client that had found its socket. */
enum { LAST_CALL_MS = 20 };

struct daemon {
    int store, sandboxes, lock, listener;
    struct pool created;
    int64_t expire_at; /* when to look at the leases again; monotonic */
};

/* For a sandbox whose keeper is gone. A keeper holds a lock on its directory. */
static int remove_stopped(const struct daemon *daemon, const struct message *request)
{
    const char *name;
    struct sandbox sandbox = SANDBOX_NONE(daemon->sandboxes);
    TRY(message_unpack(request, "{ss}", "name", &name));
    TRY(location_open(&sandbox.location, name));
    /* One that has just stopped may not have let go yet. */
    for (int tries = 0; tries < 500 && flock(sandbox.location.dir, LOCK_EX | LOCK_NB) < 0; tries++)
        usleep(2000);
    int result = flock(sandbox.location.dir, LOCK_EX | LOCK_NB) < 0
                     ? fail(-EBUSY, "sandbox \"%s\" is still starting", name)
                     : sandbox_remove(&sandbox);
    if (result == 0)
        sandbox_delete(&sandbox, -1);
    close_fd(&sandbox.location.dir);
    return result;
}

/* What a keeper left that was killed as it began or ended. */
static void sweep(const struct daemon *daemon)
{
    enum { CLAIM_SECONDS = 2 }; /* a new directory is locked well within this */
    auto_fd int sandboxes = open_dir(daemon->sandboxes, ".");
    auto_strings string_list names = {0};
    list_dir(sandboxes, &names);
    vec_each(name, &names) {
        struct sandbox sandbox = SANDBOX_NONE(sandboxes);
        sandbox.location.dir = open_dir(sandboxes, *name);
        struct stat status;
        format_into(sandbox.location.name, sizeof sandbox.location.name, "%s", *name);
        if (fstat(sandbox.location.dir, &status) == 0 &&
            (**name == '.' || (faccessat(sandbox.location.dir, SANDBOX_WORKSPACE, F_OK, 0) < 0 &&
                               faccessat(sandbox.location.dir, MANIFEST_DURABLE, F_OK, 0) < 0 &&
                               time(NULL) > status.st_ctime + CLAIM_SECONDS)) &&
            flock(sandbox.location.dir, LOCK_EX | LOCK_NB) == 0)
            sandbox_delete(&sandbox, -1);
        close_fd(&sandbox.location.dir);
    }
}

/* A child deletes the files, so that no client waits for that. */
static void end_leases(struct daemon *daemon)
{
    if (!expiry_vacate(daemon->sandboxes, &daemon->expire_at))
        return;
    auto_fd int writing = home_begin_writing(host.store);
    if (fork() != 0)
        return;
    close_others((int[]){daemon->sandboxes, writing}, 2);
    sweep(daemon);
    _exit(0);
}

/* Returns 1 if the reply is left to a keeper. */
static int start_keeper(const struct daemon *daemon, int client, int pool, struct message *request)
{
    pid_t pid = fork();
    if (pid == 0) {
        close_others((int[]){daemon->sandboxes, client, pool, request->fds[0], request->fds[1]}, 5);
        keeper_start(daemon->sandboxes, client, pool, request);
    }
    return pid < 0 ? fail_errno("start a keeper") : 1;
}

/* Only a create that repeats the last one joins the pool, so that others pay nothing for it. */
static int create(struct daemon *daemon, int client, struct message *request)
{
    int ends[2];
    if (!creation_repeats(&daemon->created, request))
        return start_keeper(daemon, client, -1, request);
    if (creation_hand_over(&daemon->created, client, request))
        return 1;
    TRY(socket_pair(SOCK_STREAM, ends));
    auto_fd int theirs = ends[1];
    pool_add(&daemon->created, ends[0]);
    return start_keeper(daemon, client, theirs, request);
}

/* For a request that a parked sandbox has given back. */
static int create_after_all(const struct daemon *daemon, struct message *request)
{
    auto_fd int client = creation_take_client(request);
    TRY(client);
    json_object_set_new(request->body, "verb", json_string("create"));
    int result = start_keeper(daemon, client, -1, request);
    if (result < 0)
        message_reply(client, result, NULL);
    return 1;
}

static int answer_in_child(int client, const struct message *request,
                           int (*answer)(const struct message *request, struct message *reply))
{
    auto_fd int writing = home_begin_writing(host.store);
    pid_t pid = fork();
    if (pid != 0)
        return pid < 0 ? fail_errno("fork") : 1;
    struct message reply = {0};
    close_others((int[]){client, request->fds[0], writing}, 3);
    message_reply(client, answer(request, &reply), &reply);
    _exit(0);
}

static void leave_store(struct daemon *daemon)
{
    if (daemon->lock >= 0)
        unlinkat(daemon->store, HOME_DAEMON_SOCKET, 0);
    close_fd(&daemon->lock);
}

static _Noreturn void stop(struct daemon *daemon, int client)
{
    leave_store(daemon);
    if (client >= 0)
        message_reply(client, 0, NULL);
    _exit(0);
}

/* Keepers and their commands could never have more than the process that started this daemon. */
static bool is_more_restrained_than(int client)
{
    struct ucred peer;
    struct resources wanted;
    if (getsockopt(client, SOL_SOCKET, SO_PEERCRED, &peer, &(socklen_t){sizeof peer}) < 0 ||
        !peer.pid)
        return false;
    resources_of(peer.pid, &wanted);
    resources_raise(0, &wanted);
    return resources_lacking(0, &wanted);
}

/* The client starts another. Those that have connected already are still answered. */
static int step_down(struct daemon *daemon)
{
    leave_store(daemon);
    return fail(-ERESTART, "the daemon has lower limits than you, and cannot be replaced");
}

/* For a keeper that has left the host's network without one. */
static int start_proxy(const struct message *request, struct message *reply)
{
    auto_vec buffer authority = {0};
    TRY(reply->fds[0] = proxy_start_for(json_object_get(request->body, "policy"),
                                        request->fd_count ? request->fds[0] : -1, &authority));
    reply->fd_count = 1;
    reply->body = json_pack("{ss*}", "authority", authority.at);
    return 0;
}

static int serve(struct daemon *daemon, int client, struct message *reply)
{
    auto_message struct message request = {0};
    const char *verb;
    TRY(message_receive(client, &request));
    TRY(message_unpack(&request, "{ss}", "verb", &verb));
    TRY(message_check_version(&request, "the daemon"));
    /* Parked sandboxes take disk and hold images. Where one has proved stale, all are. */
    if (strcmp(verb, "create") != 0 && strcmp(verb, "info") != 0)
        pool_close(&daemon->created);
    if (strcmp(verb, CREATION_RETURNED) == 0)
        return create_after_all(daemon, &request);
    if (keeper_start_is_asked(verb) && is_more_restrained_than(client))
        return step_down(daemon);
    if (strcmp(verb, "create") == 0)
        return create(daemon, client, &request);
    if (keeper_start_is_asked(verb))
        return start_keeper(daemon, client, -1, &request);
    if (strcmp(verb, "image") == 0)
        return answer_in_child(client, &request, serve_image);
    if (strcmp(verb, "image_export") == 0)
        return answer_in_child(client, &request, serve_image_export);
    if (strcmp(verb, "list") == 0)
        return end_leases(daemon), sweep(daemon), answer_in_child(client, &request, serve_list);
    if (strcmp(verb, "info") == 0)
        return answer_in_child(client, &request, serve_info);
    if (strcmp(verb, "usage") == 0)
        return answer_in_child(client, &request, serve_usage);
    if (strcmp(verb, "expire") == 0)
        return answer_in_child(client, &request, serve_expire);
    if (strcmp(verb, "proxy") == 0)
        return start_proxy(&request, reply);
    if (strcmp(verb, "remove") == 0)
        return remove_stopped(daemon, &request);
    if (strcmp(verb, "stop") == 0)
        stop(daemon, client);
    if (strcmp(verb, "status") != 0)
        return fail(-EBADMSG, "malformed request: there is no verb \"%.80s\"", verb);
    reply->body = json_pack("{sb si so sb si}", "running", true, "pid", getpid(), "store",
                            printable_json(host.store), "rootless", !host.privileged,
                            "subordinate_ids", host.spare_ids);
    return 0;
}

/* Returns the milliseconds until more is. */
static int do_what_is_due(struct daemon *daemon)
{
    if (daemon->expire_at <= monotonic_ns())
        end_leases(daemon);
    int64_t left = (daemon->expire_at - monotonic_ns()) / 1000000 + 1;
    return left < 0 ? 0 : left < IDLE_MS ? (int)left : IDLE_MS;
}

static _Noreturn void run(struct daemon *daemon)
{
    for (;;) {
        struct stat status;
        int wait = daemon->lock < 0 ? LAST_CALL_MS : do_what_is_due(daemon);
        if (poll(&(struct pollfd){.fd = daemon->listener, .events = POLLIN}, 1, wait) <= 0) {
            if (daemon->lock < 0)
                _exit(0);
            if (fstat(daemon->lock, &status) == 0 && status.st_nlink == 0)
                stop(daemon, -1);
            continue;
        }
        auto_fd int client = socket_accept(daemon->listener);
        auto_message struct message reply = {0};
        int result = client < 0 ? 1 : serve(daemon, client, &reply);
        if (result != 1)
            message_reply(client, result, &reply);
    }
}

static int leave_caller(int store)
{
    auto_fd int null = open_at(AT_FDCWD, "/dev/null", O_RDWR);
    TRY(null);
    auto_fd int log = open_at(store, "daemon.log", O_WRONLY | O_CREAT | O_APPEND);
    TRY(log);
    signal(SIGPIPE, SIG_IGN);
    signal(SIGXFSZ, SIG_IGN);
    signal(SIGCHLD, SIG_IGN);
    umask(077);
    prctl(PR_SET_NAME, "deltabox");
    /* As subreaper it collects the keepers of forks whose parent was removed. */
    if (setsid() < 0 || chdir("/") < 0 || dup2(null, 0) < 0 || dup2(null, 1) < 0 ||
        dup2(log, 2) < 0 || prctl(PR_SET_CHILD_SUBREAPER, 1) < 0)
        return fail_errno("go into the background");
    return 0;
}

static int start(struct daemon *daemon, const char *store)
{
    TRY(daemon->store = open_dir(AT_FDCWD, store));
    TRY(daemon->lock = open_at(daemon->store, "daemon.lock", O_RDWR | O_CREAT));
    if (flock(daemon->lock, LOCK_EX | LOCK_NB) < 0)
        return fail(-EBUSY, "another daemon holds the store and does not answer");
    TRY(tracker_probe());
    TRY(overlay_probe());
    filter_prepare();
    TRY(leave_caller(daemon->store));
    reserve_fill();
    cgroups_prepare();
    if (faccessat(daemon->store, RESOLVER_FILE, F_OK, 0) < 0) {
        write_file(daemon->store, RESOLVER_FILE, "nameserver 127.0.0.1\n");
        fchmodat(daemon->store, RESOLVER_FILE, 0644, 0);
    }
    TRY(daemon->sandboxes = make_dir(daemon->store, HOME_SANDBOXES));
    return daemon->listener = socket_listen(daemon->store, HOME_DAEMON_SOCKET);
}

int daemon_launch(const char *store, int starter, char *const argv[])
{
    int result = host_enter(store, argv);
    if (result < 0)
        return message_reply(starter, result, NULL);
    pid_t pid = fork();
    if (pid != 0)
        return pid < 0 ? fail_errno("start the daemon") : 0;
    struct daemon daemon = {0};
    auto_fd int report = fcntl(starter, F_DUPFD_CLOEXEC, 3);
    close_others(&report, 1);
    result = start(&daemon, store);
    message_reply(report, result, NULL);
    if (result < 0)
        _exit(1);
    close_fd(&report);
    run(&daemon);
}
