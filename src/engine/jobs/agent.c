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

static void add_row(json_t *list, const struct status *status)
{
    json_array_append_new(
        list, json_pack("{si so}", "pid", status->pid, "name", printable_json(status->name)));
}

void ended_add(json_t *ended, const struct process *process)
{
    add_row(ended, &process->status);
}

void agent_list_fates(const struct agent *agent, const struct processes *processes,
                      const struct checkpoint *target, struct fates *fates)
{
    vec_each(saved, &target->image.processes) {
        const struct process *live = processes_find(processes, saved->status.pid);
        if (!saved->is_zombie && (!live || process_is_zombie(live)) &&
            !processes_is_asleep(processes, saved->status.pid))
            add_row(fates->revived, &saved->status);
    }
    vec_each(each, &processes->pinned)
        if ((*each)->of_agent && !is_listed(&agent->own, (*each)->host) &&
            is_listed(&target->agents, (*each)->host) && !process_is_zombie(*each) &&
            strcmp((*each)->status.name, "deltabox") != 0)
            add_row(fates->unsaved, &(*each)->status);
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

static void tell_of_each(buffer *news, const char *before, const json_t *list, const char *after)
{
    for (size_t i = 0; i < json_array_size(list) && i < STEPS_TOLD; i++) {
        const json_t *row = json_array_get(list, i);
        add_text(news, SHORT_TEXT("%s pid %.0f (%s)", i ? "," : before, field_number(row, "pid"),
                                  field_text(row, "name")));
    }
    if (json_array_size(list) > STEPS_TOLD)
        add_text(news, " and more");
    if (json_array_size(list))
        add_text(news, after);
}

static void tell_of_processes(buffer *news, const struct checkpoint *to, const struct fates *fates)
{
    tell_of_each(news, "It ended", fates->ended, ". ");
    tell_of_each(news, "It brought back", fates->revived,
                 "; a task or session that has ended does not show their output or stop them. ");
    tell_of_each(news, "It could not rewind", fates->unsaved, ", which run on as they were. ");
    auto_free char *lack = to->left_out ? printable(to->left_out) : NULL;
    auto_free char *text =
        lack ? format_string("Not running, as it could not be saved: %s. Files and other services",
                             lack)
             : copy_string(json_array_size(fates->unsaved) ? "Files and other services"
                                                           : "Files and services");
    add_text(news, text);
}

void agent_note(struct agent *agent, const char *text)
{
    auto_free char *old = agent->news;
    agent->news = format_string("%s%s", old && strlen(old) < NEWS_MAX ? old : "", text);
}

void agent_note_rollback(struct agent *agent, const struct checkpoint *from,
                         const struct checkpoint *to, const struct fates *fates)
{
    auto_vec buffer news = {0};
    add_text(&news, SHORT_TEXT("The sandbox was rolled back to checkpoint %s. ", to->id));
    tell_of_processes(&news, to, fates);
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
    agent_note(agent, news.at);
}

void agent_forget(struct agent *agent)
{
    vec_free(&agent->own);
    free(agent->news);
    *agent = (struct agent){0};
}
