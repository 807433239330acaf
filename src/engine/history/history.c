#include "engine/history/history.h"

#include "base/host.h"
#include "base/io.h"
#include "fs/tree/stored.h"
#include "store/dump.h"

enum { LAYERS_GUESS = 1 << 20, AUTOMATIC_KEPT = 10, TEMPLATES_MAX = 16, LOADED_LEAST = 3 };

struct checkpoint *checkpoint_new(const char *message)
{
    struct checkpoint *checkpoint = allocate(1, sizeof *checkpoint);
    random_hex(checkpoint->id, ID_LENGTH);
    checkpoint->message = copy_string(message ? message : "");
    checkpoint->time = time(NULL);
    checkpoint->loaded = true;
    return checkpoint;
}

void checkpoint_drop_processes(struct checkpoint *checkpoint)
{
    template_release(&checkpoint->template);
    image_free(&checkpoint->image);
    saved_jobs_free(&checkpoint->jobs);
    node_release(&checkpoint->host_files);
}

void checkpoint_lose_processes(struct checkpoint *checkpoint, const char *why)
{
    checkpoint_drop_processes(checkpoint);
    checkpoint->process_count = checkpoint->instance = 0;
    checkpoint->files_only = true;
    free(checkpoint->left_out);
    checkpoint->left_out = format_string("its processes are lost: %s", why);
}

static void unload(struct checkpoint *checkpoint)
{
    checkpoint_drop_processes(checkpoint);
    file_state_release(&checkpoint->files);
    checkpoint->loaded = false;
}

void checkpoint_visit(struct codec *codec, void *part)
{
    struct checkpoint *checkpoint = part;
    codec_file_state(codec, &checkpoint->files);
    codec_image(codec, &checkpoint->image);
    codec_jobs(codec, &checkpoint->jobs);
    if (!codec_part_goes_on(codec))
        return;
    codec_image_additions(codec, &checkpoint->image);
    codec_tree(codec, &checkpoint->host_files);
}

void checkpoint_free(struct checkpoint *checkpoint)
{
    unload(checkpoint);
    blob_dir_release(&checkpoint->unmeasured);
    free(checkpoint->message);
    free(checkpoint->left_out);
    vec_free(&checkpoint->agents);
    string_list_free(&checkpoint->tags);
    free(checkpoint);
}

void history_add(struct history *history, struct checkpoint *checkpoint)
{
    vec_each(tag, &checkpoint->tags)
        history_untag(history, *tag);
    checkpoint->parent = history->head;
    checkpoint->number = ++history->last_number;
    checkpoint->process_count = checkpoint->image.processes.count;
    history->size += checkpoint->size;
    vec_push(&history->loaded, checkpoint);
    vec_push(&history->all, checkpoint);
    if (checkpoint->automatic)
        vec_push(&history->automatic, checkpoint);
    else
        history->head = checkpoint;
}

void history_free(struct history *history)
{
    vec_each(each, &history->all)
        checkpoint_free(*each);
    vec_free(&history->all);
    vec_free(&history->automatic);
    vec_free(&history->warm);
    vec_free(&history->loaded);
}

static void take_out(checkpoint_list *list, const struct checkpoint *checkpoint)
{
    for (size_t i = list->count; i-- > 0;) {
        if (list->at[i] == checkpoint) {
            vec_remove(list, i);
            return;
        }
    }
}

void history_grow(struct history *history, struct checkpoint *checkpoint, uint64_t bytes)
{
    checkpoint->size += bytes;
    history->size += bytes;
}

static void discard(struct history *history, struct checkpoint *checkpoint)
{
    history->size -= checkpoint->size;
    history->garbage +=
        checkpoint->place || checkpoint->journal_place ? checkpoint->size + PAGE_BYTES : 0;
    history->garbage += checkpoint->was_forked ? LAYERS_GUESS : 0;
    take_out(&history->automatic, checkpoint);
    take_out(&history->warm, checkpoint);
    take_out(&history->loaded, checkpoint);
    checkpoint_free(checkpoint);
}

void history_drop(struct history *history, struct checkpoint *checkpoint)
{
    struct checkpoint *heir = NULL;
    for (size_t i = history->all.count; history->all.at[--i] != checkpoint;)
        if (history->all.at[i]->parent == checkpoint)
            (heir = history->all.at[i])->parent = checkpoint->parent;
    /* A child may have all that its parent added, or none of it. Only a collection tells. */
    if (heir) {
        heir->size += checkpoint->size;
        heir->inherited += checkpoint->size;
        history->garbage += checkpoint->size - checkpoint->inherited;
        checkpoint->size = 0;
    }
    if (history->head == checkpoint)
        history->head = checkpoint->parent;
    take_out(&history->all, checkpoint);
    discard(history, checkpoint);
}

static uint64_t bytes_stored(const struct history *history)
{
    return packs_bytes(history->store) + blob_dir_total(history->store);
}

uint64_t history_bytes_uncounted(const struct history *history)
{
    uint64_t stored = bytes_stored(history);
    return stored > history->size ? stored - history->size : 0;
}

void history_write_off(struct history *history)
{
    uint64_t stored = bytes_stored(history);
    vec_each(each, &history->all) {
        uint64_t excess = history->size > stored ? history->size - stored : 0;
        uint64_t gone = excess < (*each)->inherited ? excess : (*each)->inherited;
        (*each)->inherited -= gone;
        (*each)->size -= gone;
        history->size -= gone;
    }
}

size_t history_drop_unreached(struct history *history)
{
    size_t before = history->all.count, kept = 0;
    vec_each(each, &history->all)
        if ((*each)->parent && !(*each)->parent->reached)
            (*each)->parent = (*each)->parent->parent;
    vec_each(each, &history->all) {
        if ((*each)->reached) {
            history->all.at[kept++] = *each;
            continue;
        }
        discard(history, *each);
    }
    history->all.count = kept;
    return before - kept;
}

