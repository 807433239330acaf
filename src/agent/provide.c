#include "agent/provide.h"

#include <stdio.h>

#include "base/io.h"
#include "client/paths.h"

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
    unlinkat(dir, draft, 0);
    auto_fd int fd = openat(dir, draft, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, mode);
    if (fd < 0)
        return fail_errno("write %s", name);
    TRY(write_all(fd, data, size));
    return renameat(dir, draft, dir, name) < 0 ? fail_errno("write %s", name) : 0;
}
