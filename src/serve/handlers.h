/* The handlers of the routes, by the file that has them. */
#pragma once

#include "serve/rpc.h"

typedef int handler(struct rpc *rpc);
typedef int receiver(struct rpc *rpc, const char *data, size_t size);

/* creation.c */
handler answer_create, answer_fork;
/* lifecycle.c */
handler answer_kill, answer_pause, answer_connect, answer_timeout, answer_network, answer_health;
/* reports.c */
handler answer_info, answer_list, answer_metrics;
/* snapshots.c */
handler answer_snapshot, answer_snapshots, answer_snapshot_delete;
/* checkpoints.c */
handler answer_checkpoint, answer_checkpoints, answer_rollback, answer_gc;
/* processes.c */
handler answer_start, answer_attach, answer_processes, answer_resize, answer_signal;
handler answer_input, answer_input_end, answer_close_input;
receiver receive_input;
/* files.c */
handler answer_stat, answer_list_dir, answer_make_dir, answer_move, answer_remove, answer_download;
/* uploads.c */
handler answer_upload;
receiver receive_upload;
/* watchers.c */
handler answer_watch, answer_watcher_create, answer_watcher_events, answer_watcher_remove;
/* code.c */
handler answer_execute, answer_context_create, answer_contexts, answer_context_restart;
handler answer_context_remove;
