/* The main job through the C API: api-check WORKSPACE. */
#include <deltabox.h>
#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "check.h"

static void expect_count(deltabox *sandbox, int pid, const char *expected)
{
    char line[32] = "";
    CHECK(deltabox_process_write(sandbox, pid, "\n", 1, 30) == 1);
    CHECK(deltabox_process_read(sandbox, pid, 1, line, sizeof line - 1, true, 30) > 0);
    CHECK(strcmp(line, expected) == 0);
    struct deltabox_output file;
    CHECK(deltabox_read_file(sandbox, "count", &file) == 0);
    CHECK(strcmp(file.data, expected) == 0);
    free(file.data);
}

static void check_review(deltabox *sandbox)
{
    struct deltabox_output patch;
    char *json = NULL;
    CHECK(deltabox_write_file(sandbox, "new", "text\n", 5) == 0);
    CHECK(deltabox_diff(sandbox, "nothing", NULL, &patch) < 0 &&
          strstr(deltabox_error(), "no checkpoint"));
    CHECK(deltabox_diff(sandbox, NULL, NULL, &patch) == 0 && strstr(patch.data, "+text"));
    CHECK(deltabox_commit(sandbox, NULL, false, &json) == 0 && strstr(json, "\"new\""));
    free(patch.data);
    free(json);
    CHECK(deltabox_commit_with(sandbox, &(struct deltabox_review){.undo = true}, &json) == 0);
    free(json);
    CHECK(deltabox_status(sandbox, NULL, &json) == 0 && strstr(json, "\"path\":\"new\""));
    free(json);
    struct deltabox_review others = {.exclude = (const char *[]){"new", NULL}};
    CHECK(deltabox_diff_with(sandbox, &others, &patch) == 0 && !strstr(patch.data, "+text"));
    free(patch.data);
    CHECK(deltabox_sync(sandbox, &(struct deltabox_review){.branch = "b"}, &json) < 0 &&
          strstr(deltabox_error(), "no option"));
    CHECK(deltabox_sync(sandbox, NULL, &json) == 0 && strstr(json, "\"written\":[]"));
    free(json);
    CHECK(deltabox_commit_with(sandbox, NULL, &json) == 0 && strstr(json, "\"new\""));
    free(json);
}

static int read_missing(void *sandbox)
{
    return deltabox_read_file(sandbox, "missing", &(struct deltabox_output){0});
}

static int sleep_long(void *sandbox)
{
    deltabox_run *run;
    struct deltabox_command command = {.argv = (const char *[]){"sleep", "300", NULL}};
    CHECK(deltabox_run_start(sandbox, &command, NULL, &run) == 0);
    CHECK(deltabox_run_finish(run, &(struct deltabox_result){0}) == -EINTR);
    CHECK(deltabox_run_kill(run) == 0);
    deltabox_run_free(run);
    return 0;
}

/* One task runs to its end while another waits, which is then freed in the middle. */
static void check_tasks(deltabox *sandbox)
{
    deltabox_task *reading, *sleeping;
    struct deltabox_wait wait;
    int result;
    CHECK(deltabox_task_new(read_missing, sandbox, &reading) == 0);
    CHECK(deltabox_task_new(sleep_long, sandbox, &sleeping) == 0);
    CHECK(!deltabox_task_step(sleeping, &wait, &result));
    while (!deltabox_task_step(reading, &wait, &result)) {
        struct pollfd fds[4];
        for (size_t i = 0; i < wait.count; i++)
            fds[i] = wait.fds[i];
        poll(fds, wait.count, wait.timeout < 0 ? -1 : (int)(wait.timeout * 1000));
    }
    CHECK(result == -ENOENT && strstr(deltabox_error(), "no file missing"));
    deltabox_task_free(reading);
    deltabox_task_free(sleeping);
}

int main(int argc, char **argv)
{
    deltabox *sandbox, *forks[2];
    CHECK(argc == 2 &&
          deltabox_create(&(struct deltabox_options){.workspace = argv[1]}, &sandbox) == 0);
    const char *counter[] = {"sh", "-c",
                             "while read _; do n=$((n+1)); echo $n >count; echo $n; done", NULL};
    int pid = deltabox_spawn(sandbox, &(struct deltabox_command){.argv = counter});
    expect_count(sandbox, pid, "1\n");

    char id[DELTABOX_ID_SIZE];
    CHECK(deltabox_checkpoint(sandbox, NULL, id) == 0);
    expect_count(sandbox, pid, "2\n");
    CHECK(deltabox_process_kill(sandbox, pid) == 0 &&
          deltabox_process_wait(sandbox, pid, 30) == 137);
    struct deltabox_rollback_result back;
    CHECK(deltabox_rollback(sandbox, id, 0, &back) == 0 && back.rebuilt == 1 && *back.undo);
    expect_count(sandbox, pid, "2\n");
    CHECK(deltabox_rollback(sandbox, "nothing", 0, NULL) == -ENOENT);
    CHECK(strstr(deltabox_error(), "no checkpoint \"nothing\""));

    CHECK(deltabox_fork(sandbox, id, 2, forks) == 0);
    for (int i = 0; i < 2; i++) {
        expect_count(forks[i], pid, "2\n");
        CHECK(deltabox_destroy(forks[i]) == 0);
        deltabox_close(forks[i]);
    }

    struct deltabox_result result;
    struct deltabox_command command = {.argv = (const char *[]){"sh", "-c", "cat; exit 3", NULL}};
    CHECK(deltabox_exec(sandbox, &command, &(struct deltabox_io){.input = "in", .input_size = 2},
                        &result) == 0);
    CHECK(result.exit_code == 3 && strcmp(result.out.data, "in") == 0);
    deltabox_result_free(&result);
    check_review(sandbox);
    check_tasks(sandbox);
    CHECK(deltabox_destroy(sandbox) == 0);
    deltabox_close(sandbox);
    return 0;
}
