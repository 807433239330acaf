#include "engine/jobs/agent.h"

#include "base/fields.h"
#include "base/io.h"
#include "base/text.h"
#include "proc/ptrace/freeze.h"

enum { STEPS_TOLD = 20, NEWS_MAX = 16384 };

void agent_note_children(struct agent *agent, const struct processes *processes,
                         struct checkpoint *checkpoint)
{
    checkpoint->agents.count = 0;
    vec_each(process, &processes->pinned)
        if ((*process)->of_agent)
            vec_push(&checkpoint->agents, (*process)->host);
    if (processes->agent && processes->agent != agent->pid) {
        agent->pid = processes->agent;
        vec_free(&agent->own);
        vec_assign(&agent->own, &checkpoint->agents);
    }
}

static bool is_listed(const pid_list *pids, pid_t pid)
{
    vec_each(each, pids)
        if (*each == pid)
            return true;
    return false;
}

/* A hook or an MCP client inside may be what asked for the rollback. */
static bool stays(const struct agent *agent, const struct process *process,
                  const struct checkpoint *target)
{
    return !process->of_agent || is_listed(&agent->own, process->host) ||
           is_listed(&target->agents, process->host) ||
           strcmp(process->status.name, "deltabox") == 0;
}

void ended_add(json_t *ended, const struct process *process)
{
    json_array_append_new(ended, json_pack("{si so}", "pid", process->status.pid, "name",
                                           printable_json(process->status.name)));
}

int agent_prune(const struct agent *agent, struct processes *processes,
                const struct checkpoint *target, json_t *ended)
{
    size_t before = processes->pinned.count;
    if (!processes->agent || processes->agent != agent->pid)
        return 0;
    struct processes view = {
        .jail = processes->jail, .store = processes->store, .all = processes->pinned};
    vec_each(process, &view.all)
        if (!((*process)->seen = stays(agent, *process, target)) && !process_is_zombie(*process))
            ended_add(ended, *process);
    int result = processes_kill_unseen(&view);
    processes->pinned = view.all;
    return result < 0 ? result : view.all.count != before;
}

static void add_text(buffer *to, const char *text)
{
    buffer_add(to, text, strlen(text));
}

static void tell_of_processes(buffer *news, const struct checkpoint *to, const json_t *ended)
{
    for (size_t i = 0; i < json_array_size(ended) && i < STEPS_TOLD; i++) {
        const json_t *row = json_array_get(ended, i);
        add_text(news, SHORT_TEXT("%s pid %.0f (%s)", i ? "," : "It ended",
                                  field_number(row, "pid"), field_text(row, "name")));
    }
    if (json_array_size(ended))
        add_text(news, json_array_size(ended) > STEPS_TOLD ? " and more. " : ". ");
    auto_free char *lack = to->left_out ? printable(to->left_out) : NULL;
    auto_free char *text =
        lack ? format_string("Not running, as it could not be saved: %s. Files and other services",
                             lack)
             : copy_string("Files and services");
    add_text(news, text);
}

void agent_note_rollback(struct agent *agent, const struct checkpoint *from,
                         const struct checkpoint *to, const json_t *ended)
{
    buffer news = {0};
    if (agent->news && strlen(agent->news) < NEWS_MAX)
        add_text(&news, agent->news);
    add_text(&news, SHORT_TEXT("The sandbox was rolled back to checkpoint %s. ", to->id));
    tell_of_processes(&news, to, ended);
    add_text(&news, " are as they were then. Undone, newest first, is all that followed:\n");
    const struct checkpoint *common = to;
    size_t count = 0;
    for (; from; from = from->parent) {
        while (common && common->number > from->number)
            common = common->parent;
        if (count++ < STEPS_TOLD) {
            auto_free char *line = format_string("- %s %.200s\n", from->id, from->message);
            add_text(&news, line);
        }
        if (from == common)
            break;
    }
    if (count > STEPS_TOLD)
        add_text(&news, SHORT_TEXT("- and %zu more\n", count - STEPS_TOLD));
    free(agent->news);
    agent->news = news.at;
}

void agent_forget(struct agent *agent)
{
    vec_free(&agent->own);
    free(agent->news);
    *agent = (struct agent){0};
}
