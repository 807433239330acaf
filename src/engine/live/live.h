/* Starting a sandbox's instances, and keeping the live one in step with the host. */
#pragma once

#include "engine/sandbox.h"

/* Starts one that has these files and no process but init. */
int sandbox_start_instance(struct sandbox *sandbox, struct file_state *state,
                           struct instance **ret);
/* The same with the files of one that is parked; see engine/ops/recycle.h. */
int sandbox_restart_instance(struct sandbox *sandbox, struct instance *instance);
/* Records that the live instance is new, and was mounted at `lower` or else at the start. */
void sandbox_note_instance(struct sandbox *sandbox, const struct checkpoint *lower);
/* The same for a keeper's first instance. */
int sandbox_note_first_instance(struct sandbox *sandbox, const struct checkpoint *lower);
/* Before a process starts: shows what the host has done to home. */
void sandbox_follow_home(struct sandbox *sandbox);
/* Ends init and all else. The files and checkpoints stay, and a rollback revives the sandbox. */
void sandbox_lose_processes(struct sandbox *sandbox);
/* Fails if it has. */
int sandbox_check_alive(const struct sandbox *sandbox);
