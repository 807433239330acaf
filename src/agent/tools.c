#include "agent/tools.h"

#include <signal.h>
#include <sys/mman.h>

#include "agent/excerpt.h"
#include "agent/hook.h"
#include "agent/repl_tools.h"
#include "agent/tool_images.h"
#include "base/fields.h"
#include "base/io.h"
#include "base/text.h"
#include "review/patch.h"
#include "review/report.h"

enum { FORKS_MOST = 64, PAGE = 24000, LOG_SHOWN = 50, PATHS_SHOWN = 200 };

struct parameter {
    const char *name, *type, *description;
    bool is_required;
};

struct tool {
    const char *name, *description;
    int (*run)(struct tool_call *call);
    bool only_reads;
    struct parameter parameters[7];
};

const char tools_instructions[] =
    "These tools work in a sandbox over the project. A checkpoint saves its files and running "
    "services in about a millisecond. Take one before a risky step, and roll back to undo the step "
    "whole, with what it installed or started. Fork to try ideas side by side.";

/* Reviews use state of the whole process. */
static pthread_mutex_t reviewing = PTHREAD_MUTEX_INITIALIZER;

static const char *text_of(const struct tool_call *call, const char *name)
{
    return json_string_value(json_object_get(call->arguments, name));
}

static int run_command(struct tool_call *call, const struct deltabox_command *command,
                       const struct deltabox_io *io, struct deltabox_result *result)
{
    deltabox_run *run = NULL;
    TRY(deltabox_run_start(call->sandbox, command, io, &run));
    call->pid = deltabox_run_pid(run);
    int outcome = -EINTR;
    while (outcome == -EINTR && !call->cancelled)
        outcome = deltabox_run_finish(run, result);
    call->pid = 0;
    deltabox_run_free(run);
    return outcome;
}

void tool_cancel(struct tool_call *call)
{
    call->cancelled = true;
    int pid = call->pid;
    if (pid)
        deltabox_process_kill(call->sandbox, pid);
    /* Without an eval yet, the call sees the flag. Its lock may be held while a sandbox is made. */
    if (!call->eval)
        return;
    pthread_mutex_lock(&call->tools->lock);
    if (call->eval)
        deltabox_eval_interrupt(call->eval);
    pthread_mutex_unlock(&call->tools->lock);
}

static int run_exec(struct tool_call *call)
{
    struct deltabox_command command = {
        (const char *[]){"/bin/sh", "-c", text_of(call, "command"), NULL},
        .cwd = text_of(call, "cwd")};
    if (field_flag(call->arguments, "background")) {
        int pid = deltabox_detach(call->sandbox, &command);
        call->result = json_pack("{si}", "pid", pid);
        return pid;
    }
    command.timeout = tool_timeout(call);
    auto_free struct excerpt *streams = allocate(2, sizeof *streams);
    scoped(deltabox_result_free) struct deltabox_result result = {0};
    TRY(run_command(call, &command,
                    &(struct deltabox_io){.output = excerpts_collect, .context = streams},
                    &result));
    call->result = excerpts_result(streams, &result);
    return 0;
}

static int read_part(struct tool_call *call, json_int_t offset, size_t size,
                     struct deltabox_result *result)
{
    static const char script[] = "[ -f \"$1\" ] || { echo \"there is no file $1\" >&2; exit 1; }; "
                                 "exec <\"$1\"; tail -c +$2 | head -c $3";
    const char *argv[] = {"/bin/sh",
                          "-c",
                          script,
                          "sh",
                          text_of(call, "path"),
                          SHORT_TEXT("%lld", offset + 1),
                          SHORT_TEXT("%zu", size),
                          NULL};
    TRY(run_command(call, &(struct deltabox_command){argv, .timeout = TOOL_SECONDS},
                    &(struct deltabox_io){.limit = size}, result));
    return result->exit_code
               ? fail(-EIO, "%.*s", (int)strcspn(result->err.data, "\n"), result->err.data)
               : 0;
}

