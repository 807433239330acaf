/* Requests that describe a sandbox. */
#include "base/io.h"
#include "base/text.h"
#include "daemon/requests.h"
#include "engine/jobs/environment.h"
#include "fs/hide/mask.h"

enum { COMMAND_SHOWN = 4096 };

int serve_log(struct request *request)
{
    struct history *history = &request->sandbox->history;
    history_measure(history);
    json_t *list = json_array();
    request->out.body = json_pack("{so}", "list", list);
    vec_each(each, &history->all) {
        const struct checkpoint *checkpoint = *each;
        json_t *tags = json_array();
        vec_each(tag, &checkpoint->tags)
            json_array_append_new(tags, json_string(*tag));
        json_array_append_new(
            list,
            json_pack("{ss ss? ss so sI sI sb sb sb sb sI sb}", "id", checkpoint->id, "parent",
                      checkpoint->parent ? checkpoint->parent->id : NULL, "message",
                      checkpoint->message, "tags", tags, "time", (json_int_t)checkpoint->time,
                      "size", (json_int_t)checkpoint->size, "current", checkpoint == history->head,
                      "automatic", checkpoint->automatic, "files_only", checkpoint->files_only,
                      "partial", checkpoint->left_out != NULL, "processes",
                      (json_int_t)checkpoint->process_count, "durable",
                      checkpoint->number <= history->durable_number));
    }
    return 0;
}

static json_t *describe_process(int proc, const char *pid)
{
    struct status status;
    auto_fd int status_fd = open_at(proc, SHORT_TEXT("%s/status", pid), O_RDONLY);
    auto_fd int cmdline = open_at(proc, SHORT_TEXT("%s/cmdline", pid), O_RDONLY);
    if (status_fd < 0 || status_read(status_fd, &status) < 0 ||
        strcmp(status.name, HOLDER_NAME) == 0)
        return NULL;
    char command[COMMAND_SHOWN + 1] = "";
    ssize_t size = read(cmdline, command, COMMAND_SHOWN);
    for (ssize_t i = 0; i < size - 1; i++)
        if (!command[i])
            command[i] = ' ';
    return json_pack("{si si ss# si so}", "pid", status.pid, "parent", status.parent, "state",
                     &status.state, 1, "threads", status.threads, "command",
                     printable_json(*command ? command : status.name));
}

int serve_ps(struct request *request)
{
    auto_fd int proc = open_in_root(request->sandbox->live->jail.root, "/proc", O_DIRECTORY);
    auto_strings string_list names = {0};
    TRY(proc);
    TRY(list_dir(proc, &names));
    json_t *list = json_array();
    request->out.body = json_pack("{so}", "list", list);
    vec_each(name, &names) {
        pid_t pid = (pid_t)strtol(*name, NULL, 10);
        json_t *row = pid > 1 ? describe_process(proc, *name) : NULL;
        const struct job *job = jobs_find_pid(&request->sandbox->jobs, pid);
        if (job && !job->facts.exited && job->facts.mode != JOB_PIPED)
            json_object_set_new(row, "job", json_integer((json_int_t)job->facts.id));
        json_array_append_new(list, row);
    }
    return 0;
}

int serve_refusals(struct request *request)
{
    confinement_gather_refusals(&request->sandbox->confinement, request->sandbox->live);
    request->out.body =
        json_pack("{so}", "list", refusals_since(&request->sandbox->confinement.refusals, 0, NULL));
    return 0;
}

int serve_hidden(struct request *request)
{
    auto_strings string_list paths = {0};
    mask_list(&request->sandbox->volumes, &paths);
    json_t *list = json_array();
    request->out.body = json_pack("{so}", "list", list);
    vec_each(path, &paths)
        json_array_append_new(list,
                              json_pack("{ss so}", "kind", "path", "name", printable_json(*path)));
    auto_vec string_list inherited = {0};
    unpack_strings(&request->in.bytes, &inherited);
    vec_each(setting, &inherited) {
        auto_free char *name = must(strndup(*setting, strcspn(*setting, "=")));
        if (environment_drops(request->sandbox->confinement.policy, *setting))
            json_array_append_new(
                list, json_pack("{ss so}", "kind", "variable", "name", printable_json(name)));
    }
    return 0;
}
