#include "agent/recall.h"

#include "agent/provide.h"
#include "base/io.h"
#include "base/text.h"

#define COMMAND "agent-command" /* in the volume set */
#define CONVERSATION "conversation"

/* Strings: the directory, the check, the host's programs, an empty one, and the command. */
int recall_save(const struct launch *launch, const string_list *command, const deltabox *sandbox)
{
    auto_vec buffer text = {0};
    auto_free char *directory = getcwd(NULL, 0);
    auto_fd int dir = handle_open_volume_set(sandbox);
    TRY(dir);
    buffer_add_string(&text, directory ? directory : "/");
    buffer_add_string(&text, launch->check ? launch->check : "");
    vec_each(program, launch->host_programs)
        if (**program)
            buffer_add_string(&text, *program);
    buffer_add_string(&text, "");
    vec_each(word, command)
        buffer_add_string(&text, *word);
    return replace_file(dir, COMMAND, text.at, text.count, 0600);
}

int recall_load(const deltabox *sandbox, struct recalled *recalled)
{
    auto_vec string_list all = {0};
    auto_fd int dir = handle_open_volume_set(sandbox);
    TRY(dir);
    int result = read_file(dir, COMMAND, &recalled->text);
    if (result < 0)
        return result == -ENOENT ? 0 : result;
    unpack_strings(&recalled->text, &all);
    if (all.count < 2)
        return 0;
    recalled->directory = all.at[0];
    recalled->check = *all.at[1] ? all.at[1] : NULL;
    size_t at = 2;
    while (at < all.count && *all.at[at])
        vec_push(&recalled->host_programs, all.at[at++]);
    while (++at < all.count)
        vec_push(&recalled->command, all.at[at]);
    return 0;
}

void recalled_free(struct recalled *recalled)
{
    vec_free(&recalled->text);
    vec_free(&recalled->host_programs);
    vec_free(&recalled->command);
}

/* How many words, from this one on, are a flag of the list. A "=" ends one that has a value. */
static size_t lasting_words(const char *const *flags, const char *word)
{
    size_t length = strcspn(word, "=");
    for (; *flags; flags++)
        if (strcspn(*flags, "=") == length && strncmp(*flags, word, length) == 0)
            return (*flags)[length] && !word[length] ? 2 : 1;
    return 0;
}

void recall_continuation(const struct recalled *recalled, const deltabox *sandbox,
                         string_list *command)
{
    const string_list *old = &recalled->command;
    const struct agent_kind *kind = launch_kind_of(old->at[0]);
    auto_vec buffer id = {0};
    auto_fd int dir = handle_open_dir(sandbox);
    size_t left = kind->resumption ? 1 : old->count;
    for (size_t i = 0; i < old->count && (left || strcmp(old->at[i], "--") != 0); i++) {
        left = left ? left : lasting_words(kind->lasting_flags, old->at[i]);
        if (left && left--)
            vec_push(command, copy_string(old->at[i]));
    }
    if (kind->resumption && read_file(dir, CONVERSATION, &id) == 0) {
        vec_push(command, copy_string(kind->resumption));
        vec_push(command, copy_string(id.at));
    }
}

char *recall_note_conversation(const deltabox *sandbox, const char *id)
{
    enum { UUID_LENGTH = 36 };
    auto_vec buffer last = {0};
    auto_fd int dir = handle_open_dir(sandbox);
    if (strlen(id) != UUID_LENGTH || *id == '-' || id[strspn(id, "0123456789abcdef-")] ||
        (read_file(dir, CONVERSATION, &last) == 0 && strcmp(last.at, id) == 0))
        return NULL;
    scoped(handles_close) handle_list all = {0};
    char *other = NULL;
    handles_find(sandbox->store, &all);
    vec_each(each, &all) {
        auto_fd int theirs = handle_open_dir(*each);
        if (!other && read_file(theirs, CONVERSATION, &last) == 0 && strcmp(last.at, id) == 0)
            other = copy_string((*each)->name);
    }
    replace_file(dir, CONVERSATION, id, strlen(id), 0600);
    return other;
}
