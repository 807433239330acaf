#include "engine/persist/journal.h"

#include "base/io.h"
#include "fs/tree/stored.h"
#include "store/store.h"

struct entry {
    struct checkpoint *checkpoint;
    char parent[ID_LENGTH + 1];
    bool had_processes;
};

static void visit_entry(struct codec *codec, void *part)
{
    struct entry *entry = part;
    struct checkpoint *checkpoint = entry->checkpoint;
    codec_text(codec, checkpoint->id);
    codec_text(codec, entry->parent);
    codec_string(codec, &checkpoint->message);
    codec_strings(codec, &checkpoint->tags);
    codec_string(codec, &checkpoint->left_out);
    codec_field(codec, checkpoint->time);
    codec_bool(codec, &checkpoint->automatic);
    codec_bool(codec, &checkpoint->files_only);
    codec_bool(codec, &entry->had_processes);
    codec_file_state(codec, &checkpoint->files);
}

int journal_write(const struct history *history, struct checkpoint *checkpoint)
{
    struct entry entry = {checkpoint, .had_processes = checkpoint->image.processes.count};
    const struct checkpoint *parent = checkpoint->number ? checkpoint->parent : history->head;
    if (parent)
        memcpy(entry.parent, parent->id, sizeof entry.parent);
    uint64_t place = 0;
    TRY(dump_directly(history->store, visit_entry, &entry, &place));
    checkpoint->journal_place = place;
    return 0;
}

int journal_publish(const struct history *history, const struct checkpoint *newest,
                    place_list *entries)
{
    size_t first = history->all.count;
    while (first && history->all.at[first - 1]->number > history->stored_number)
        first--;
    for (size_t i = first; i < history->all.count; i++)
        if (history->all.at[i]->journal_place && history->all.at[i] != newest)
            vec_push(entries, history->all.at[i]->journal_place);
    if (newest)
        vec_push(entries, newest->journal_place);
    auto_vec buffer file = {0};
    buffer_add(&file, &(uint64_t){entries->count}, sizeof(uint64_t));
    buffer_add(&file, entries->at, entries->count * sizeof *entries->at);
    auto_fd int fd =
        open_at(history->store->sandbox_dir, JOURNAL, O_WRONLY | (entries->count ? O_CREAT : 0));
    if (fd == -ENOENT && !entries->count)
        return 0;
    TRY(fd);
    return write_all(fd, file.at, file.count);
}

/* Returns whether it has lost processes. */
static bool replay_entry(struct history *history, uint64_t place)
{
    uint64_t before = history_bytes_loaded(history->store);
    struct checkpoint *checkpoint = allocate(1, sizeof *checkpoint), *known = NULL;
    struct entry entry = {.checkpoint = checkpoint};
    if (load_part(history->store, place, visit_entry, &entry) < 0 ||
        history_find(history, checkpoint->id, &known) == 0)
        return checkpoint_free(checkpoint), false;
    checkpoint->loaded = true;
    checkpoint->journal_place = place;
    checkpoint->size = history_growth(history->store, before);
    if (entry.had_processes)
        checkpoint_lose_processes(checkpoint, "the keeper was killed before it had stored them");
    history->head = history_find(history, entry.parent, &known) == 0 ? known : NULL;
    history_add(history, checkpoint);
    return entry.had_processes;
}

static void read_entries(const struct store *store, place_list *entries)
{
    auto_vec buffer file = {0};
    if (read_file(store->sandbox_dir, JOURNAL, &file) < 0)
        return;
    const uint64_t *words = (const uint64_t *)file.at;
    for (size_t i = 1; i < file.count / sizeof *words && i <= words[0]; i++)
        vec_push(entries, words[i]);
}

size_t journal_replay(struct history *history)
{
    auto_vec place_list entries = {0};
    size_t losses = 0;
    read_entries(history->store, &entries);
    vec_each(place, &entries)
        losses += replay_entry(history, *place);
    return losses;
}

size_t journal_count_missing(const struct history *history)
{
    auto_vec place_list entries = {0};
    size_t count = 0;
    read_entries(history->store, &entries);
    vec_each(place, &entries) {
        auto_codec struct codec codec = {.reading = true};
        char id[ID_LENGTH + 1];
        if (record_read(history->store, *place, &codec, &(struct record_header){0}) < 0)
            continue;
        codec_text(&codec, id);
        count += history_find(history, id, &(struct checkpoint *){NULL}) < 0;
    }
    return count;
}
