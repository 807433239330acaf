#include "proc/refuse.h"

#include "base/io.h"

void process_refuse(struct process *process, int code)
{
    error_keep(&process->refusal, code);
}

static bool are_joined(const struct process *a, const struct process *b)
{
    return a->parent == b->status.pid || b->parent == a->status.pid ||
           a->status.session == b->status.session;
}

/* Each that has a reason is followed by the rest of its group. */
static void move_group(struct processes *processes, size_t index)
{
    process_list *all = &processes->all, *refused = &processes->refused;
    size_t next = vec_push(refused, all->at[index]);
    vec_remove(all, index);
    for (; next < refused->count; next++) {
        size_t kept = 0;
        vec_each(each, all) {
            if (are_joined(*each, refused->at[next]))
                vec_push(refused, *each);
            else
                all->at[kept++] = *each;
        }
        all->count = kept;
    }
}

void processes_set_refused_apart(struct processes *processes)
{
    for (size_t i = 0; i < processes->all.count;) {
        if (processes->all.at[i]->refusal.code) {
            move_group(processes, i);
            i = 0;
        } else {
            i++;
        }
    }
}

bool processes_refuse_failed(struct processes *processes, int code)
{
    pid_t pid = process_take_failed_pid();
    struct process *process = pid ? processes_find(processes, pid) : NULL;
    if (process)
        process_refuse(process, code);
    processes_set_refused_apart(processes);
    return process;
}

int processes_check_none_refused(const struct processes *processes)
{
    const struct process *first = processes->refused.count ? *processes->refused.at : NULL;
    return first ? error_raise(&first->refusal) : 0;
}

char *processes_describe_refused(const struct processes *processes)
{
    enum { TEXT_MAX = 2000 };
    buffer text = {0};
    const struct process *last = NULL;
    vec_each(each, &processes->refused) {
        const struct process *process = *each;
        auto_free char *part =
            process->refusal.code
                ? format_string("%s%s", last ? ". Also " : "", process->refusal.text)
                : format_string("%s pid %d (%s)",
                                last && last->refusal.code ? "; and with it" : ",",
                                process->status.pid, process->status.name);
        if (text.count > TEXT_MAX)
            return buffer_add(&text, " and more", strlen(" and more")), text.at;
        buffer_add(&text, part, strlen(part));
        last = process;
    }
    return text.at;
}