static int read_image(struct tool_call *call)
{
    scoped(deltabox_result_free) struct deltabox_result result = {0};
    TRY(read_part(call, 0, IMAGE_MOST + 1, &result));
    if (!tool_add_image(call, result.out.data, result.out.size))
        return fail(-EFBIG, "an image may have up to %d bytes; scale it down", IMAGE_MOST);
    call->result = json_pack("{ss sI}", "image", image_type(result.out.data, result.out.size),
                             "bytes", (json_int_t)result.out.size);
    return 0;
}

static int run_read(struct tool_call *call)
{
    json_int_t offset = (json_int_t)field_number(call->arguments, "offset");
    scoped(deltabox_result_free) struct deltabox_result result = {0};
    TRY(read_part(call, offset, PAGE + 1, &result));
    if (!offset && image_type(result.out.data, result.out.size))
        return read_image(call);
    size_t size = result.out.size < PAGE ? result.out.size : PAGE;
    while (size > PAGE - 3 && (result.out.data[size] & 0xc0) == 0x80)
        size--;
    call->result =
        json_pack("{so so*}", "content", bytes_json(result.out.data, size), "next_offset",
                  result.out.size > size ? json_integer(offset + (json_int_t)size) : NULL);
    return 0;
}

static int run_write(struct tool_call *call)
{
    size_t size = json_string_length(json_object_get(call->arguments, "content"));
    call->result = json_pack("{sI}", "bytes", (json_int_t)size);
    return deltabox_write_file(call->sandbox, text_of(call, "path"), text_of(call, "content"),
                               size);
}

static int run_stat(struct tool_call *call)
{
    auto_free char *text = NULL;
    TRY(deltabox_stat(call->sandbox, text_of(call, "path"), &text));
    call->result = json_loads(text, JSON_ALLOW_NUL, NULL);
    return 0;
}

static int run_list_dir(struct tool_call *call)
{
    auto_free char *text = NULL;
    double depth = field_number(call->arguments, "depth");
    TRY(deltabox_list_dir(call->sandbox, text_of(call, "path") ? text_of(call, "path") : ".",
                          depth > INT_MAX ? INT_MAX
                          : depth < 1     ? 1
                                          : (int)depth,
                          &text));
    json_auto_t *all = json_loads(text, JSON_ALLOW_NUL, NULL);
    json_t *shown = json_array();
    for (size_t i = (size_t)field_number(call->arguments, "skip");
         i < json_array_size(all) && json_array_size(shown) < PATHS_SHOWN; i++) {
        const json_t *row = json_array_get(all, i);
        json_array_append_new(shown, json_pack("{sO sO sO}", "path", json_object_get(row, "path"),
                                               "type", json_object_get(row, "type"), "size",
                                               json_object_get(row, "size")));
    }
    call->result =
        json_pack("{sI so}", "total", (json_int_t)json_array_size(all), "entries", shown);
    return 0;
}

static int signal_number(const char *name)
{
    name += strncasecmp(name, "SIG", 3) == 0 ? 3 : 0;
    for (int number = 1; number < NSIG; number++)
        if (strcmp(name, SHORT_TEXT("%d", number)) == 0 ||
            (sigabbrev_np(number) && strcasecmp(name, sigabbrev_np(number)) == 0))
            return number;
    return fail(-EINVAL, "there is no signal \"%.80s\"", name);
}

static int run_signal(struct tool_call *call)
{
    double pid = field_number(call->arguments, "pid");
    int signal = signal_number(text_of(call, "signal") ? text_of(call, "signal") : "TERM");
    TRY(signal);
    call->result = json_pack("{si}", "sent", signal);
    /* The command is a shell's child, if that did not exec it. */
    return deltabox_process_signal(call->sandbox, pid > INT_MAX ? -INT_MAX : -(int)pid, signal);
}

