#include "agent/codex_server.h"

#include <signal.h>
#include <stdio.h>
#include <sys/prctl.h>

#include "agent/hook.h"
#include "agent/hook_marks.h"
#include "agent/launch.h"
#include "agent/stand_in.h"
#include "base/fields.h"
#include "base/home.h"
#include "base/io.h"
#include "base/text.h"

struct steps {
    deltabox *sandbox;
    off_t used; /* marks, each of which covers one command */
};

static bool starts_command(const json_t *request)
{
    const json_t *params = json_object_get(request, "params");
    return strcmp(field_text(request, "method"), "process/start") == 0 &&
           *field_text(json_object_get(params, "metadata"), "toolCallId");
}

/* What to call the checkpoint that a request lacks, or NULL. One patch is many requests, so its
 * mark is left for the next command to use up. */
static char *find_unsaved_step(struct steps *steps, const json_t *request)
{
    static const char *const edits[] = {"fs/writeFile", "fs/remove", "fs/copy",
                                        "fs/createDirectory", NULL};
    const char *method = field_text(request, "method");
    const json_t *params = json_object_get(request, "params");
    const json_t *argv = json_object_get(params, "argv");
    bool is_command = starts_command(request);
    if (!is_command && !is_among(method, edits))
        return NULL;
    off_t marks = hook_marks_count(steps->sandbox);
    bool is_saved = marks > steps->used;
    steps->used += is_command && is_saved;
    if (is_saved)
        return NULL;
    const char *last = json_string_value(json_array_get(argv, json_array_size(argv) - 1));
    const char *detail = last ? last : basename(field_text(params, "path"));
    return hook_label(is_command ? "Bash" : "apply_patch", detail);
}

static int save_if_needed(struct steps *steps, const json_t *request)
{
    auto_free char *label = find_unsaved_step(steps, request);
    auto_free char *why = NULL;
    char id[DELTABOX_ID_SIZE];
    return label ? checkpoint_what_can_be(steps->sandbox, label, id, &why) : 0;
}

static int pass_request(int server, const char *line, size_t size, bool starts)
{
    static const char *const words[] = {PROGRAM_INSIDE, STAND_IN_VERB, "--"};
    const char *wanted = getenv(ENV_STAND_INS);
    json_auto_t *request =
        starts && wanted && *wanted ? json_loadb(line, size, JSON_ALLOW_NUL, NULL) : NULL;
    json_t *params = json_object_get(request, "params");
    /* It would take the stand-in for the program that it wants to call by another name. */
    if (!request || *field_text(params, "arg0"))
        return write_all(server, line, size);
    for (size_t i = 0; i < COUNT(words); i++)
        json_array_insert_new(json_object_get(params, "argv"), i, json_string(words[i]));
    auto_free char *text = must(json_dumps(request, JSON_COMPACT));
    TRY(write_all(server, text, strlen(text)));
    return write_all(server, "\n", 1);
}

/* There is no hook to tell anyone of a step that cannot be saved, so that ends the server. */
static int pass_requests(deltabox *sandbox, int server)
{
    struct steps steps = {sandbox, 0};
    auto_free char *line = NULL;
    size_t room = 0;
    for (ssize_t size; (size = getline(&line, &room, stdin)) > 0;) {
        json_auto_t *request =
            json_loadb(line, (size_t)size, JSON_ALLOW_NUL | JSON_DECODE_INT_AS_REAL, NULL);
        TRY(save_if_needed(&steps, request));
        TRY(pass_request(server, line, (size_t)size, starts_command(request)));
    }
    return 0;
}

int codex_server_run(deltabox *sandbox)
{
    int ends[2];
    const char *codex = getenv(ENV_CODEX);
    if (!codex)
        return fail(-EINVAL, CODEX_SERVER " is for deltabox run");
    pid_t child = pipe2(ends, O_CLOEXEC) < 0 ? -1 : fork();
    if (child < 0)
        return fail_errno("fork");
    if (child == 0) {
        prctl(PR_SET_PDEATHSIG, SIGKILL);
        close(ends[0]);
        close(STDOUT_FILENO);
        if (pass_requests(sandbox, ends[1]) < 0)
            fprintf(stderr, "deltabox: %s\n", deltabox_error());
        _exit(0);
    }
    dup2(ends[0], STDIN_FILENO);
    execl("/proc/self/exe", "deltabox", "exec", sandbox->name, "--agent", "--env",
          "CODEX_HOME=" KEPT_INSIDE "/codex", "--", codex, "exec-server", "--listen", "stdio",
          NULL);
    return fail_errno("start the server");
}
