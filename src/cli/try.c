/* try: the same agent in several forks, and a check that picks the winner. Each attempt has a
 * process, which writes its progress to shared memory. */
#include <signal.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#include "agent/hook.h"
#include "base/fields.h"
#include "base/home.h"
#include "base/io.h"
#include "base/text.h"
#include "cli/console.h"
#include "cli/policy.h"
#include "cli/review.h"
#include "cli/supervise.h"

#define LOG "agent.log"
enum { ATTEMPTS_MAX = 64, REDRAW_US = 100000 };
enum state { WORKING, CHECKING, PASSED, FAILED, BROKEN };
static const char *const state_names[] = {"working", "checking", "passed", "failed", "error"};

struct attempt {
    _Atomic enum state state;
    int agent_code, check_code;
    pid_t pid;
    double seconds;
    long long files, added, deleted;
};

struct contest {
    size_t count;
    deltabox *forks[ATTEMPTS_MAX];
    struct attempt *attempts;
};

static void contest_free(struct contest *contest)
{
    for (size_t i = 0; i < contest->count; i++)
        deltabox_close(contest->forks[i]);
    if (contest->attempts)
        munmap(contest->attempts, contest->count * sizeof *contest->attempts);
}

/* What the check itself writes is undone, so that it is not committed. */
static int run_check(const struct supervision *run, const char *check)
{

    struct deltabox_command command = {
        (const char *[]){"/bin/sh", "-c", check, NULL},
        (const char *[]){SHORT_TEXT("DELTABOX_ATTEMPT=%d", run->launch.attempt), NULL},
        .timeout = run->timeout};
    scoped(deltabox_result_free) struct deltabox_result result = {0};
    char id[DELTABOX_ID_SIZE];
    auto_free char *why = NULL;
    TRY(checkpoint_what_can_be(run->sandbox, "before the check", id, &why));
    TRY(deltabox_exec(run->sandbox, &command, &(struct deltabox_io){.output = console_print},
                      &result));
    TRY(deltabox_rollback(run->sandbox, id, 0, NULL));
    return result.exit_code;
}

static int count_changes(deltabox *sandbox, struct attempt *attempt)
{
    scoped(review_free) struct review review = REVIEW_NONE;
    json_auto_t *status = NULL;
    TRY(review_status(&(struct review_request){.name = sandbox->name, .sandbox = sandbox},
                      &review));
    TRY(status_json(&review, SIZE_MAX, &status));
    const json_t *files = json_object_get(status, "files");
    attempt->files = (long long)json_array_size(files);
    for (size_t i = 0; i < json_array_size(files); i++) {
        attempt->added += (long long)field_number(json_array_get(files, i), "added");
        attempt->deleted += (long long)field_number(json_array_get(files, i), "deleted");
    }
    return 0;
}

static int redirect(const deltabox *sandbox)
{
    auto_fd int dir = handle_open_dir(sandbox);
    TRY(dir);
    auto_fd int log = open_at(dir, LOG, O_WRONLY | O_CREAT | O_APPEND);
    TRY(log);
    auto_fd int null = open_at(AT_FDCWD, "/dev/null", O_RDONLY);
    TRY(null);
    for (int fd = 0; fd < 3; fd++)
        dup2(fd ? log : null, fd);
    return 0;
}

static int make_attempt(struct supervision *run, struct attempt *attempt, const char *check)
{
    prctl(PR_SET_PDEATHSIG, SIGTERM);
    TRY(redirect(run->sandbox));
    TRY(attempt->agent_code = supervise(run));
    attempt->state = CHECKING;
    TRY(attempt->check_code = run_check(run, check));
    attempt->state = attempt->check_code ? FAILED : PASSED;
    return count_changes(run->sandbox, attempt);
}

static int start_attempts(struct contest *contest, struct supervision *run, const char *check)
{
    for (size_t i = 0; i < contest->count; i++) {
        pid_t pid = fork();
        if (pid < 0)
            return fail_errno("fork");
        if (pid > 0) {
            contest->attempts[i].pid = pid;
            continue;
        }
        run->sandbox = contest->forks[i];
        run->launch.attempt = (int)i + 1;
        if (make_attempt(run, &contest->attempts[i], check) < 0)
            fprintf(stderr, "deltabox: %s\n", deltabox_error());
        _exit(0);
    }
    return 0;
}

static void draw(const struct contest *contest, bool again)
{
    if (again)
        fprintf(stderr, "\033[%zuA\033[J", contest->count + 1);
    fputs("ATTEMPT  CHECK     SECONDS  FILES          LINES  SANDBOX\n", stderr);
    for (size_t i = 0; i < contest->count; i++) {
        const struct attempt *each = &contest->attempts[i];
        bool is_counted = !each->pid && each->state != BROKEN;
        fprintf(stderr, "%7zu  %-8s  %7.1f  %5s  %13s  %s\n", i + 1, state_names[each->state],
                each->seconds, is_counted ? SHORT_TEXT("%lld", each->files) : "",
                is_counted ? SHORT_TEXT("+%lld -%lld", each->added, each->deleted) : "",
                contest->forks[i]->name);
    }
}