static int run_checkpoint(struct tool_call *call)
{
    char id[DELTABOX_ID_SIZE];
    auto_free char *why = NULL;
    TRY(checkpoint_what_can_be(call->sandbox, text_of(call, "message"), id, &why));
    call->result = json_pack("{ss so*}", "id", id, "warning", why ? printable_json(why) : NULL);
    return text_of(call, "tag") ? deltabox_tag(call->sandbox, text_of(call, "tag"), id) : 0;
}

static int run_rollback(struct tool_call *call)
{
    struct deltabox_rollback_result result;
    auto_free char *earlier = news_take(call->sandbox);
    TRY(deltabox_rollback(call->sandbox, text_of(call, "checkpoint"), 0, &result));
    auto_free char *news = news_take(call->sandbox);
    call->result =
        json_pack("{ss ss ss+ so*}", "id", result.id, "undo", result.undo, "undone", earlier, news,
                  "warning", *result.warning ? printable_json(result.warning) : NULL);
    return 0;
}

static int run_fork(struct tool_call *call)
{
    struct toolbox *tools = call->tools;
    double wanted =
        json_object_get(call->arguments, "count") ? field_number(call->arguments, "count") : 1;
    int count = wanted > FORKS_MOST ? FORKS_MOST + 1 : (int)wanted;
    deltabox *forks[FORKS_MOST];
    int result =
        atomic_fetch_sub(tools->forks_left, count) < count
            ? fail(-EDQUOT, "there may be %d forks at once; destroy some", FORKS_MOST)
            : deltabox_fork(call->sandbox, text_of(call, "checkpoint"), (size_t)count, forks);
    if (result < 0)
        *tools->forks_left += count;
    TRY(result);
    call->result = json_pack("{s[]}", "names");
    pthread_mutex_lock(&tools->lock);
    for (int i = 0; i < count; i++) {
        vec_push(&tools->forks, forks[i]);
        json_array_append_new(json_object_get(call->result, "names"), json_string(forks[i]->name));
    }
    pthread_mutex_unlock(&tools->lock);
    return 0;
}

static void request_free(struct review_request *request)
{
    string_list_free(&request->scope.paths);
    string_list_free(&request->scope.excluded);
}

static struct review_request request_of(const struct tool_call *call)
{
    struct review_request request = {call->sandbox->name,
                                     call->sandbox,
                                     .scope.with_ignored = field_flag(call->arguments, "ignored"),
                                     .conflicts = text_of(call, "conflicts"),
                                     .branch = text_of(call, "branch"),
                                     .is_models = true};
    field_list(call->arguments, "paths", &request.scope.paths);
    field_list(call->arguments, "exclude", &request.scope.excluded);
    return request;
}

/* `finish` makes the call's result from a review that succeeded. */
static int review_for(struct tool_call *call,
                      int (*run)(const struct review_request *, struct review *),
                      int (*finish)(struct tool_call *, const struct review *))
{
    scoped(request_free) struct review_request request = request_of(call);
    struct review review = REVIEW_NONE;
    pthread_mutex_lock(&reviewing);
    int result = run(&request, &review);
    if (result == 0)
        result = finish(call, &review);
    CLEAN_UP(review_free(&review));
    pthread_mutex_unlock(&reviewing);
    return result < 0 ? result : 0;
}

static int give_status(struct tool_call *call, const struct review *review)
{
    return status_json(review, PATHS_SHOWN, &call->result);
}

static int give_commit(struct tool_call *call, const struct review *review)
{
    call->result = commit_json(review, PATHS_SHOWN);
    return review_verdict(review, call->tool->name);
}

static int give_work(struct tool_call *call, const struct review *review)
{
    auto_free char *work = describe_work(review);
    return json_object_set_new(call->result, "discarded", work ? json_string(work) : json_null());
}

static int run_status(struct tool_call *call)
{
    return review_for(call, review_status, give_status);
}

static int run_commit(struct tool_call *call)
{
    return review_for(call, review_commit, give_commit);
}

static int run_sync(struct tool_call *call)
{
    return review_for(call, review_sync, give_commit);
}

