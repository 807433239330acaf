#include "review/view.h"

#include <poll.h>
#include <signal.h>
#include <sys/file.h>
#include <sys/inotify.h>
#include <sys/prctl.h>

#include "base/fields.h"
#include "base/io.h"
#include "review/view_dir.h"
#include "review/view_mirror.h"

#define FILLED " filled"
enum { TICK_MS = 250, GATHER_MS = 50, LOCK_WAIT_MS = 60000, RETRY_MS = 5 };
/* Thorough updates come this far apart, or further if they would take more than their share. */
#define THOROUGH_NS 3000000000LL
enum { THOROUGH_SHARE = 200 };

struct follower {
    struct session session;
    struct view_mirror mirror;
    int keeper, marker;
    json_t *epoch; /* as the keeper last gave it */
    int64_t thorough_at;
};

static void follower_free(struct follower *follower)
{
    close_fd(&follower->keeper);
    close_fd(&follower->marker);
    close_fd(&follower->mirror.views);
    close_fd(&follower->mirror.drafts);
    close_fd(&follower->mirror.inotify);
    host_settings_free(&follower->session.settings);
    free(follower->session.workspace);
}

char *view_path(const deltabox *sandbox)
{
    return format_string("%s/" HOME_VIEWS "/%s", sandbox->store, sandbox->name);
}

static int open_views(const deltabox *sandbox)
{
    auto_fd int store = open_dir(AT_FDCWD, sandbox->store);
    TRY(store);
    return make_dir(store, HOME_VIEWS);
}

/* No sandbox has a name that begins with a dot. */
#define DRAFTS_OF(sandbox) SHORT_TEXT(".%s", (sandbox)->name)

static int lock_drafts(int drafts)
{
    for (int waited = 0; flock(drafts, LOCK_EX | LOCK_NB) < 0; waited += RETRY_MS) {
        if (waited > LOCK_WAIT_MS)
            return fail(-EBUSY, "the process that updates the view does not end");
        poll(NULL, 0, RETRY_MS);
    }
    return 0;
}

static int ask_keeper(int keeper, struct message *reply)
{
    auto_message struct message request = {.body = json_pack("{ss}", "verb", "view")};
    return message_call(keeper, &request, reply);
}

static bool is_removed(int fd)
{
    struct stat status;
    return fstat(fd, &status) < 0 || !status.st_nlink;
}

/* The sandbox's root is held only meanwhile, so that a mount which is replaced can go. */
static int follow_once(struct follower *follower)
{
    auto_message struct message reply = {0};
    TRY(ask_keeper(follower->keeper, &reply));
    if (!reply.fd_count)
        return poll(NULL, 0, TICK_MS), 0;
    json_t *epoch = json_object_get(reply.body, "epoch");
    int64_t start = monotonic_ns();
    bool is_thorough = start > follower->thorough_at || !json_equal(epoch, follower->epoch);
    json_decref(follower->epoch);
    follower->epoch = json_incref(epoch);
    follower->mirror.is_blind |= is_thorough;
    view_mirror_update(&follower->mirror, reply.fds[0]);
    int64_t rest = (monotonic_ns() - start) * THOROUGH_SHARE;
    if (is_thorough)
        follower->thorough_at = start + (rest > THOROUGH_NS ? rest : THOROUGH_NS);
    return 0;
}

static void await_change(const struct follower *follower)
{
    struct pollfd events[] = {{follower->mirror.inotify, POLLIN, 0}, {follower->keeper, POLLIN, 0}};
    if (poll(events, COUNT(events), TICK_MS) > 0 && !events[1].revents)
        poll(NULL, 0, GATHER_MS);
}

static int follow(struct follower *follower)
{
    TRY(lock_drafts(follower->mirror.drafts));
    for (bool is_first = true; !is_removed(follower->marker); is_first = false) {
        TRY(follow_once(follower));
        if (is_first)
            TRY(write_all(follower->marker, FILLED, strlen(FILLED)));
        await_change(follower);
    }
    return 0;
}

static _Noreturn void become_follower(struct follower *follower, const deltabox *sandbox)
{
    const struct view_mirror *mirror = &follower->mirror;
    int null = open("/dev/null", O_RDWR);
    for (int fd = 0; fd < 3; fd++)
        dup2(null, fd);
    close_others(
        (int[]){follower->keeper, follower->marker, mirror->views, mirror->drafts, mirror->inotify},
        5);
    prctl(PR_SET_NAME, "deltabox-view");
    signal(SIGPIPE, SIG_IGN);
    bool has_failed = setsid() < 0 || chdir("/") < 0 || follow(follower) < 0;
    follower_free(follower);
    /* No client closes the view of a sandbox that ends with its lease. */
    if (handle_open_dir(sandbox) == -ENOENT)
        view_close(sandbox);
    _exit(has_failed);
}