void history_prune(struct history *history)
{
    for (size_t i = 0; i + AUTOMATIC_KEPT < history->automatic.count;) {
        if (history->automatic.at[i] == history->head)
            i++;
        else
            history_drop(history, history->automatic.at[i]);
    }
}

void history_touch(struct history *history, struct checkpoint *checkpoint)
{
    if (!checkpoint->template.pid)
        return;
    take_out(&history->warm, checkpoint);
    vec_push(&history->warm, checkpoint);
    uint64_t bytes = 0;
    for (size_t i = history->warm.count, kept = 0; i-- > 0; kept++) {
        bytes += image_bytes(&history->warm.at[i]->image);
        if (kept && (kept >= TEMPLATES_MAX || bytes > host.memory / 8)) {
            template_release(&history->warm.at[i]->template);
            vec_remove(&history->warm, i);
        }
    }
}

int history_load(struct history *history, struct checkpoint *checkpoint)
{
    int result = checkpoint->loaded
                     ? 0
                     : load_part(history->store, checkpoint->place, checkpoint_visit, checkpoint);
    if (result < 0)
        return unload(checkpoint), fail_context(result, "checkpoint %s", checkpoint->id);
    if (checkpoint->loaded)
        take_out(&history->loaded, checkpoint);
    vec_push(&history->loaded, checkpoint);
    checkpoint->loaded = true;
    return 0;
}

int history_open(struct history *history, const char *name, struct checkpoint **ret)
{
    TRY(history_find(history, name, ret));
    return history_load(history, *ret);
}

bool history_evict(struct history *history)
{
    for (size_t i = 0; i + LOADED_LEAST < history->loaded.count; i++) {
        struct checkpoint *checkpoint = history->loaded.at[i];
        if (checkpoint == history->head || !checkpoint->place ||
            checkpoint->number > history->stored_number)
            continue;
        vec_remove(&history->loaded, i);
        take_out(&history->warm, checkpoint);
        unload(checkpoint);
        return true;
    }
    return false;
}

void history_measure(struct history *history)
{
    vec_each(each, &history->all) {
        if (!(*each)->unmeasured)
            continue;
        blob_dir_measure((*each)->unmeasured);
        history_grow(history, *each, (*each)->unmeasured->bytes);
        blob_dir_release(&(*each)->unmeasured);
    }
}

static char **find_tag(const struct checkpoint *checkpoint, const char *tag)
{
    vec_each(each, &checkpoint->tags)
        if (strcmp(*each, tag) == 0)
            return each;
    return NULL;
}

int history_find(const struct history *history, const char *name, struct checkpoint **ret)
{
    *ret = history->head;
    if (!name)
        return *ret ? 0 : fail(-ENOENT, "it has no checkpoint yet");
    size_t length = strlen(name), matches = 0;
    for (size_t i = history->all.count; length && i-- > 0;) {
        struct checkpoint *checkpoint = history->all.at[i];
        bool prefix = strncmp(checkpoint->id, name, length) == 0;
        if (find_tag(checkpoint, name) || (prefix && length == ID_LENGTH))
            return *ret = checkpoint, 0;
        if (prefix && matches++ == 0)
            *ret = checkpoint;
    }
    if (matches > 1)
        return fail(-EINVAL, "%zu checkpoints begin with \"%s\"; give more of the id", matches,
                    name);
    return matches
               ? 0
               : fail(-ENOENT, "it has no checkpoint \"%.80s\"; `deltabox log` lists them", name);
}

int tag_check(const char *tag)
{
    size_t length = strlen(tag);
    if (length == 0 || length > 200 || *tag == '-' || strcmp(tag, "base") == 0 ||
        strcmp(tag, "now") == 0 ||
        (length == ID_LENGTH && strspn(tag, "0123456789abcdef") == length))
        return fail(-EINVAL, "a tag has 1 to 200 bytes, does not start with '-', and is not an id, "
                             "\"base\" or \"now\"");
    return 0;
}

bool history_untag(struct history *history, const char *tag)
{
    vec_each(each, &history->all) {
        char **found = find_tag(*each, tag);
        if (found) {
            free(*found);
            vec_remove(&(*each)->tags, (size_t)(found - (*each)->tags.at));
            return true;
        }
    }
    return false;
}

void history_tag(struct history *history, struct checkpoint *checkpoint, const char *tag)
{
    history_untag(history, tag);
    vec_push(&checkpoint->tags, copy_string(tag));
    checkpoint->automatic = false;
    take_out(&history->automatic, checkpoint);
}

uint64_t history_bytes_loaded(const struct store *store)
{
    return pages_total(store) + nodes_total() + blob_dir_total(store);
}

uint64_t history_growth(const struct store *store, uint64_t before)
{
    return history_bytes_loaded(store) > before ? history_bytes_loaded(store) - before : 0;
}

uint64_t history_growth_by(const struct store *store, const struct checkpoint *checkpoint,
                           uint64_t before)
{
    return history_growth(store,
                          before + (checkpoint->unmeasured ? checkpoint->unmeasured->bytes : 0));
}

struct history history_for_fork(const struct history *parent)
{
    return (struct history){.store = parent->store,
                            .all = parent->all,
                            .automatic = parent->automatic,
                            .warm = parent->warm,
                            .loaded = parent->loaded,
                            .size = parent->size,
                            .size_limit = parent->size_limit,
                            .last_pid = parent->last_pid,
                            .last_number = parent->last_number,
                            .stored_number = parent->stored_number,
                            .earlier_garbage = parent->earlier_garbage + parent->garbage,
                            .head = parent->head};
}