/* The handle stays, since another call may be using it. */
static int run_destroy(struct tool_call *call)
{
    if (call->sandbox == call->tools->own)
        return fail(-EPERM, "only a fork can be destroyed");
    call->result = json_pack("{ss}", "destroyed", call->sandbox->name);
    review_for(call, review_status, give_work);
    TRY(deltabox_destroy(call->sandbox));
    ++*call->tools->forks_left;
    return 0;
}

static int write_diff(const struct tool_call *call, int fd)
{
    scoped(session_close) struct session session;
    scoped(request_free) struct review_request request = request_of(call);
    struct question question = {FOR_DIFF, text_of(call, "from"), text_of(call, "to"),
                                &request.scope, NULL};
    TRY(session_compare(&session, call->sandbox, &question));
    TRY(session_explain_empty_diff(&session, call->sandbox, &question));
    return patch_write(&session, field_flag(call->arguments, "stat") ? PATCH_STAT : PATCH_WHOLE,
                       fd);
}

static int run_diff(struct tool_call *call)
{
    auto_fd int fd = memfd_create("patch", MFD_CLOEXEC);
    pthread_mutex_lock(&reviewing);
    int result = write_diff(call, fd);
    pthread_mutex_unlock(&reviewing);
    TRY(result);
    auto_free struct excerpt *patch = allocate(1, sizeof *patch);
    char chunk[16384];
    for (ssize_t got; (got = pread(fd, chunk, sizeof chunk, (off_t)patch->total)) > 0;)
        excerpt_add(patch, chunk, (size_t)got);
    call->result = json_pack("{so}", "patch", excerpt_json(patch));
    return 0;
}

static int run_log(struct tool_call *call)
{
    auto_free char *text = NULL;
    TRY(deltabox_log(call->sandbox, &text));
    json_auto_t *all = json_loads(text, 0, NULL);
    size_t count = json_array_size(all), skip = (size_t)field_number(call->arguments, "skip");
    json_t *shown = json_array();
    for (size_t i = count > skip ? count - skip : 0;
         i-- > 0 && json_array_size(shown) < LOG_SHOWN;) {
        const json_t *row = json_array_get(all, i);
        const char *message = field_text(row, "message");
        json_array_append_new(shown, json_pack("{ss sO so sO sb sb}", "id", field_text(row, "id"),
                                               "parent", json_object_get(row, "parent"), "message",
                                               bytes_json(message, strnlen(message, 200)), "tags",
                                               json_object_get(row, "tags"), "current",
                                               field_flag(row, "current"), "files_only",
                                               field_flag(row, "files_only")));
    }
    call->result = json_pack("{ss sI so}", "sandbox", call->sandbox->name, "total",
                             (json_int_t)count, "checkpoints", shown);
    return 0;
}

#define SANDBOX                                                                                    \
    {                                                                                              \
        "sandbox", "string", "A fork's name. Default: the main sandbox.", false                    \
    }
// clang-format off
#define PATHS {"paths", "array", "Only these files and directories.", false}
#define TIMEOUT {"timeout", "number", "Seconds. Default: 120.", false}
#define REPL TIMEOUT, {"name", "string", "To keep several apart.", false}, \
    {"restart", "boolean", "First replace it with a new one, as after it has ended.", false}, SANDBOX
#define IGNORED {"ignored", "boolean", "Also the files that git ignores.", false}
#define MERGING PATHS, IGNORED, {"exclude", "array", "Paths to leave out.", false}, \
    {"conflicts", "string", "markers, host or sandbox: mark conflicts, or keep that side. Default: write nothing.", false}
