/* The files that give REPLs their names; see base/repl.h. They lie in the sandbox, and so are
 * untrusted. A record is a JSON object with the `job` and `pid`, the client's `options`, and the
 * `earlier` children of engine/jobs/foreground.h, for a command that a checkpoint catches. */
#pragma once

#include <jansson.h>

#include "engine/jobs/jobs.h"

/* `root` is the sandbox's, and a key is KIND.NAME. A missing one gives -ENOENT. */
int repl_record_read(int root, const char *key, json_t **record);
int repl_record_write(int root, const char *key, const json_t *record);
int repl_record_remove(int root, const char *key);
/* An object with each record by its key. */
json_t *repl_records_read(int root);
/* Gives -EEXIST for a key that is in use. */
int repl_record_add(int root, const char *key, const struct job *job, json_t *options);
/* NULL if it has ended. */
struct job *repl_record_job(const json_t *record, const struct jobs *jobs);
