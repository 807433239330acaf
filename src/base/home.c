#include "base/home.h"

#include <linux/magic.h>
#include <sys/file.h>
#include <sys/vfs.h>

#include "base/io.h"
#include "base/system.h"
#include "base/wait.h"

static char *chosen_path(void)
{
    const char *value = getenv("DELTABOX_HOME");
    if (value && *value)
        return copy_string(value);
    value = getenv("XDG_STATE_HOME");
    if (value && *value)
        return format_string("%s/deltabox", value);
    value = getenv("HOME");
    return value && *value ? format_string("%s/.local/state/deltabox", value) : NULL;
}

static void make_parents(char *path)
{
    for (char *slash = path; (slash = strchr(slash + 1, '/'));) {
        *slash = 0;
        mkdir(path, 0700);
        *slash = '/';
    }
}

int home_find(char **path)
{
    auto_free char *chosen = chosen_path();
    if (!chosen)
        return fail(-EINVAL, "no place for the store: set DELTABOX_HOME or HOME");
    struct stat status;
    if (stat(chosen, &status) < 0) {
        make_parents(chosen);
        if ((mkdir(chosen, 0700) < 0 && errno != EEXIST) || stat(chosen, &status) < 0)
            return fail_errno("cannot make the store %s", chosen);
    }
    if (!S_ISDIR(status.st_mode) || status.st_uid != geteuid())
        return fail(-EACCES, "the store %s is not a directory of yours; set DELTABOX_HOME", chosen);
    struct statfs system;
    if (statfs(chosen, &system) == 0 && system.f_type == OVERLAYFS_SUPER_MAGIC)
        return system_blame_feature(fail(
            -EINVAL, "the store %s is on an overlay; set DELTABOX_HOME to a volume. " DOCKER_ADVICE,
            chosen));
    *path = realpath(chosen, NULL);
    return *path ? 0 : fail_errno("cannot use the store %s", chosen);
}

static int check_name(const char *name, const char *kind, size_t most)
{
    size_t length =
        strspn(name, "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_.-");
    if (length == 0 || name[length] || length > most || strchr(".-", *name))
        return fail(-EINVAL,
                    "\"%.80s\" is not a %s name: use up to %zu letters, digits, '_', '.' and "
                    "'-', and do not start with '.' or '-'",
                    name, kind, most);
    return 0;
}

int sandbox_name_check(const char *name)
{
    return check_name(name, "sandbox", SANDBOX_NAME_MAX);
}

int saved_template_name_check(const char *name)
{
    return check_name(name, "template", SANDBOX_NAME_MAX - strlen(SAVED_TEMPLATE_MARK));
}

int sandbox_dir_open(int sandboxes, const char *name)
{
    bool is_template = is_saved_template(name);
    TRY(is_template ? saved_template_name_check(name + 1) : sandbox_name_check(name));
    int dir = sandboxes < 0 ? sandboxes : open_dir(sandboxes, name);
    if (dir != -ENOENT)
        return dir;
    return is_template
               ? fail(dir, "no template named \"%s\"; `deltabox template ls` lists them", name + 1)
               : fail(dir, "no sandbox named \"%s\"; `deltabox ls` lists them", name);
}

static int lock_sandboxes(const char *store, int kind)
{
    auto_free char *path = format_string("%s/" HOME_SANDBOXES, store);
    auto_fd int dir = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    return dir < 0 || wait_lock(dir, kind) < 0 ? -1 : take_fd(&dir);
}

int home_begin_writing(const char *store)
{
    return lock_sandboxes(store, LOCK_SH);
}

void home_await_writers(const char *store)
{
    int lock = lock_sandboxes(store, LOCK_EX);
    close_fd(&lock);
}
