/* doctor: tries each feature in a sandbox of its own. */
#include <linux/fs.h>
#include <pthread.h>
#include <sys/ioctl.h>

#include "base/fields.h"
#include "base/io.h"
#include "base/system.h"
#include "base/text.h"
#include "cli/verbs.h"
#include "review/session.h"

#define DELEGATE                                                                                   \
    "Start the daemon in a cgroup of its own: deltabox daemon stop; systemd-run --user --scope "   \
    "-p Delegate=yes deltabox ls. In Docker: mount /sys/fs/cgroup writable."

struct visit {
    char workspace[32];
    deltabox *sandbox;
    int scratch;
};

static int run_quietly(deltabox *sandbox, const char *script)
{
    scoped(deltabox_result_free) struct deltabox_result result = {0};
    TRY(deltabox_exec(sandbox,
                      &(struct deltabox_command){
                          .argv = (const char *[]){"/bin/sh", "-c", script, NULL}, .timeout = 30},
                      NULL, &result));
    return result.exit_code ? fail(-EIO, "`%s` exited with %d", script, result.exit_code) : 0;
}

static int try_daemon(struct visit *visit, const char *argument)
{
    (void)visit, (void)argument;
    auto_free char *list = NULL;
    return deltabox_list(&list);
}

static int try_sandbox(struct visit *visit, const char *argument)
{
    TRY(deltabox_create(&(struct deltabox_options){.workspace = visit->workspace},
                        &visit->sandbox));
    return run_quietly(visit->sandbox, argument);
}

static int try_rollback(struct visit *visit, const char *argument)
{
    char id[DELTABOX_ID_SIZE];
    int pid = deltabox_spawn(visit->sandbox,
                             &(struct deltabox_command){.argv = (const char *[]){"cat", NULL}});
    TRY(pid);
    TRY(deltabox_checkpoint(visit->sandbox, &(struct deltabox_checkpoint_options){.durable = true},
                            id));
    TRY(run_quietly(visit->sandbox, SHORT_TEXT("rm file; kill -9 %d", pid)));
    TRY(deltabox_rollback(visit->sandbox, id, *argument ? DELTABOX_REBUILD : 0, NULL));
    return run_quietly(visit->sandbox, SHORT_TEXT("test -e file && kill -0 %d", pid));
}

/* This program, run inside with this variable, is a threaded one that echoes. */
#define AS_PATIENT "DELTABOX_DOCTOR_ECHO"

static void *echo(void *unused)
{
    char byte;
    for (int count = 0; read(STDIN_FILENO, &byte, 1) == 1;)
        dprintf(STDOUT_FILENO, "%d", ++count);
    return unused;
}

static int run_patient(void)
{
    pthread_t thread;
    return pthread_create(&thread, NULL, echo, NULL) || pthread_join(thread, NULL);
}

static int expect_count(deltabox *sandbox, int pid, char expected)
{
    char answer = 0;
    TRY(deltabox_process_write(sandbox, pid, ".", 1, 30));
    TRY(deltabox_process_read(sandbox, pid, 1, &answer, 1, false, 30));
    return answer == expected ? 0 : fail(-EIO, "a thread has not counted to %c", expected);
}

static int try_threads(struct visit *visit, const char *argument)
{
    char id[DELTABOX_ID_SIZE], program[PATH_MAX];
    TRY(read_link(AT_FDCWD, "/proc/self/exe", program));
    TRY(deltabox_copy_in(visit->sandbox, program, argument));
    int pid = deltabox_spawn(visit->sandbox, &(struct deltabox_command){
                                                 .argv = (const char *[]){argument, "doctor", NULL},
                                                 .env = (const char *[]){AS_PATIENT "=1", NULL}});
    TRY(pid);
    TRY(expect_count(visit->sandbox, pid, '1'));
    TRY(deltabox_checkpoint(visit->sandbox, NULL, id));
    TRY(expect_count(visit->sandbox, pid, '2'));
    TRY(run_quietly(visit->sandbox, SHORT_TEXT("kill -9 %d", pid)));
    TRY(deltabox_rollback(visit->sandbox, id, 0, NULL));
    return expect_count(visit->sandbox, pid, '2');
}

static int try_policy(struct visit *visit, const char *policy)
{
    deltabox *sandbox = NULL;
    TRY(deltabox_create(&(struct deltabox_options){.workspace = visit->workspace, .policy = policy},
                        &sandbox));
    int result = run_quietly(sandbox, "true");
    deltabox_destroy(sandbox);
    deltabox_close(sandbox);
    return result;
}

static int try_reflink(struct visit *visit, const char *argument)
{
    (void)argument;
    TRY(write_file(visit->scratch, "original", "text"));
    auto_fd int from = open_at(visit->scratch, "original", O_RDONLY);
    auto_fd int to = open_at(visit->scratch, "copy", O_WRONLY | O_CREAT);
    return ioctl(to, FICLONE, from) < 0 ? fail(-ENOTSUP, "the store's filesystem has none") : 0;
}

