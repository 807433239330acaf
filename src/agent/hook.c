#include "agent/hook.h"

#include "agent/hook_marks.h"
#include "agent/recall.h"
#include "base/fields.h"
#include "base/io.h"
#include "base/text.h"

enum { EVENT_MAX = 64 << 20, LABEL_MAX = 120, CHECK_SECONDS = 500, CHECK_SHOWN = 4000 };

char *news_take(deltabox *sandbox)
{
    auto_message struct message reply = {0};
    handle_call(sandbox, json_pack("{ss}", "verb", "news"), &reply);
    return copy_string(field_text(reply.body, "news"));
}

int checkpoint_what_can_be(deltabox *sandbox, const char *message, char id[DELTABOX_ID_SIZE],
                           char **why)
{
    auto_free char *warning = NULL;
    struct deltabox_checkpoint_options options = {.message = message};
    TRY(deltabox_checkpoint_partial(sandbox, &options, id, &warning));
    if (warning)
        *why = format_string("%s\n", warning);
    return 0;
}

char *hook_label(const char *tool, const char *detail)
{
    size_t length = strcspn(detail, "\r\n");
    for (length = length < LABEL_MAX ? length : LABEL_MAX; (detail[length] & 0xc0) == 0x80;)
        length--;
    auto_free char *label =
        format_string("%.80s%s%.*s", tool, length ? ": " : "", (int)length, detail);
    return printable(label);
}

/* What a patch was given is its first file. */
static char *label_of(const json_t *event)
{
    static const char *const keys[] = {"command", "file_path", "notebook_path", "pattern", "url"};
    static const char patch[] = "*** Begin Patch\n*** ";
    const char *detail = "";
    for (size_t i = 0; i < COUNT(keys) && !*detail; i++)
        detail = field_text(json_object_get(event, "tool_input"), keys[i]);
    if (strncmp(detail, patch, strlen(patch)) == 0)
        detail += strlen(patch);
    return hook_label(field_text(event, "tool_name"), detail);
}

static json_t *tell(const json_t *event, const char *first, const char *second)
{
    auto_free char *text = format_string("deltabox: %s%s", first, second);
    return !*first && !*second ? NULL
                               : json_pack("{s{ss so}}", "hookSpecificOutput", "hookEventName",
                                           field_text(event, "hook_event_name"),
                                           "additionalContext", bytes_json(text, strlen(text)));
}

static json_t *deny(const char *why)
{
    auto_free char *text = format_string("deltabox: %s", why);
    return json_pack("{s{ss ss so}}", "hookSpecificOutput", "hookEventName", "PreToolUse",
                     "permissionDecision", "deny", "permissionDecisionReason",
                     bytes_json(text, strlen(text)));
}

/* The call may be the one that mends what keeps a checkpoint from being taken, such as a full disk.
 * So it runs, and the model and the user are told. */
static json_t *go_on_unsaved(const json_t *event)
{
    auto_free char *why = copy_string(deltabox_error());
    json_t *reply = tell(event, "this step cannot be undone by itself. Mend this first: ", why);
    auto_free char *text = format_string("deltabox: a step runs without a checkpoint: %s", why);
    json_object_set_new(reply, "systemMessage", printable_json(text));
    return reply;
}

static json_t *before_call(const struct hook *hook, const json_t *event)
{
    const char *tool = field_text(event, "tool_name");
    if (hook->must_be_remote && !field_flag(event, "tool_target_is_remote") &&
        (strcmp(tool, "Bash") == 0 || strcmp(tool, "apply_patch") == 0))
        return deny("this call would run outside the sandbox");
    char id[DELTABOX_ID_SIZE];
    auto_free char *label = label_of(event);
    auto_free char *why = NULL;
    int result = checkpoint_what_can_be(hook->sandbox, label, id, &why);
    /* No call can mend the user's limit on checkpoints, a sandbox that is gone, or its version. */
    if (result == -EDQUOT || result == -ENOENT || result == -ECONNRESET || result == -EPROTO ||
        result == -EPROTONOSUPPORT)
        return deny(deltabox_error());
    if (hook->must_be_remote)
        hook_marks_add(hook->sandbox);
    if (result < 0)
        return go_on_unsaved(event);
    auto_free char *news = news_take(hook->sandbox);
    return tell(event, news, why ? why : "");
}