static void follow(const struct contest *contest)
{
    bool is_live = isatty(STDERR_FILENO), is_drawn = false;
    int64_t start = monotonic_ns();
    sigset_t ended;
    sigemptyset(&ended);
    sigaddset(&ended, SIGCHLD);
    sigprocmask(SIG_BLOCK, &ended, NULL);
    for (size_t left = contest->count; left; is_drawn = is_live) {
        for (struct attempt *each = contest->attempts; each < contest->attempts + contest->count;
             each++) {
            if (!each->pid)
                continue;
            each->seconds = (double)(monotonic_ns() - start) / 1e9;
            if (waitpid(each->pid, NULL, WNOHANG) == 0)
                continue;
            each->pid = 0, left--;
            each->state = each->state < PASSED ? BROKEN : each->state;
        }
        if (is_live || !left)
            draw(contest, is_drawn);
        if (left)
            sigtimedwait(&ended, NULL, &(struct timespec){0, REDRAW_US * 1000L});
    }
    sigprocmask(SIG_UNBLOCK, &ended, NULL);
}

static json_t *describe(const struct contest *contest)
{
    json_t *list = json_array();
    for (size_t i = 0; i < contest->count; i++) {
        const struct attempt *attempt = &contest->attempts[i];
        const deltabox *fork = contest->forks[i];
        auto_free char *log =
            format_string("%s/" HOME_SANDBOXES "/%s/" LOG, fork->store, fork->name);
        json_array_append_new(
            list,
            json_pack("{si ss ss si so? sf so sI sI sI}", "attempt", (int)i + 1, "name", fork->name,
                      "state", state_names[attempt->state], "exit_code",
                      attempt->agent_code < 0 ? EXIT_OURS : attempt->agent_code, "check_exit_code",
                      attempt->state == BROKEN ? NULL : json_integer(attempt->check_code),
                      "seconds", attempt->seconds, "log", bytes_json(log, strlen(log)), "files",
                      attempt->files, "added", attempt->added, "deleted", attempt->deleted));
    }
    return list;
}

static int conclude(const struct contest *contest, const struct invocation *call)
{
    size_t first = 0;
    bool is_judged = false;
    for (; first < contest->count && contest->attempts[first].state != PASSED; first++)
        is_judged |= contest->attempts[first].state != BROKEN;
    deltabox *winner = first < contest->count ? must(contest->forks[first]) : NULL;
    fprintf(stderr, "deltabox: each attempt's output is in %s/" HOME_SANDBOXES "/SANDBOX/" LOG "\n",
            contest->forks[0]->store);
    json_t *commit = NULL;
    int result = !winner ? (is_judged ? EXIT_FAILURE : EXIT_OURS) : 0;
    if (!winner)
        fputs("deltabox: no attempt passed the check\n", stderr);
    else if (option_value(call, "commit"))
        result = commit_and_report(winner, call->json ? &commit : NULL);
    else if (!call->json)
        puts(winner->name);
    if (call->json)
        print_json(json_pack("{ss? so so?}", "winner", winner ? winner->name : NULL, "attempts",
                             describe(contest), "commit", commit));
    return result;
}

static int check_no_policy(const struct invocation *call)
{
    static const char *const others[] = {"workspace", "config", "store-limit"};
    json_auto_t *policy = NULL;
    TRY(policy_from_options(call, &policy));
    json_object_del(policy, "timeout");
    bool has_any = json_object_size(policy);
    for (size_t i = 0; i < COUNT(others); i++)
        has_any |= option_value(call, others[i]) != NULL;
    return has_any ? fail(-EINVAL, "attempts have the workspace and the policy of --from") : 0;
}

static int make_forks(struct supervision *run, const struct invocation *call, size_t count,
                      deltabox **forks)
{
    if (option_value(call, "from")) {
        char id[DELTABOX_ID_SIZE];
        auto_free char *lack = NULL;
        TRY(check_no_policy(call));
        TRY(supervision_resume(run, call, option_value(call, "from"), &call->operands));
        TRY(checkpoint_what_can_be(run->sandbox, "before the attempts", id, &lack));
        if (lack)
            notify("%.*s", (int)strcspn(lack, "\n"), lack);
        return deltabox_fork(run->sandbox, id, count, forks);
    }
    TRY(supervision_begin(run, call));
    int result = deltabox_fork(run->sandbox, "start", count, forks);
    CLEAN_UP(deltabox_destroy(run->sandbox));
    return result;
}

int run_try(const struct invocation *call)
{
    scoped(supervision_free) struct supervision run = {.output = STDOUT_FILENO};
    scoped(contest_free) struct contest contest = {0};
    const char *check = option_value(call, "check");
    size_t count;
    TRY(option_count(call, ATTEMPTS_MAX, &count));
    if (!check || !*check)
        return fail(-EINVAL, "try needs --check, a shell command that succeeds for a good attempt");
    if (option_value(call, "publish"))
        return fail(-EINVAL, "attempts cannot share a published port");
    TRY(make_forks(&run, call, count, contest.forks));
    contest.count = count;
    contest.attempts = allocate_shared(count * sizeof *contest.attempts);
    TRY(start_attempts(&contest, &run, check));
    follow(&contest);
    return conclude(&contest, call);
}