static int try_watches(struct visit *visit, const char *name)
{
    (void)visit;
    auto_vec buffer text = {0};
    TRY(read_file(AT_FDCWD, SHORT_TEXT("/proc/sys/fs/inotify/%s", name), &text));
    long least = strstr(name, "watches") ? 100000 : 128, has = strtol(text.at, NULL, 10);
    return has < least ? fail(-ENOSPC, "it is %ld", has) : 0;
}

static int try_subordinate_ids(struct visit *visit, const char *argument)
{
    (void)visit, (void)argument;
    auto_free char *text = NULL;
    TRY(deltabox_daemon_status(&text));
    json_auto_t *status = json_loads(text, 0, NULL);
    return field_flag(status, "rootless") && !field_number(status, "subordinate_ids")
               ? fail(-EPERM, "you have none")
               : 0;
}

static int try_program(struct visit *visit, const char *name)
{
    return run_quietly(visit->sandbox, SHORT_TEXT("command -v %s", name)) < 0
               ? fail(-ENOENT, "it is not on PATH")
               : 0;
}

static const struct check {
    const char *name;
    int (*try)(struct visit *visit, const char *argument);
    const char *argument;
    bool is_needed; /* by all that follow */
    const char *fix;
} checks[] = {
    {"user namespaces, userfaultfd and seccomp", try_daemon, "", true, NULL},
    {"overlayfs, mounts and commands", try_sandbox, "echo > file", true,
     "Put $DELTABOX_HOME on ext4, XFS, btrfs or tmpfs. " DOCKER_ADVICE},
    {"checkpoint and rollback", try_rollback, "", true,
     "Use Linux 6.8 or newer with CONFIG_CHECKPOINT_RESTORE, and kernel.yama.ptrace_scope below "
     "3."},
    {"rebuild", try_rollback, "rebuild", true,
     "Use Linux 6.8 or newer with CONFIG_CHECKPOINT_RESTORE."},
    {"a program with threads", try_threads, "/tmp/deltabox", true,
     "Report this with the versions of your kernel and C library."},
    {"--memory", try_policy, "{\"memory\": \"64M\"}", false, DELEGATE},
    {"--cpus", try_policy, "{\"cpus\": 1}", false, DELEGATE},
    {"--pids", try_policy, "{\"pids\": 64}", false, DELEGATE},
    {"--landlock", try_policy, "{\"landlock\": true}", false,
     "Add landlock to the kernel's lsm= parameter."},
    {"reflinks", try_reflink, "", false,
     "On XFS or btrfs, a small write to a large file would be saved without reading the file."},
    {"inotify watches", try_watches, "max_user_watches", false,
     "Checkpoints of many changed files are faster after: sysctl "
     "fs.inotify.max_user_watches=524288"},
    {"inotify instances", try_watches, "max_user_instances", false,
     "Each sandbox takes one, and is slower without: sysctl fs.inotify.max_user_instances=8192"},
    {"subordinate ids", try_subordinate_ids, "", false,
     "Images with users of their own need the package uidmap, and a range in /etc/subuid and "
     "/etc/subgid."},
    {"git", try_program, "git", false, "diff and commit need it."},
    {"skopeo", try_program, "skopeo", false, "image pull needs it."},
};

static char *fix_for_namespaces(void)
{
    auto_free char *profile = system_apparmor_advice();
    return format_string("Use Linux 6.8 or newer, with user.max_user_namespaces above 0. On Ubuntu "
                         "24.04, %s  " DOCKER_ADVICE,
                         profile);
}

static void report(const struct invocation *call, const struct check *check, int result,
                   json_t *rows)
{
    auto_free char *problem = result < 0 ? copy_string(deltabox_error()) : NULL;
    auto_free char *fix = result >= 0  ? NULL
                          : check->fix ? copy_string(check->fix)
                                       : fix_for_namespaces();
    json_array_append_new(rows, json_pack("{ss sb sb ss? so?}", "check", check->name, "ok",
                                          result >= 0, "needed", check->is_needed, "problem",
                                          problem, "fix", fix ? printable_json(fix) : NULL));
    if (!call->json && result >= 0)
        printf("ok      %s\n", check->name);
    else if (!call->json)
        printf("%s  %s: %s\n        %s\n", check->is_needed ? "FAILED" : "note  ", check->name,
               problem, fix);
}

int run_doctor(const struct invocation *call)
{
    if (getenv(AS_PATIENT))
        return run_patient();
    scoped(session_close) struct session session;
    TRY(session_open(&session));
    struct visit visit = {"/tmp/deltabox-doctor-XXXXXX", NULL, session.scratch->dir};
    if (!mkdtemp(visit.workspace))
        return fail_errno("make a directory in /tmp");
    json_t *rows = json_array();
    bool is_well = true;
    for (const struct check *check = checks; check < checks + COUNT(checks) && is_well; check++) {
        int result = check->try(&visit, check->argument);
        report(call, check, result, rows);
        is_well = result >= 0 || !check->is_needed;
    }
    if (visit.sandbox)
        deltabox_destroy(visit.sandbox);
    deltabox_close(visit.sandbox);
    rmdir(visit.workspace);
    if (call->json)
        print_json(json_incref(rows));
    json_decref(rows);
    return !is_well;
}
