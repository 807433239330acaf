/* The commands that clients started, and the pipes to them. Jobs are part of a checkpoint. */
#pragma once

#include "engine/jobs/relay.h"
#include "engine/jobs/repl_lock.h"
#include "proc/fd/table.h"

enum job_mode {
    JOB_ATTACHED, /* a client pumps the pipes until the command exits */
    JOB_DETACHED, /* no input; output is discarded */
    JOB_PIPED,    /* clients read and write when they wish, and what waits is saved */
    JOB_REPL,     /* a shell or a kernel; see base/repl.h */
};

struct job_facts {
    uint64_t id;
    pid_t pid;
    enum job_mode mode;
    bool exited, timed_out, input_open, has_terminal;
    bool pinned;   /* it is not saved, and no rollback ends it */
    bool is_agent; /* it is pinned, but what its children leave behind is not */
    /* Of an agent's command; see agent/stand_in.h. No store has them. */
    bool is_tools, merges_output;
    int exit_code;
    int64_t deadline; /* monotonic, or 0; in a checkpoint, the time that was left */
};

struct job {
    struct job_facts facts;
    int pipes[3]; /* our ends; for closed input, a reading end */
    ino_t inodes[3];
    int writers[3]; /* while attached: output must not end for the client during a rebuild */
    bool drained[3];
    struct relay relay;
    struct repl_lock *lock; /* of a REPL that a client talks to, or NULL */
    bool is_abandoned;      /* a REPL may still run the command of a client that has left */
    uint64_t serial;        /* of the refusals, when it started */
    bool is_service;        /* an agent's command that has outlasted a turn */
    int64_t spared_until;   /* see job_abandon; monotonic, or 0 */
    bool outlasts;          /* it is detached, and not ended, when its client leaves */
    bool is_capped;         /* its deadline is the policy's */
    /* Monotonic, or 0 for one that was restored. */
    int64_t started_at, ended_at;
    struct process_exit exit;
};

struct jobs {
    VEC(struct job) all;
    uint64_t last_id;
    stream_list streams;
};

struct saved_job {
    struct job_facts facts;
    struct pipe_state pipes[3];
};
typedef VEC(struct saved_job) saved_jobs;

/* Fills in the command's streams and tag. Gives NULL with `exec_error` for a program that cannot
 * run. For an attached job, `input` is the only writing end of its stdin. */
int jobs_start(struct jobs *jobs, struct jail *jail, struct command *command,
               struct job_facts facts, struct winsize size, struct job **ret, int *input,
               int *exec_error);
struct job *jobs_find(const struct jobs *jobs, uint64_t id);
struct job *jobs_find_pid(const struct jobs *jobs, pid_t pid);
/* The pid of the running agent, or 0. */
pid_t jobs_agent(const struct jobs *jobs);
void jobs_free(struct jobs *jobs);
/* A fork has no job until it is restored, and gives no id that a checkpoint has. */
struct jobs jobs_for_fork(struct jobs *parent);

void job_detach(struct job *job);
/* Makes a detached job an attached one, which outlasts its client. */
int job_attach(struct job *job);
/* For one whose client has left. An agent that exits ends its services just as it ends one on
 * purpose, and they are to outlive it. So a service is ended only once the agent is seen to go on:
 * at its next step, or after some seconds. */
void job_abandon(struct job *job, struct jail *jail);
void jobs_note_step(struct jobs *jobs, struct jail *jail, bool ends_turn);
/* Kills it and its descendants. */
int job_kill(const struct job *job, struct jail *jail);
int job_set_input(struct job *job, bool open);
/* Discards what waits in an output pipe of a detached job. */
void job_drain(struct job *job, int stream);
/* Takes in the jail's exits, ends what has run out of time, and forgets what is over. Returns the
 * next deadline, or 0. */
int64_t jobs_update(struct jobs *jobs, struct jail *jail);
void jobs_take_exits(struct jobs *jobs, struct jail *jail);

const stream_list *jobs_streams(struct jobs *jobs);
/* One whose process is not among `processes` is saved as killed. */
int jobs_save(const struct jobs *jobs, const struct processes *processes, saved_jobs *saved);
/* The processes are restored between these two. */
int jobs_restore(struct jobs *jobs, const saved_jobs *saved);
int jobs_resume(struct jobs *jobs);
void codec_jobs(struct codec *codec, saved_jobs *saved);
void saved_jobs_free(saved_jobs *saved);