static json_t *after_call(const struct hook *hook, const json_t *event)
{
    auto_free char *script = format_string("exec 2>&1\n%s", hook->check);
    struct deltabox_command command = {(const char *[]){"/bin/sh", "-c", script, NULL},
                                       .timeout = CHECK_SECONDS};
    scoped(deltabox_result_free) struct deltabox_result result = {0};
    int outcome = deltabox_exec(hook->sandbox, &command, NULL, &result);
    if (outcome == 0 && result.exit_code == 0)
        return NULL;
    auto_message struct message state = {0};
    if (outcome == 0 &&
        handle_call(hook->sandbox, json_pack("{ss sb}", "verb", "news", "keep", true), &state) ==
            0 &&
        field_flag(state.body, "lacks_checkpoint"))
        return tell(event, "the check fails after this step, which had no checkpoint and stays",
                    "");
    if (outcome < 0 || deltabox_rollback(hook->sandbox, NULL, 0, NULL) < 0)
        return tell(event, "the step was not checked and undone: ", deltabox_error());
    const char *end =
        result.out.data + (result.out.size > CHECK_SHOWN ? result.out.size - CHECK_SHOWN : 0);
    auto_free char *why = format_string("The check `%s` exited with %d after this step:\n%s\n",
                                        hook->check, result.exit_code, end);
    auto_free char *news = news_take(hook->sandbox);
    return tell(event, why, news);
}

static void end_turn(deltabox *sandbox)
{
    handle_call(sandbox, json_pack("{ss sb sb}", "verb", "news", "keep", true, "ends_turn", true),
                NULL);
}

/* An interrupted turn has had no Stop. */
static json_t *before_prompt(const struct hook *hook, const json_t *event)
{
    end_turn(hook->sandbox);
    auto_free char *news = news_take(hook->sandbox);
    auto_free char *other =
        recall_note_conversation(hook->sandbox, field_text(event, "session_id"));
    if (!other)
        return tell(event, news, "");
    auto_free char *text = format_string(
        "this conversation was held in the sandbox \"%s\", and this is another, without its edits "
        "and services. `deltabox resume %s` goes back there. ",
        other, other);
    json_t *reply = tell(event, text, news);
    auto_free char *shown = format_string("deltabox: %s", text);
    json_object_set_new(reply, "systemMessage", printable_json(shown));
    return reply;
}

static json_t *answer(const struct hook *hook, const json_t *event)
{
    const char *name = field_text(event, "hook_event_name");
    if (strncmp(field_text(event, "tool_name"), "mcp__deltabox__", 15) == 0)
        return NULL;
    if (strcmp(name, "PreToolUse") == 0)
        return before_call(hook, event);
    if (strncmp(name, "PostToolUse", 11) == 0)
        return hook->check && *hook->check ? after_call(hook, event) : NULL;
    if (strcmp(name, "Stop") == 0)
        end_turn(hook->sandbox);
    return strcmp(name, "UserPromptSubmit") == 0 ? before_prompt(hook, event) : NULL;
}

int hook_serve(const struct hook *hook, int input, int output)
{
    auto_vec buffer text = {0};
    char chunk[16384];
    for (ssize_t got; text.count < EVENT_MAX &&
                      (got = TEMP_FAILURE_RETRY(read(input, chunk, sizeof chunk))) > 0;)
        buffer_add(&text, chunk, (size_t)got);
    json_error_t error;
    json_auto_t *event = json_loadb(text.count ? text.at : "", text.count,
                                    JSON_ALLOW_NUL | JSON_DECODE_INT_AS_REAL, &error);
    if (!*field_text(event, "hook_event_name"))
        return fail(-EINVAL, "a hook reads one event of up to 64 MiB, as JSON: %s",
                    event ? "it has no hook_event_name" : error.text);
    json_auto_t *reply = answer(hook, event);
    auto_free char *line = json_dumps(reply, JSON_COMPACT);
    return line ? write_all(output, line, strlen(line)) : 0;
}
