#include "daemon/keeper_start.h"

#include <signal.h>
#include <sys/file.h>
#include <sys/prctl.h>
#include <sys/signalfd.h>

#include "base/io.h"
#include "base/progress.h"
#include "base/text.h"
#include "daemon/creation.h"
#include "daemon/serve.h"

#define DEFAULT_SIZE_LIMIT ((uint64_t)64 << 30)

static int creator;

static void send_progress(const struct progress *progress)
{
    auto_message struct message message = {.body = json_pack("{s[sII]}", "progress", progress->what,
                                                             (json_int_t)progress->done,
                                                             (json_int_t)progress->total)};
    message_send(creator, &message);
}

static int read_options(struct sandbox *sandbox, const struct message *request, const char **name)
{
    json_int_t limit = 0;
    int wants_progress = false;
    TRY(message_unpack(request, "{s?s s?I s?b}", "name", name, "store_limit", &limit, "progress",
                       &wants_progress));
    sandbox->history.size_limit = limit > 0 ? (uint64_t)limit : DEFAULT_SIZE_LIMIT;
    json_t *policy = json_object_get(request->body, "policy");
    sandbox->confinement.policy = json_is_object(policy) ? json_incref(policy) : json_object();
    progress_hook = wants_progress ? send_progress : NULL;
    if (request->fd_count == 2)
        sandbox->confinement.gateway.values = fcntl(request->fds[1], F_DUPFD_CLOEXEC, 3);
    return request->fd_count ? 0 : fail(-EBADMSG, "malformed request: it needs a descriptor");
}

static int create(struct keeper *keeper, const struct message *request)
{
    struct sandbox *sandbox = &keeper->sandbox;
    struct origin origin;
    const char *name = NULL;
    TRY(read_options(sandbox, request, &name));
    TRY(creation_read_origin(request, &origin));
    TRY(location_claim(&sandbox->location, name, basename(origin.workspace)));
    return keeper->recycling.pool < 0
               ? sandbox_create(sandbox, &origin)
               : sandbox_create_pristine(sandbox, &origin, &keeper->recycling.pristine);
}

static int import(struct sandbox *sandbox, const struct message *request)
{
    const char *name = NULL;
    struct checkpoint *checkpoint = NULL;
    TRY(read_options(sandbox, request, &name));
    TRY(sandbox_import(sandbox, name, NULL, request->fds[0], &checkpoint));
    return sandbox_start_at(sandbox, checkpoint);
}

static void answer_new(struct keeper *keeper, int client, const char *verb,
                       const struct message *request)
{
    json_auto_t *terms = NULL;
    int result = lease_draft(NULL, json_object_get(request->body, "lease"), client, &terms);
    if (result == 0)
        result = strcmp(verb, "create") == 0 ? create(keeper, request)
                                             : import(&keeper->sandbox, request);
    keeper_announce(keeper, result < 0 ? fail_context(result, "cannot %s a sandbox", verb) : 0,
                    terms, client);
}

/* Another keeper may be starting or ending. Returns 1 if that one answers. */
static int lock_or_meet(const struct location *location)
{
    while (flock(location->dir, LOCK_EX | LOCK_NB) < 0) {
        auto_fd int socket = socket_connect(location->dir, SANDBOX_SOCKET);
        if (socket >= 0)
            return 1;
        usleep(2000);
    }
    auto_fd int again = sandbox_dir_open(location->siblings, location->name);
    TRY(again);
    if (faccessat(location->dir, SANDBOX_WORKSPACE, F_OK, 0) < 0)
        return fail(-ENOENT, "it was never made whole; remove it");
    return 0;
}

/* One whose lease is over is removed, and then ends this keeper. */
static int take_up_lease(struct keeper *keeper, int client)
{
    struct sandbox *sandbox = &keeper->sandbox;
    TRY(lease_load(&keeper->lease, sandbox->location.dir));
    if (!lease_is_over(&keeper->lease))
        return 0;
    auto_free char *name = copy_string(sandbox->location.name);
    int writing = home_begin_writing(host.store);
    TRY(sandbox_remove(sandbox));
    message_reply(client,
                  fail(-ENOENT, "sandbox \"%s\" has ended with its %s", name,
                       keeper->lease.owner == -ESRCH ? "owner" : "ttl"),
                  NULL);
    sandbox_delete(sandbox, writing);
    _exit(0);
}

static int resume(struct keeper *keeper, int client, const struct message *request,
                  struct message *reply)
{
    struct sandbox *sandbox = &keeper->sandbox;
    const char *name;
    auto_free char *notice = NULL;
    TRY(message_unpack(request, "{ss}", "name", &name));
    TRY(location_open(&sandbox->location, name));
    int result = lock_or_meet(&sandbox->location);
    if (result == 0)
        result = take_up_lease(keeper, client);
    if (result == 0 && (result = sandbox_resume(sandbox, &notice)) == 0)
        TRY(keeper->listener = socket_listen(sandbox->location.dir, SANDBOX_SOCKET));
    reply->body = json_pack("{so*}", "notice", notice ? printable_json(notice) : NULL);
    return result < 0 ? fail_context(result, "cannot resume \"%s\"", name) : result;
}

/* A failure here must leave the sandbox as it is. */
static void answer_resume(struct keeper *keeper, int client, const struct message *request)
{
    auto_message struct message reply = {0};
    int result = resume(keeper, client, request, &reply);
    message_reply(client, result, &reply);
    if (result != 0)
        _exit(0);
}

bool keeper_start_is_asked(const char *verb)
{
    return strcmp(verb, "create") == 0 || strcmp(verb, "import") == 0 ||
           strcmp(verb, "resume") == 0;
}

static int listen_for_signals(void)
{
    sigset_t wanted;
    sigemptyset(&wanted);
    sigaddset(&wanted, SIGCHLD);
    sigaddset(&wanted, SIGTERM);
    signal(SIGCHLD, SIG_DFL);
    sigprocmask(SIG_BLOCK, &wanted, NULL);
    return signalfd(-1, &wanted, SFD_CLOEXEC | SFD_NONBLOCK);
}

_Noreturn void keeper_start(int sandboxes, int client, int pool, struct message *request)
{
    static struct keeper keeper;
    const char *verb = json_string_value(json_object_get(request->body, "verb"));
    prctl(PR_SET_NAME, "deltabox-keeper");
    setsid();
    keeper = (struct keeper){.sandbox = SANDBOX_NONE(sandboxes),
                             .lease = LEASE_NONE,
                             .listener = -1,
                             .signals = listen_for_signals(),
                             .recycling.pool = -1};
    keeper_join_pool(&keeper, pool);
    creator = client;
    if (strcmp(verb, "resume") == 0)
        answer_resume(&keeper, client, request);
    else
        answer_new(&keeper, client, verb, request);
    progress_hook = NULL;
    close(client);
    message_free(request);
    keeper_serve(&keeper);
}
