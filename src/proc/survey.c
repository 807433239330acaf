#include "proc/survey.h"

#include "base/io.h"

int processes_survey(struct processes *processes, const stream_list *streams,
                     struct fd_table *table)
{
    vec_each(process, &processes->all) {
        if (process_is_zombie(*process))
            continue;
        TRY(fail_in_process(*process, process_inspect(processes, *process)));
        process_mend_calls(processes, *process);
    }
    return fd_table_read(processes, streams, table);
}

void survey_writable_files(const struct processes *processes, const struct fd_table *table,
                           void (*visit)(void *context, const char *path), void *context)
{
    vec_each(description, &table->descriptions) {
        /* A write to a FIFO changes its time, and raises no event on the upper directory. */
        bool in_files = S_ISREG(description->mode) || description->kind == &fifo_kind;
        if (in_files && (description->flags & O_ACCMODE) != O_RDONLY)
            visit(context, description->path);
    }
    vec_each(channel, &table->channels)
        if (channel->other_name)
            visit(context, channel->other_name);
    /* A shared mapping that is read-only now may have been writable a moment ago. */
    vec_each(process, &processes->all)
        if (!process_is_zombie(*process))
            vec_each(area, &(*process)->memory.layout->areas)
                if (area->shared)
                    visit(context, area->path);
}
