#include "engine/history.h"

#include "base/io.h"

enum { AUTOMATIC_KEPT = 10, TEMPLATES_KEPT = 4 };

struct checkpoint *checkpoint_new(const char *message)
{
    struct checkpoint *checkpoint = allocate(1, sizeof *checkpoint);
    random_hex(checkpoint->id, ID_LENGTH);
    checkpoint->message = copy_string(message ? message : "");
    checkpoint->time = time(NULL);
    return checkpoint;
}

void checkpoint_drop_processes(struct checkpoint *checkpoint)
{
    template_release(&checkpoint->template);
    image_free(&checkpoint->image);
    saved_jobs_free(&checkpoint->jobs);
    checkpoint->files_only = true;
}

void checkpoint_free(struct checkpoint *checkpoint)
{
    checkpoint_drop_processes(checkpoint);
    file_state_release(&checkpoint->files);
    stash_release(&checkpoint->unmeasured);
    free(checkpoint->message);
    string_list_free(&checkpoint->tags);
    free(checkpoint);
}

void history_add(struct history *history, struct checkpoint *checkpoint)
{
    checkpoint->parent = history->head;
    vec_push(&history->all, checkpoint);
    if (checkpoint->automatic)
        vec_push(&history->automatic, checkpoint);
    else
        history->head = checkpoint;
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

void history_drop(struct history *history, struct checkpoint *checkpoint)
{
    for (size_t i = history->all.count; history->all.at[--i] != checkpoint;)
        if (history->all.at[i]->parent == checkpoint)
            history->all.at[i]->parent = checkpoint->parent;
    if (history->head == checkpoint)
        history->head = checkpoint->parent;
    take_out(&history->all, checkpoint);
    take_out(&history->automatic, checkpoint);
    take_out(&history->warm, checkpoint);
    checkpoint_free(checkpoint);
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
        take_out(&history->automatic, *each);
        take_out(&history->warm, *each);
        checkpoint_free(*each);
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
    if (history->warm.count > TEMPLATES_KEPT) {
        template_release(&history->warm.at[0]->template);
        vec_remove(&history->warm, 0);
    }
}

void history_measure(struct history *history)
{
    vec_each(each, &history->all) {
        if (!(*each)->unmeasured)
            continue;
        stash_measure((*each)->unmeasured);
        (*each)->size += (*each)->unmeasured->bytes;
        stash_release(&(*each)->unmeasured);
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
