#include "engine/agent.h"

#include "base/io.h"
#include "proc/freeze.h"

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

int agent_cull(const struct agent *agent, struct processes *processes,
               const struct checkpoint *target)
{
    size_t before = processes->pinned.count;
    if (!processes->agent || processes->agent != agent->pid)
        return 0;
    struct processes view = {.jail = processes->jail, .all = processes->pinned};
    vec_each(process, &view.all)
        (*process)->seen = stays(agent, *process, target);
    int result = processes_kill_unseen(&view);
    processes->pinned = view.all;
    return result < 0 ? result : view.all.count != before;
}

static void add_text(buffer *to, const char *text)
{
    buffer_add(to, text, strlen(text));
}

void agent_note_rollback(struct agent *agent, const struct checkpoint *from,
                         const struct checkpoint *to)
{
    buffer news = {0};
    if (agent->news && strlen(agent->news) < NEWS_MAX)
        add_text(&news, agent->news);
    add_text(&news, SHORT_TEXT("The sandbox was rolled back to checkpoint %s. ", to->id));
    add_text(
        &news,
        "Files and services are as they were then. Undone, newest first, is all that followed:\n");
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
