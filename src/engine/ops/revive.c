/* A keeper that resumes has the files and no process. A rollback to where it stopped brings those
 * back, and undoes nothing as long as no file has changed and no process has been started. */
#include "base/io.h"
#include "engine/ops/ops.h"

/* Returns whether the present is that checkpoint without its processes. */
static int lacks_only_processes(struct sandbox *sandbox, const char *id)
{
    struct checkpoint *present = NULL, *stop = NULL;
    struct checkpoint_options options = {"before resume", .automatic = true, .partial = true};
    TRY(sandbox_checkpoint(sandbox, &options, &present));
    sandbox_settle(sandbox, SETTLE_MEMORY);
    TRY(history_open(&sandbox->history, id, &stop));
    bool is_same = !present->process_count && !present->left_out &&
                   memcmp(stop->files.trees, present->files.trees, sizeof stop->files.trees) == 0;
    if (is_same)
        history_drop(&sandbox->history, present);
    return is_same;
}

/* It undoes no step, so the agent is not told of it as of a rollback. */
static int bring_back(struct sandbox *sandbox, const char *id)
{
    struct rollback rollback = {.discard = true};
    bool is_listening = sandbox->agent.is_listening;
    int is_same = lacks_only_processes(sandbox, id);
    TRY(is_same);
    if (!is_same)
        return fail(
            -ESTALE,
            "it has changed since they were saved. To go back there: deltabox rollback %s %s",
            sandbox->location.name, id);
    TRY(history_open(&sandbox->history, id, &rollback.target));
    sandbox->agent.is_listening = false;
    int result = sandbox_rollback(sandbox, &rollback);
    sandbox->agent.is_listening = is_listening;
    json_decref(rollback.ended);
    return result;
}

int sandbox_revive(struct sandbox *sandbox, char **notice)
{
    char id[ID_LENGTH + 1] = "";
    bool has_stopped = sandbox->agent.stopped_at;
    if (jobs_agent(&sandbox->jobs))
        return fail(-EBUSY, "an agent runs in it already");
    auto_free char *left_out = NULL;
    vec_each(each, &sandbox->history.all) {
        if ((*each)->number != sandbox->agent.stopped_at)
            continue;
        format_into(id, sizeof id, "%s", (*each)->id);
        left_out = (*each)->left_out ? copy_string((*each)->left_out) : NULL;
        break;
    }
    sandbox->agent.stopped_at = 0;
    int result = *id           ? bring_back(sandbox, id)
                 : has_stopped ? fail(-ENOENT, "their checkpoint has been dropped")
                               : 0;
    if (has_stopped)
        *notice = result < 0 ? format_string("its processes are not back: %s", error_text())
                  : left_out ? format_string("its processes are back, but for: %s", left_out)
                             : copy_string("its processes are back");
    agent_note(&sandbox->agent,
               result < 0 ? "The sandbox was resumed with its files, and without its services.\n"
                          : "The sandbox was resumed. Its services run on, but their earlier tasks "
                            "or sessions neither show their output nor stop them.\n");
    return result < 0 || left_out;
}
