/* A sandbox's tree of checkpoints. Each is whole in itself and shares what it can with the others,
 * so the parent is only a record of where it came from. */
#pragma once

#include <time.h>

#include "base/home.h"
#include "engine/jobs/jobs.h"
#include "fs/volume/volume_set.h"
#include "proc/rebuild/template.h"

typedef VEC(pid_t) pid_list;

struct checkpoint {
    char id[ID_LENGTH + 1];
    uint64_t number; /* counts up */
    struct checkpoint *parent;
    char *message;
    string_list tags;
    time_t time;
    bool automatic, files_only;
    bool was_forked;             /* so it may have layers that `size` does not count */
    bool reached;                /* for gc */
    uint64_t size;               /* what taking it added */
    uint64_t inherited;          /* the part of `size` that dropped ancestors added */
    struct blob_dir *unmeasured; /* a layer that `size` does not count yet */
    size_t process_count;
    char *left_out;    /* the processes that could not be saved, and why; or NULL */
    uint64_t instance; /* the serial of the one that its processes ran in, or 0 */
    pid_list agents;   /* the host's pids of the agent and its children, when it was taken */

    uint64_t journal_place; /* see journal.h; 0 if it has no entry */

    /* Its content, which may be in the store alone. */
    uint64_t place;
    bool loaded;
    struct file_state files;
    struct image image;
    saved_jobs jobs;
    struct node *host_files; /* see host_files.h */
    struct template template;
};

typedef VEC(struct checkpoint *) checkpoint_list;

struct history {
    struct store *store;
    checkpoint_list all;       /* oldest first */
    checkpoint_list automatic; /* likewise */
    checkpoint_list warm;      /* those with a template, least recently used first */
    checkpoint_list loaded;    /* likewise, those in memory */
    uint64_t size, size_limit;
    pid_t last_pid; /* the highest in any checkpoint, which a pinned process must not get */
    /* The highest numbers given, written to the store, and made durable. */
    uint64_t last_number, stored_number, durable_number;
    uint64_t garbage;         /* the most that dropping has freed since the last collection */
    uint64_t earlier_garbage; /* likewise, under the keepers that came before this one */
    struct checkpoint *head;  /* the one last taken or returned to */
};

struct checkpoint *checkpoint_new(const char *message);
void checkpoint_free(struct checkpoint *checkpoint);
void checkpoint_drop_processes(struct checkpoint *checkpoint);
/* For one that has been announced, and keeps its id and its files. */
void checkpoint_lose_processes(struct checkpoint *checkpoint, const char *why);

/* Its tags are taken from the checkpoints that had them. */
void history_add(struct history *history, struct checkpoint *checkpoint);
void history_free(struct history *history);
/* A fork has all its parent's checkpoints, but none of them is durable in its own directory. */
struct history history_for_fork(const struct history *parent);
void history_grow(struct history *history, struct checkpoint *checkpoint, uint64_t bytes);
/* Its children become its parent's. */
void history_drop(struct history *history, struct checkpoint *checkpoint);
/* What the store holds beyond `size`. */
uint64_t history_bytes_uncounted(const struct history *history);
/* After a collection: inherited bytes that the store no longer holds stop counting. */
void history_write_off(struct history *history);
/* Returns how many it dropped. */
size_t history_drop_unreached(struct history *history);
/* Drops all but the newest automatic checkpoints, and never the head. */
void history_prune(struct history *history);
/* Notes that a template was used, and releases those least recently used if they take much. */
void history_touch(struct history *history, struct checkpoint *checkpoint);

/* The bytes of all that is in memory, with its blob directories. A checkpoint's size is how much
 * that grew while it was taken. */
uint64_t history_bytes_loaded(const struct store *store);
uint64_t history_growth(const struct store *store, uint64_t before);
/* The same for a new checkpoint, without the blob directory that it has yet to measure. */
uint64_t history_growth_by(const struct store *store, const struct checkpoint *checkpoint,
                           uint64_t before);
/* Makes every size exact, which can take a look at each file of a layer. */
void history_measure(struct history *history);
/* By id, unique prefix or tag. NULL means the head. */
int history_find(const struct history *history, const char *name, struct checkpoint **ret);
int tag_check(const char *tag);
/* Moves the tag if another checkpoint has it. */
void history_tag(struct history *history, struct checkpoint *checkpoint, const char *tag);
/* Returns whether any checkpoint had it. */
bool history_untag(struct history *history, const char *tag);

/* Finds a checkpoint, and brings its content into memory. */
int history_open(struct history *history, const char *name, struct checkpoint **ret);
int history_load(struct history *history, struct checkpoint *checkpoint);
/* Takes the content of the least recently used one out of memory. Returns false if none can go. */
bool history_evict(struct history *history);
void checkpoint_visit(struct codec *codec, void *checkpoint);