static const struct tool all_tools[] = {
    {"exec", "Run a shell command in the sandbox. Long output keeps its beginning and end.", run_exec, false,
     {{"command", "string", "Run by /bin/sh.", true},
      {"cwd", "string", "Default: the project's directory.", false},
      TIMEOUT,
      {"background", "boolean", "Return its pid at once. Redirect its output to a file to keep it.", false},
      SANDBOX}},
    {"shell", "Run commands in a bash that keeps its directory, variables and functions, also through rollback and fork. A timeout ends only the command.", run_shell_tool, false,
     {{"command", "string", "It has no input.", true}, REPL}},
    {"run_code", "Run Python in an IPython kernel that keeps its variables, also through rollback and fork. Plots come back as images.", run_code_tool, false,
     {{"code", "string", "A cell.", true}, REPL}},
    {"signal", "Send a signal to a background command and its process group.", run_signal, false,
     {{"pid", "integer", "What exec gave.", true},
      {"signal", "string", "Such as INT or KILL. Default: TERM.", false}, SANDBOX}},
    {"stat", "Give the type, size, mode, owner and time of a path.", run_stat, true,
     {{"path", "string", "Absolute, or relative to the project.", true}, SANDBOX}},
    {"list_dir", "List a directory, 200 entries at a time.", run_list_dir, true,
     {{"path", "string", "Default: the project's directory.", false},
      {"depth", "integer", "How many levels. Default: 1.", false},
      {"skip", "integer", "How many entries to leave out.", false}, SANDBOX}},
    {"read_file", "Read a file as text, 24,000 bytes at a time, or look at a PNG, JPEG, GIF or WebP image.", run_read, true,
     {{"path", "string", "Absolute, or relative to the project.", true},
      {"offset", "integer", "Where to start; the next_offset of the last read.", false}, SANDBOX}},
    {"write_file", "Write a whole file, making its directories.", run_write, false,
     {{"path", "string", "Absolute, or relative to the project.", true},
      {"content", "string", "The text.", true}, SANDBOX}},
    {"checkpoint", "Save the files and running services.", run_checkpoint, false,
     {{"message", "string", "What this state is.", false},
      {"tag", "string", "A name to roll back to.", false}, SANDBOX}},
    {"rollback", "Put files and services back as at a checkpoint. The result's undo is the state that was left.", run_rollback, false,
     {{"checkpoint", "string", "An id or a tag. Default: the last taken or returned to.", false}, SANDBOX}},
    {"fork", "Make running copies, to use through the sandbox argument of these tools.", run_fork, false,
     {{"count", "integer", "Default: 1.", false},
      {"checkpoint", "string", "An id or a tag. Default: the present.", false}, SANDBOX}},
    {"destroy", "Delete a fork.", run_destroy, false, {{"sandbox", "string", "The fork's name.", true}}},
    {"status", "Summarize the changed files, new commits and branches, and what would not come home.", run_status, true,
     {IGNORED, SANDBOX}},
    {"sync", "Merge the user's later edits and commits into the sandbox, after a checkpoint.", run_sync, false,
     {MERGING, SANDBOX}},
    {"diff", "Show changes to the project as a patch.", run_diff, true,
     {{"from", "string", "A checkpoint. Default: the project as it was.", false},
      {"to", "string", "A checkpoint. Default: the present.", false},
      {"stat", "boolean", "Only count the changed lines of each file.", false}, PATHS, IGNORED, SANDBOX}},
    {"log", "List 50 checkpoints, newest first. One that is named for a tool call was taken before it.", run_log, true,
     {{"skip", "integer", "How many of the newest to leave out.", false}, SANDBOX}},
    {"commit", "Merge the changes into the user's real directory.", run_commit, false,
     {MERGING, {"branch", "string", "Put the work on this git branch, and leave the files alone.", false}, SANDBOX}},
};
// clang-format on

static size_t tool_count(const struct toolbox *tools)
{
    return COUNT(all_tools) - !tools->may_commit;
}

const struct tool *tool_find(const struct toolbox *tools, const char *name)
{
    for (size_t i = 0; i < tool_count(tools); i++)
        if (strcmp(all_tools[i].name, name) == 0)
            return &all_tools[i];
    return NULL;
}

#define each_parameter(each, tool)                                                                 \
    for (const struct parameter *each = (tool)->parameters;                                        \
         each < (tool)->parameters + COUNT((tool)->parameters) && each->name; each++)