static int prepare(struct follower *follower, const deltabox *sandbox, int dir)
{
    struct view_mirror *mirror = &follower->mirror;
    auto_vec buffer workspace = {0};
    TRY(read_file(dir, SANDBOX_WORKSPACE, &workspace));
    follower->session.workspace = copy_string(workspace.at);
    TRY(host_settings_read(&follower->session.settings, workspace.at));
    TRY(mirror->drafts = make_dir(mirror->views, DRAFTS_OF(sandbox)));
    TRY(view_dir_probe(mirror->drafts));
    auto_fd int top = view_dir_make(&(struct view_place){mirror->views, sandbox->name, "", -1});
    TRY(top);
    mirror->inotify = inotify_init1(IN_NONBLOCK | IN_CLOEXEC);
    return mirror->inotify < 0 ? fail_errno("watch files; see fs.inotify.max_user_instances") : 0;
}

/* Fails if no follower holds it. */
static int read_marker(int dir, buffer *text)
{
    auto_fd int marker = open_at(dir, SANDBOX_VIEW, O_RDONLY);
    if (marker < 0 || flock(marker, LOCK_SH | LOCK_NB) == 0)
        return fail(-ESRCH, "the process that updates the view has ended");
    return read_whole(marker, text);
}

static int make_marker(struct follower *follower, int dir, const char *keeper)
{
    unlinkat(dir, SANDBOX_VIEW, 0);
    TRY(follower->marker = open_at(dir, SANDBOX_VIEW, O_WRONLY | O_CREAT | O_EXCL));
    if (flock(follower->marker, LOCK_EX) < 0)
        return fail_errno("lock the view");
    return write_all(follower->marker, keeper, strlen(keeper));
}

/* Lets one client at a time start or end a follower. The result is the directory of all views. */
static int take_turn(const deltabox *sandbox)
{
    auto_fd int views = open_views(sandbox);
    TRY(views);
    return flock(views, LOCK_EX) < 0 ? fail_errno("lock the views") : take_fd(&views);
}

int view_open(deltabox *sandbox)
{
    auto_message struct message reply = {0};
    auto_vec buffer marked = {0};
    scoped(follower_free) struct follower follower = {
        .session.name = sandbox->name,
        .mirror = {&follower.session, .views = -1, .drafts = -1, .inotify = -1},
        .marker = -1};
    TRY(follower.keeper = handle_take_connection(sandbox));
    TRY(ask_keeper(follower.keeper, &reply));
    auto_fd int turn = take_turn(sandbox);
    TRY(turn);
    auto_fd int dir = handle_open_dir(sandbox);
    TRY(dir);
    const char *keeper = SHORT_TEXT("%.0f;", field_number(reply.body, "pid"));
    if (read_marker(dir, &marked) == 0 && strncmp(marked.at, keeper, strlen(keeper)) == 0)
        return 0;
    TRY(follower.mirror.views = open_views(sandbox));
    TRY(prepare(&follower, sandbox, dir));
    TRY(make_marker(&follower, dir, keeper));
    pid_t pid = fork();
    if (pid == 0)
        become_follower(&follower, sandbox);
    return pid < 0 ? fail_errno("fork") : 0;
}

int view_await(const deltabox *sandbox)
{
    auto_vec buffer marked = {0};
    auto_fd int dir = handle_open_dir(sandbox);
    TRY(dir);
    for (;; poll(NULL, 0, RETRY_MS)) {
        TRY(read_marker(dir, &marked));
        if (strstr(marked.at, FILLED))
            return 0;
    }
}

int view_close(const deltabox *sandbox)
{
    auto_fd int views = take_turn(sandbox);
    TRY(views);
    auto_fd int dir = handle_open_dir(sandbox);
    unlinkat(dir, SANDBOX_VIEW, 0);
    auto_fd int drafts = open_dir(views, DRAFTS_OF(sandbox));
    if (drafts < 0)
        return drafts == -ENOENT ? 0 : drafts;
    TRY(lock_drafts(drafts));
    view_dir_remove(&(struct view_place){views, sandbox->name, "", drafts});
    return remove_tree(views, DRAFTS_OF(sandbox));
}

void view_list_edits(const deltabox *sandbox, string_list *paths)
{
    auto_free char *path = view_path(sandbox);
    view_dir_list_edits(&(struct view_place){AT_FDCWD, path, "", -1}, paths);
}
