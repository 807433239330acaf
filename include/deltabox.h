/* libdeltabox: checkpoint, roll back and fork the files and processes of a sandbox.
 *
 * A function that returns int gives a negative errno on failure, and deltabox_error() then says
 * what failed. A handle may be used from several threads, and after fork. Zero the option structs
 * and set what you need. Strings and buffers that a function hands out are freed with free(). */
#pragma once

#include <poll.h>
#include <stdbool.h>
#include <stddef.h>

#ifdef __cplusplus
extern "C" {
#endif
#pragma GCC visibility push(default)

typedef struct deltabox deltabox;

/* Room for a checkpoint's id and its NUL. */
#define DELTABOX_ID_SIZE 16
/* The most forks that one call makes. */
#define DELTABOX_FORKS_MAX 4096

/* The calling thread's last failure, safe to print. */
const char *deltabox_error(void);

/* Sets who is told, in a text that is safe to print, of refused connections, of limits that a
 * command hit, and when a call resumes a sandbox that has lost processes or files. */
void deltabox_on_notice(void (*handler)(const char *text));

/* Sandboxes. */

struct deltabox_options {
    const char *name; /* NULL: one is made up */
    const char
        *workspace;     /* NULL: the current directory or its git repository; with an image, none */
    size_t store_limit; /* bytes of checkpoints past which no more are taken; 0: 64 GiB */
    const char *policy; /* JSON, as in a policy file; NULL for the defaults */
    const char *config; /* the path of such a file, which `policy` adds to */
};

int deltabox_create(const struct deltabox_options *options, deltabox **sandbox);
int deltabox_connect(const char *name, deltabox **sandbox);
const char *deltabox_name(const deltabox *sandbox);
/* Frees the handle. The sandbox runs on. */
void deltabox_close(deltabox *sandbox);
/* Ends the sandbox and deletes its files and checkpoints. The handle is still to be closed. */
int deltabox_destroy(deltabox *sandbox);
/* The same by name, also for a sandbox that is not running. */
int deltabox_remove(const char *name);

/* Lifetimes. A sandbox lasts until it is removed, unless its policy has "ttl", in seconds, or
 * "owned": true, by which it ends with the calling process. Its forks end in the same way. */

/* Sets the time left from now. With 0 it has no end, and a negative one is its own ttl again. */
int deltabox_renew(deltabox *sandbox, double ttl);
/* From now on it ends with the calling process, however that ends. So do its later forks. */
int deltabox_own(deltabox *sandbox);

/* Checkpoints. One is named by its id, a unique prefix or a tag. */

struct deltabox_checkpoint_options {
    const char *message, *tag;
    bool files_only;
    bool durable; /* return only once it is on the disk */
};

int deltabox_checkpoint(deltabox *sandbox, const struct deltabox_checkpoint_options *options,
                        char id[DELTABOX_ID_SIZE]);
/* Leaves out each group of processes that cannot be saved. `*warning` is then a text that names
 * them, which the caller frees, and else NULL. */
int deltabox_checkpoint_partial(deltabox *sandbox,
                                const struct deltabox_checkpoint_options *options,
                                char id[DELTABOX_ID_SIZE], char **warning);

enum {
    DELTABOX_DISCARD = 1,    /* keep no checkpoint of the state that is left */
    DELTABOX_REBUILD = 2,    /* make new mounts and processes even where a rewind would do */
    DELTABOX_FILES_ONLY = 4, /* end the processes, and bring none back */
};

struct deltabox_rollback_result {
    char id[DELTABOX_ID_SIZE];
    char undo[DELTABOX_ID_SIZE]; /* the state that was left; empty with DELTABOX_DISCARD */
    char warning[512];           /* empty, or what the checkpoint or `undo` leaves out */
    int rebuilt;                 /* how many processes were rebuilt and not rewound */
    bool remounted;
};

/* NULL means the checkpoint last taken or returned to. `result` may be NULL. */
int deltabox_rollback(deltabox *sandbox, const char *checkpoint, unsigned flags,
                      struct deltabox_rollback_result *result);
/* `*ended` is a JSON list of the `pid` and `name` of each process that it ended and did not bring
 * back, which the caller frees; or NULL if there is none. */
int deltabox_rollback_with(deltabox *sandbox, const char *checkpoint, unsigned flags,
                           struct deltabox_rollback_result *result, char **ended);
/* Makes `count` running sandboxes, or none. With a NULL checkpoint it takes one first. */
int deltabox_fork(deltabox *sandbox, const char *checkpoint, size_t count, deltabox **forks);
/* The same with options, which may be NULL. A key of their policy replaces the parent's, and null
 * takes it away; one that cannot differ in a fork gives -ENOTSUP, as does a workspace. Several
 * forks with a name are NAME-1, NAME-2 and so on. */
int deltabox_fork_with(deltabox *sandbox, const char *checkpoint, size_t count,
                       const struct deltabox_options *options, deltabox **forks);

/* Keeps a checkpoint, or with NULL a new one, and its processes under a name, until that is
 * removed: through the end of the sandbox, a stop and a reboot. The policy key "template" has
 * deltabox_create make a fork of it. A name that is in use gives -EEXIST. */
int deltabox_template_save(deltabox *sandbox, const char *checkpoint, const char *name);
/* Each has `name`, `time` (seconds since 1970), `labels`, `source` (the sandbox's name),
 * `checkpoint`, `image` or null, and the count of its `processes`. */
int deltabox_template_list(char **json);
/* The sandboxes that were made from it stay whole. */
int deltabox_template_remove(const char *name);

/* A tag that is in use moves. A NULL checkpoint is the one last taken or returned to. */
int deltabox_tag(deltabox *sandbox, const char *tag, const char *checkpoint);
int deltabox_untag(deltabox *sandbox, const char *tag);
/* Drops every checkpoint that does not lead to the current one, a tagged one, or one in `keep`,
 * which ends with NULL. With none to keep, automatic ones stay too. Returns how many it dropped. */
int deltabox_gc(deltabox *sandbox, const char *const *keep);
/* With `last` above 0 it drops ancestors too: of those that lead to the current checkpoint only the
 * last so many stay, that one included, and tagged ones and those in `keep` stay without theirs. */
int deltabox_gc_with(deltabox *sandbox, const char *const *keep, size_t last);
/* Deletes the undo records of commits that are at least `age` seconds old: of one sandbox, which
 * may have been removed, or with NULL of all. `*json` has the count of `records` and their `bytes`.
 */
int deltabox_gc_undo(const char *name, double age, char **json);
/* Deletes the copies of workspaces that no sandbox uses, and that are kept for a later create.
 * `*json` has their `bytes`. */
int deltabox_gc_bases(char **json);

/* Writes a checkpoint, or with NULL a new one, as an archive. With `since` that is a delta. */
int deltabox_export(deltabox *sandbox, const char *checkpoint, const char *since, int fd,
                    char id[DELTABOX_ID_SIZE]);
/* Makes a running sandbox at an archive's checkpoint. A delta needs some sandbox of the store to
 * have its earlier checkpoint, and becomes a fork of that. The workspace option is not used. */
int deltabox_import(const struct deltabox_options *options, int fd, deltabox **sandbox);

/* Commands. */

struct deltabox_command {
    const char *const *argv;
    const char *const *env; /* "K=V" on top of the caller's own, less its secrets; may be NULL */
    const char *cwd;        /* relative to where commands start; may be NULL */
    double timeout;         /* seconds; 0 for none */
    /* A terminal of this size, if not 0, for all three streams. All output is then on stream 1. */
    unsigned short rows, columns;
    /* It and its descendants are never saved or rolled back, and are absent from forks. */
    bool pin;
    const char *user; /* USER or USER:GROUP; NULL for the sandbox's */
    /* It lives through rollbacks, which end the children that it started since their checkpoint.
     * What a child leaves behind in another session is saved like any process. */
    bool agent;
};

struct deltabox_io {
    const void *input; /* the command's stdin, unless `forward_stdin` */
    size_t input_size;
    bool forward_stdin;
    /* Gets output as it comes, on stream 1 or 2. A negative errno ends the command. Without it,
     * output is kept in the result, up to `limit` bytes a stream (0: 16 MiB). */
    int (*output)(void *context, int stream, const void *data, size_t size);
    void *context;
    size_t limit;
};

struct deltabox_output {
    char *data; /* NUL-terminated */
    size_t size;
    bool truncated;
};

struct deltabox_result {
    int exit_code; /* 128+N for signal N, 124 for a timeout, 126 and 127 as in a shell */
    bool timed_out, out_of_memory;
    struct deltabox_output out, err;
};

/* Returns when the command exits. Gives -ECANCELED if a rollback ends it. `io` may be NULL. */
int deltabox_exec(deltabox *sandbox, const struct deltabox_command *command,
                  const struct deltabox_io *io, struct deltabox_result *result);
void deltabox_result_free(struct deltabox_result *result);

/* Of a command and the descendants that were waited for, as time(1) has them. */
struct deltabox_cost {
    double duration, cpu_time; /* seconds */
    size_t peak_memory;        /* resident bytes of the largest process */
};

/* As deltabox_exec. `cost` may be NULL. */
int deltabox_exec_with(deltabox *sandbox, const struct deltabox_command *command,
                       const struct deltabox_io *io, struct deltabox_result *result,
                       struct deltabox_cost *cost);

/* The same in steps, for callers that handle signals: finish gives -EINTR and can be called again.
 * Freeing a run that has not finished kills its command. */
typedef struct deltabox_run deltabox_run;
int deltabox_run_start(deltabox *sandbox, const struct deltabox_command *command,
                       const struct deltabox_io *io, deltabox_run **run);
int deltabox_run_finish(deltabox_run *run, struct deltabox_result *result);
/* In place of finish: kills the command, and returns when it has ended. */
int deltabox_run_kill(deltabox_run *run);
void deltabox_run_free(deltabox_run *run);
int deltabox_run_pid(const deltabox_run *run);
/* Once it has finished. */
void deltabox_run_cost(const deltabox_run *run, struct deltabox_cost *cost);

int deltabox_write_file(deltabox *sandbox, const char *path, const void *data, size_t size);
int deltabox_read_file(deltabox *sandbox, const char *path, struct deltabox_output *content);

/* A JSON object with the `name`, absolute `path`, `type` ("file", "directory", "symlink" or
 * "other"), `size`, `mode`, `owner`, `group`, `mtime_ns` and the user's extended `attributes`. A
 * symlink has its `target` too, and unless it dangles a `real_path` and a `real_type`. */
int deltabox_stat(deltabox *sandbox, const char *path, char **json);
/* A list of those, for `depth` levels below a directory. */
int deltabox_list_dir(deltabox *sandbox, const char *path, int depth, char **json);

/* Like cp -a, but copies are the user's and not setuid. A path inside starts where commands do. */
int deltabox_copy_in(deltabox *sandbox, const char *host_path, const char *path);
int deltabox_copy_out(deltabox *sandbox, const char *path, const char *host_path);

/* Review. These run the deltabox command, and git. Options may be NULL, and one that the verb of
 * the same name does not have is an error. `json` gets what that verb prints with --json. */

struct deltabox_review {
    const char *const *paths, *const *exclude; /* each ends with NULL, and may be NULL */
    bool ignored;                              /* also the files that git ignores */
    bool dry_run;
    bool undo;             /* take back the last commit */
    const char *from, *to; /* of a diff: a checkpoint, "base" or "now"; NULL for "base" and "now" */
    const char *branch;    /* put the work there, and leave the working tree and the index alone */
    const char *conflicts; /* "markers", "host" or "sandbox" */
};

int deltabox_status(deltabox *sandbox, const struct deltabox_review *options, char **json);
int deltabox_diff_with(deltabox *sandbox, const struct deltabox_review *options,
                       struct deltabox_output *patch);
/* A conflict gives -EEXIST and writes nothing. Then too `json` gets the report. */
int deltabox_commit_with(deltabox *sandbox, const struct deltabox_review *options, char **json);
int deltabox_sync(deltabox *sandbox, const struct deltabox_review *options, char **json);
/* The same with the most used options. */
int deltabox_diff(deltabox *sandbox, const char *from, const char *to,
                  struct deltabox_output *patch);
int deltabox_commit(deltabox *sandbox, const char *const *paths, bool dry_run, char **json);

/* Background commands, named by their pid inside, which rollback and fork keep. Both return it.
 * A detached one has no input and its output is discarded. A spawned one has pipes. A program that
 * is missing gives -ELIBACC, and one that cannot be run -ENOEXEC. */

int deltabox_detach(deltabox *sandbox, const struct deltabox_command *command);
int deltabox_spawn(deltabox *sandbox, const struct deltabox_command *command);

/* These wait for up to `timeout` seconds, or without end if it is negative, and then give
 * -ETIMEDOUT. A signal gives -EINTR. Both return a count of bytes; a read gives 0 at the end, and
 * with `line` stops after a newline. */
int deltabox_process_write(deltabox *sandbox, int pid, const void *data, size_t size,
                           double timeout);
int deltabox_process_read(deltabox *sandbox, int pid, int stream, void *data, size_t size,
                          bool line, double timeout);
/* Returns the exit code. */
int deltabox_process_wait(deltabox *sandbox, int pid, double timeout);
int deltabox_process_close_input(deltabox *sandbox, int pid);
int deltabox_process_resize(deltabox *sandbox, int pid, int rows, int columns);
/* Sends a signal to the command, or with its pid negated to its process group. It gives -ESRCH once
 * the command has exited. */
int deltabox_process_signal(deltabox *sandbox, int pid, int signal);
/* Kills the command and all its descendants. */
int deltabox_process_kill(deltabox *sandbox, int pid);

/* Shells and Python kernels that keep their state. Both are REPLs: processes inside that have a
 * name, and that rollback and fork keep. A NULL name is "default". One runs a command at a time,
 * and other callers wait. These give -ENOENT for a name that it lacks, -EOWNERDEAD for one that has
 * ended, and -ECANCELED if a rollback comes in between. */

enum deltabox_repl_kind { DELTABOX_SHELL, DELTABOX_KERNEL };

struct deltabox_repl_options {
    const char *cwd, *user; /* as for a command */
    const char *const *env;
    const char *program; /* NULL: bash or else sh, and python3 or else python */
    bool keep_seeds;     /* a fork's kernel does not reseed `random` and numpy */
};

/* Starts one unless the name is taken, and then returns 1. `options` may be NULL. A Python that
 * lacks ipykernel gives -ELIBACC. */
int deltabox_repl_open(deltabox *sandbox, enum deltabox_repl_kind kind, const char *name,
                       const struct deltabox_repl_options *options);
/* Ends the command that it runs, if any, and keeps its state. */
int deltabox_repl_interrupt(deltabox *sandbox, enum deltabox_repl_kind kind, const char *name);
/* Both kill it and its descendants. A restart makes a new one with the same options. */
int deltabox_repl_restart(deltabox *sandbox, enum deltabox_repl_kind kind, const char *name);
int deltabox_repl_remove(deltabox *sandbox, enum deltabox_repl_kind kind, const char *name);
/* Each has its `kind` ("shell" or "kernel"), `name`, `pid`, the `cwd` that it was given or null,
 * and whether it has `ended`. */
int deltabox_repl_list(deltabox *sandbox, char **json);

/* Runs text in a shell that is open. `timeout` is as for a command. `io` may be NULL, and has no
 * input. If the shell stays busy with another command for the whole timeout, it gives -ETIMEDOUT.
 */
int deltabox_shell_run(deltabox *sandbox, const char *name, const char *text, double timeout,
                       const struct deltabox_io *io, struct deltabox_result *result);

struct deltabox_cell {
    const char *code;
    const char *const *env; /* "K=V", for this cell alone; may be NULL */
    double timeout;         /* seconds; 0 for none */
    bool keep_seeds;        /* if it is a fork's first cell */
    /* Gets each event as it comes, as one line of JSON without a newline. Its `type` is
     *   "count", with `execution_count`;
     *   "stdout" or "stderr", with `text`;
     *   "result", with a MIME bundle in `data`, its `metadata`, and whether it is the `main` one;
     *   "error", with `name`, `value` and `traceback`.
     * A negative errno interrupts the cell, and the call then gives that. Without it, output and
     * results are kept for the call's JSON, up to `limit` bytes each (0: 16 MiB). */
    int (*event)(void *context, const char *json);
    void *context;
    size_t limit;
};

/* Runs a cell in a kernel. The default kernel is started if there is none. `*json` has `stdout`,
 * `stderr`, `results`, `error` or null, `execution_count`, `timed_out`, `truncated`,
 * `duration` and `cpu_time`. */
int deltabox_code_run(deltabox *sandbox, const char *name, const struct deltabox_cell *cell,
                      char **json);

/* The same in steps, for callers that handle signals: finish gives -EINTR and can be called again.
 * Freeing one that has not finished interrupts its command. */
typedef struct deltabox_eval deltabox_eval;
int deltabox_shell_start(deltabox *sandbox, const char *name, const char *text, double timeout,
                         const struct deltabox_io *io, deltabox_eval **eval);
int deltabox_shell_finish(deltabox_eval *eval, struct deltabox_result *result);
int deltabox_code_start(deltabox *sandbox, const char *name, const struct deltabox_cell *cell,
                        deltabox_eval **eval);
int deltabox_code_finish(deltabox_eval *eval, char **json);
/* From any thread or a signal handler. It never ends another caller's command: if its own has not
 * begun, finish gives -ECONNABORTED. */
void deltabox_eval_interrupt(deltabox_eval *eval);
/* Once it has finished. The CPU time is in ticks of 10 ms, and the peak memory is not known. */
void deltabox_eval_cost(const deltabox_eval *eval, struct deltabox_cost *cost);
void deltabox_eval_free(deltabox_eval *eval);

/* Tasks, for an event loop. A task runs a function that makes ordinary calls of this library, on a
 * stack of its own, and stops where one of them would wait. It stays with one thread. */

typedef struct deltabox_task deltabox_task;

/* What a task waits for: any of `fds` that is not negative, or the end of `timeout`. */
struct deltabox_wait {
    const struct pollfd *fds;
    size_t count;
    double timeout; /* seconds; negative for none */
};

int deltabox_task_new(int (*function)(void *context), void *context, deltabox_task **task);
/* Runs it until it waits, and gives false; or until it returns `*result`, and gives true. A step
 * that comes early does no harm. Handlers of output and notices run within a step, on its stack. */
bool deltabox_task_step(deltabox_task *task, struct deltabox_wait *wait, int *result);
/* Acts like a signal from the next step on: a wait for a command gives -EINTR, and a request is
 * finished. A call that waits for its command again has two seconds, and then gives -ECANCELED. */
void deltabox_task_cancel(deltabox_task *task);
/* One that has started and not returned is cancelled, and this blocks until it has. */
void deltabox_task_free(deltabox_task *task);

/* For a language whose code cannot run on another stack: a task that is one call of a function of
 * this header that returns int. `words` has its integers and pointers in order, and `doubles` the
 * rest. */
struct deltabox_call {
    void (*function)(void);
    size_t words[10];
    double doubles[2];
};

int deltabox_task_new_call(const struct deltabox_call *call, deltabox_task **task);

/* Images: an OCI layout, the tar of `docker save`, or that of a root filesystem. */

/* The path may be that of a pipe, or "-" for the standard input. */
int deltabox_image_import(const char *path, const char *image);
int deltabox_image_remove(const char *image);

struct deltabox_build_options {
    const char *dockerfile;       /* NULL: "Dockerfile" in the directory */
    const char *const *arguments; /* "K=V" for its ARGs; ends with NULL, and may be NULL */
    const char *target;           /* the stage; NULL for the last */
    bool verbose; /* buildah writes to our standard error; else an error ends with its last words */
};

/* Builds a Dockerfile with buildah. FROM may name an image of the store. If the caller ends first,
 * so does the build, and nothing of it is left. `options` may be NULL. */
int deltabox_image_build(const char *directory, const char *image,
                         const struct deltabox_build_options *options);
/* Makes an image of the files at a checkpoint, or with NULL of the present, workspace included.
 * A sandbox that was not made from an image gives -ENOTSUP. */
int deltabox_image_commit(deltabox *sandbox, const char *checkpoint, const char *image);
/* Writes the tar of an OCI layout. */
int deltabox_image_export(const char *image, int fd);

/* Reports, in the JSON that the command line prints with --json. */

int deltabox_list(char **json);
/* Those that have all the labels of a JSON object, in which null stands for any value. */
int deltabox_list_with(const char *labels_json, char **json);
/* Its row of that list, with its `limits` and the bytes that it has `written`. A sandbox that is
 * stopped stays so. */
int deltabox_info(deltabox *sandbox, char **json);
/* The store's bytes on disk: `total`, of `sandboxes`, `bases`, `images`, `templates`, `undo` and
 * `other`. */
int deltabox_usage(char **json);
int deltabox_log(deltabox *sandbox, char **json);
int deltabox_ps(deltabox *sandbox, char **json);
int deltabox_refusals(deltabox *sandbox, char **json);
/* Gives the policy, after a change unless that is NULL. A change is a JSON object with any of
 * "allow", "deny", "publish", "timeout", "ttl", "owned" and "labels", of which null removes one.
 * Any other key of a policy gives -ENOTSUP. */
int deltabox_policy(deltabox *sandbox, const char *change, char **json);
/* Any verb that takes and gives JSON alone: "hidden", "log", "ps" or "tag". `arguments` is an
 * object with the verb's operands and options by name, or NULL. */
int deltabox_request(deltabox *sandbox, const char *verb, const char *arguments, char **json);
int deltabox_image_list(char **json);
int deltabox_daemon_status(char **json);
/* Saves every sandbox durably and stops it. Its next use resumes it, with its files. */
int deltabox_daemon_stop(void);

#pragma GCC visibility pop
#ifdef __cplusplus
}
#endif
