#include "agent/launch.h"

#include <stdio.h>

#include "agent/control_socket.h"
#include "agent/provide.h"
#include "base/home.h"
#include "base/io.h"

static const struct agent_kind plain_kind = {.name = ""};

/* A shim, as of Volta or mise, is a symlink that learns from its name what to run. So only the
 * directory of one on PATH is made real. */
static char *find_on_path(const char *name)
{
    if (strchr(name, '/'))
        return realpath(name, NULL);
    const char *search = getenv("PATH");
    auto_free char *dirs = copy_string(search ? search : "");
    for (char *rest = dirs, *dir; (dir = strsep(&rest, ":"));) {
        auto_free char *path = format_string("%s/%s", dir, name);
        auto_free char *real = *dir == '/' && access(path, X_OK) == 0 ? realpath(dir, NULL) : NULL;
        if (real)
            return format_string("%s/%s", real, name);
    }
    return NULL;
}

/* It may be installed where a sandbox does not look. npm keeps a program's parts in one scope. */
static void show_program(const char *program, json_t *policy)
{
    static const char scopes[] = "/node_modules/@";
    const char *scope = strstr(program, scopes);
    const char *end = scope ? strchrnul(scope + strlen(scopes), '/') : program + strlen(program);
    auto_free char *path = must(strndup(program, (size_t)(end - program)));
    policy_add(policy, "ro", path);
}

const struct agent_kind *launch_kind_of(const char *program)
{
    const char *name = basename(program);
    return strcmp(name, codex_kind.name) == 0    ? &codex_kind
           : strcmp(name, claude_kind.name) == 0 ? &claude_kind
                                                 : &plain_kind;
}

int launch_plan(struct launch *launch, json_t *policy)
{
    launch->kind = launch_kind_of(launch->given->at[0]);
    json_object_set_new(policy, "kept", json_true());
    if (!(launch->self = realpath("/proc/self/exe", NULL)))
        return fail_errno("find deltabox itself");
    if (launch->kind == &plain_kind)
        return 0;
    if (!(launch->program = find_on_path(launch->given->at[0])))
        return fail(-ENOENT, "there is no program %s; is it installed, and on PATH?",
                    launch->given->at[0]);
    auto_free char *real = realpath(launch->program, NULL);
    show_program(real ? real : launch->program, policy);
    return launch->kind->widen(launch, policy);
}

static int put_self_inside(const struct launch *launch, int sandbox_dir)
{
    auto_vec buffer program = {0};
    auto_fd int kept = open_dir(sandbox_dir, SANDBOX_KEPT);
    TRY(kept);
    TRY(read_file(AT_FDCWD, launch->self, &program));

    return replace_file(kept, "deltabox", program.at, program.count, 0755);
}

/* An image may lack the libraries. */
static bool runs_inside(deltabox *sandbox)
{
    struct deltabox_command probe = {.argv = (const char *[]){PROGRAM_INSIDE, "--version", NULL}};
    scoped(deltabox_result_free) struct deltabox_result result = {0};
    if (deltabox_exec(sandbox, &probe, NULL, &result) == 0 && result.exit_code == 0)
        return true;
    notify("deltabox itself does not run in this sandbox, so checkpoints save only the services "
           "that the agent starts with setsid");
    return false;
}

int launch_prepare(struct launch *launch, deltabox *sandbox)
{
    auto_fd int dir = handle_open_dir(sandbox);
    TRY(dir);
    launch_add(launch, launch->program ? launch->program : launch->given->at[0]);
    launch_set(launch, ENV_SANDBOX, sandbox->name);
    if (launch->attempt)
        launch_set(launch, "DELTABOX_ATTEMPT", SHORT_TEXT("%d", launch->attempt));
    launch->has_control = launch->kind->has_hooks || faccessat(dir, SANDBOX_KEPT, F_OK, 0) == 0;
    if (launch->has_control && !launch->kind->stays_outside)
        launch_set(launch, ENV_CONTROL_DIR, KEPT_INSIDE);
    if (launch->has_control)
        TRY(put_self_inside(launch, dir));
    launch->has_stand_ins = launch->kind->has_hooks && runs_inside(sandbox);
    if (launch->kind->prepare)
        TRY(launch->kind->prepare(launch, sandbox, dir));
    for (size_t i = 1; i < launch->given->count; i++)
        launch_add(launch, launch->given->at[i]);
    vec_push(&launch->argv, NULL);
    vec_push(&launch->env, NULL);
    return 0;
}

void launch_free(struct launch *launch)
{
    free(launch->program);
    free(launch->self);
    string_list_free(&launch->argv);
    string_list_free(&launch->env);
}
