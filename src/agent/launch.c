#include "agent/launch.h"

#include <stdio.h>

#include "agent/control_socket.h"
#include "base/home.h"
#include "base/io.h"
#include "client/origin.h"
#include "client/paths.h"

static const struct agent_kind plain_kind = {.name = ""};

void launch_add(struct launch *launch, const char *argument)
{
    vec_push(&launch->argv, copy_string(argument));
}

void launch_set(struct launch *launch, const char *name, const char *value)
{
    vec_push(&launch->env, format_string("%s=%s", name, value));
}

void policy_add(json_t *policy, const char *key, const char *value)
{
    if (!json_object_get(policy, key))
        json_object_set_new(policy, key, json_array());
    json_array_append_new(json_object_get(policy, key), json_string(value));
}

char *agent_home(const char *variable, const char *in_home)
{
    const char *given = getenv(variable), *home = getenv("HOME");
    return given && *given ? absolute_path(given)
                           : format_string("%s/%s", home ? home : "", in_home);
}

void link_entries(const char *from, const char *const *names, int dir)
{
    for (; *names; names++) {
        auto_free char *path = format_string("%s/%s", from, *names);
        if (access(path, F_OK) == 0 && symlinkat(path, dir, *names) < 0)
            continue; /* it is there from an earlier run */
    }
}

int replace_file(int dir, const char *name, const void *data, size_t size, mode_t mode)
{
    const char *draft = SHORT_TEXT(".draft-%d", getpid());
    auto_fd int fd =
        openat(dir, draft, O_WRONLY | O_CREAT | O_TRUNC | O_NOFOLLOW | O_CLOEXEC, mode);
    if (fd < 0)
        return fail_errno("write %s", name);
    TRY(write_all(fd, data, size));
    return renameat(dir, draft, dir, name) < 0 ? fail_errno("write %s", name) : 0;
}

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

int launch_plan(struct launch *launch, json_t *policy)
{
    const char *name = launch->given->at[0], *slash = strrchr(name, '/');
    name = slash ? slash + 1 : name;
    launch->kind = strcmp(name, codex_kind.name) == 0    ? &codex_kind
                   : strcmp(name, claude_kind.name) == 0 ? &claude_kind
                                                         : &plain_kind;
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

int launch_prepare(struct launch *launch, const deltabox *sandbox)
{
    auto_fd int dir = handle_open_dir(sandbox);
    TRY(dir);
    launch_add(launch, launch->program ? launch->program : launch->given->at[0]);
    launch_set(launch, ENV_SANDBOX, sandbox->name);
    if (launch->attempt)
        launch_set(launch, "DELTABOX_ATTEMPT", SHORT_TEXT("%d", launch->attempt));
    if (!launch->kind->stays_outside)
        launch_set(launch, ENV_CONTROL_DIR, KEPT_INSIDE);
    TRY(put_self_inside(launch, dir));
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
