#include "cli/naming.h"

#include "base/io.h"
#include "cli/here.h"
#include "cli/steps.h"

enum { NAMES_LISTED = 10, SURE_PREFIX = 6 };

static bool begins_with(const char *text, const char *start)
{
    return strncmp(text, start, strlen(start)) == 0;
}

bool verb_implies_name(const struct verb *verb)
{
    return strcmp(verb->operands, "NAME") == 0 || begins_with(verb->operands, "NAME ");
}

static bool is_plainly_a_path(const char *word)
{
    return strchr(word, '/') || strcmp(word, ".") == 0 || strcmp(word, "..") == 0;
}

/* `exec -- box ls` and `diff -- box base now -- src` name their sandbox after the "--". */
static bool rest_lacks_name(const struct verb *verb, char *const *rest)
{
    if (verb->takes_command)
        return !rest[1] || !sandbox_exists(*rest);
    for (char *const *word = rest + 1; *word; word++)
        if (strcmp(*word, "--") == 0)
            return false;
    return is_plainly_a_path(*rest) ||
           (verb->takes_paths && access(*rest, F_OK) == 0 && !sandbox_exists(*rest));
}

static bool lacks_name(const struct invocation *call, char *const *rest)
{
    const struct verb *verb = call->verb;
    size_t count = call->operands.count;
    if (count + 1 < verb->least || (count >= verb->most && !(rest && verb->takes_paths)))
        return false;
    if (!count)
        return true;
    if (rest)
        return rest_lacks_name(verb, rest);
    if (verb->takes_command)
        return false;
    if (count < verb->least)
        return !sandbox_exists(call->operands.at[0]);
    return begins_with(verb->operands, "NAME [PATH") && is_plainly_a_path(call->operands.at[0]);
}

/* A short name such as "db" could begin some id by chance. */
static bool may_begin_with_checkpoint(const struct invocation *call)
{
    const struct verb *verb = call->verb;
    if (call->operands.count < verb->least || call->operands.count >= verb->most ||
        !(begins_with(verb->operands, "NAME [CHECKPOINT") ||
          begins_with(verb->operands, "NAME [FROM")))
        return false;
    const char *word = call->operands.at[0];
    return (strlen(word) >= SURE_PREFIX || word[strspn(word, "0123456789abcdef")]) &&
           !sandbox_exists(word);
}

static bool has_checkpoint(const char *name, const char *checkpoint)
{
    deltabox *sandbox = NULL;
    bool has =
        deltabox_connect(name, &sandbox) == 0 && checkpoint_find(sandbox, checkpoint, NULL) == 0;
    deltabox_close(sandbox);
    return has;
}

static int refuse_to_guess(const struct verb *verb, const string_list *names)
{
    if (!names->count)
        return fail(-EINVAL,
                    "usage: deltabox %s %s; no sandbox belongs to this directory, and "
                    "`deltabox ls` lists all",
                    verb->name, verb->operands);
    auto_vec buffer list = {0};
    for (size_t i = 0; i < names->count && i < NAMES_LISTED; i++) {
        const char *item = SHORT_TEXT("%s%s", i ? ", " : "", names->at[i]);
        buffer_add(&list, item, strlen(item));
    }
    return fail(-EINVAL, "usage: deltabox %s %s; %zu sandboxes belong to this directory: %s%s",
                verb->name, verb->operands, names->count, list.at,
                names->count > NAMES_LISTED ? ", ..." : "");
}

static void put_first(struct invocation *call, const char *name)
{
    call->implied_name = copy_string(name);
    vec_insert(&call->operands, 0, call->implied_name);
}

int imply_name(struct invocation *call, char *const *rest)
{
    auto_strings string_list names = {0};
    if (!verb_implies_name(call->verb))
        return 0;
    if (!lacks_name(call, rest)) {
        if (!rest && may_begin_with_checkpoint(call) && sandboxes_here(&names) == 0 &&
            names.count == 1 && has_checkpoint(names.at[0], call->operands.at[0]))
            put_first(call, names.at[0]);
        return 0;
    }
    TRY(sandboxes_here(&names));
    if (names.count != 1)
        return refuse_to_guess(call->verb, &names);
    if (rest && call->verb->takes_paths && call->operands.count) {
        call->paths = call->operands;
        call->operands = (string_list){0};
    }
    put_first(call, names.at[0]);
    return 0;
}