json_t *tools_describe(const struct toolbox *tools)
{
    json_t *list = json_array();
    for (const struct tool *tool = all_tools; tool < all_tools + tool_count(tools); tool++) {
        json_t *properties = json_object(), *required = json_array();
        each_parameter(each, tool)
        {
            json_object_set_new(
                properties, each->name,
                json_pack("{ss ss so*}", "type", each->type, "description", each->description,
                          "items",
                          *each->type == 'a' ? json_pack("{ss}", "type", "string") : NULL));
            if (each->is_required)
                json_array_append_new(required, json_string(each->name));
        }
        json_array_append_new(list, json_pack("{ss ss s{ss so so sb} s{sb}}", "name", tool->name,
                                              "description", tool->description, "inputSchema",
                                              "type", "object", "properties", properties,
                                              "required", required, "additionalProperties", false,
                                              "annotations", "readOnlyHint", tool->only_reads));
    }
    return list;
}

static bool fits(const struct parameter *parameter, const json_t *value)
{
    if (!value || json_is_null(value))
        return !parameter->is_required;
    if (*parameter->type == 's')
        return json_is_string(value) &&
               (strlen(json_string_value(value)) == json_string_length(value) ||
                strcmp(parameter->name, "content") == 0);
    if (*parameter->type == 'a') {
        bool all_fit = json_is_array(value);
        for (size_t i = 0; i < json_array_size(value); i++)
            all_fit &= fits(&(struct parameter){"", "string", "", true}, json_array_get(value, i));
        return all_fit;
    }
    if (*parameter->type == 'b')
        return json_is_boolean(value);
    return json_is_number(value) && json_number_value(value) >= 0 &&
           json_number_value(value) < 1e15;
}

static int check_arguments(const struct tool_call *call)
{
    size_t known = 0;
    each_parameter(each, call->tool)
    {
        const json_t *value = json_object_get(call->arguments, each->name);
        known += value != NULL;
        if (!fits(each, value))
            return fail(-EINVAL, "%s needs \"%s\" to be a plain %s", call->tool->name, each->name,
                        each->type);
    }
    return known == json_object_size(call->arguments)
               ? 0
               : fail(-EINVAL, "%s was given an argument that it does not have", call->tool->name);
}

static int choose_sandbox(struct tool_call *call)
{
    struct toolbox *tools = call->tools;
    const char *name = text_of(call, "sandbox");
    pthread_mutex_lock(&tools->lock);
    int result = tools->own ? 0 : tools->open(tools->context, &tools->own);
    call->sandbox =
        !name || (tools->own && strcmp(name, tools->own->name) == 0) ? tools->own : NULL;
    vec_each(fork, &tools->forks)
        if (name && strcmp((*fork)->name, name) == 0)
            call->sandbox = *fork;
    pthread_mutex_unlock(&tools->lock);
    TRY(result);
    return call->sandbox ? 0 : fail(-EPERM, "\"%.80s\" is not a fork that these tools made", name);
}

json_t *tool_run(struct tool_call *call)
{

    bool failed =
        check_arguments(call) < 0 || choose_sandbox(call) < 0 || call->tool->run(call) < 0;
    json_auto_t *result = call->result;
    auto_free char *text =
        failed ? copy_string(deltabox_error()) : must(json_dumps(result, JSON_COMPACT));
    json_auto_t *images = call->images;
    json_t *content =
        json_pack("[{ss so}]", "type", "text", "text", bytes_json(text, strlen(text)));
    json_array_extend(content, images);
    /* A client that finds a structured result may show the model nothing else. */
    return json_pack("{so sO* sb}", "content", content, "structuredContent",
                     failed || images ? NULL : result, "isError", failed);
}

struct toolbox toolbox_new(deltabox *own)
{
    atomic_int *left = allocate_shared(sizeof *left);
    *left = FORKS_MOST;
    return (struct toolbox){.own = own, .forks_left = left, .lock = PTHREAD_MUTEX_INITIALIZER};
}

void toolbox_free(struct toolbox *tools)
{
    handles_close(&tools->forks);
    munmap(tools->forks_left, sizeof *tools->forks_left);
}
