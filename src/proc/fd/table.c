#include "proc/fd/table.h"

void fd_table_copy(struct fd_table *to, const struct fd_table *from)
{
    vec_assign(&to->channels, &from->channels);
    for (size_t i = 0; i < from->channels.count; i++)
        if (from->channels.at[i].other_name)
            to->channels.at[i].other_name = copy_string(from->channels.at[i].other_name);
    vec_assign(&to->mappings, &from->mappings);
    vec_assign(&to->locks, &from->locks);
    vec_each(description, &from->descriptions)
        vec_push(&to->descriptions, description_copy(description));
    vec_each(slots, &from->slots) {
        slot_list copy;
        vec_assign(&copy, slots);
        vec_push(&to->slots, copy);
    }
}

void fd_table_free(struct fd_table *table)
{
    vec_each(description, &table->descriptions)
        description_free(description);
    vec_free(&table->locks);
    vec_each(queue, &table->queues) {
        free(queue->name);
        vec_free(&queue->content);
    }
    vec_free(&table->queues);
    vec_each(terminal, &table->terminals) {
        vec_free(&terminal->typed);
        vec_free(&terminal->printed);
    }
    vec_free(&table->terminals);
    vec_each(channel, &table->channels) {
        vec_free(&channel->state.content);
        free(channel->path);
        free(channel->other_name);
        pages_drop(channel->content);
    }
    vec_free(&table->mappings);
    vec_each(slots, &table->slots)
        vec_free(slots);
    vec_free(&table->descriptions);
    vec_free(&table->channels);
    vec_free(&table->slots);
}
