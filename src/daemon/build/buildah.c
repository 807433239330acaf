#include "daemon/build/buildah.h"

#include <sched.h>
#include <spawn.h>
#include <sys/mount.h>
#include <sys/wait.h>

#include "base/fields.h"
#include "base/home.h"
#include "base/host.h"
#include "daemon/build/bases.h"
#include "fs/oci/image.h"
#include "fs/oci/image_export.h"
#include "fs/oci/layers.h"

enum { DOCKERFILE_MAX = 1 << 20, LOG_SHOWN = 1200 };

struct build {
    const json_t *order;
    const char *top; /* where the scratch directory shows */
    int dir, log;
    json_t *known; /* see image_write_layout */
};

typedef VEC(const char *) argument_list;

/* Buildah cannot have a colon or a comma in its paths, and the store's may. So the scratch
 * directory goes on top of one that the build does not need. */
static const char *choose_top(const json_t *order)
{
    static const char *const tops[] = {"/var/cache", "/mnt", "/srv", "/media", "/var/log"};
    const char *home = getenv("HOME");
    string_list needed = {(char *[]){(char *)host.store, (char *)field_text(order, "context"),
                                     (char *)field_text(order, "dockerfile"),
                                     (char *)(home ? home : "/")},
                          4, 0};
    for (size_t i = 0; i < COUNT(tops); i++)
        if (!path_holds_any(tops[i], &needed) && access(tops[i], F_OK) == 0)
            return tops[i];
    return NULL;
}

/* crun makes no cgroup here, but refuses a host that has both kinds unless it sees just one. */
static int enter_namespaces(struct build *build, const char *scratch)
{
    auto_free char *path = format_string("%s/" HOME_IMAGES "/%s", host.store, scratch);
    if (!(build->top = choose_top(build->order)))
        return fail(-ENOENT, "there is no /var/cache or /mnt to build in");
    if (unshare(CLONE_NEWNS | CLONE_NEWCGROUP) < 0 ||
        mount(NULL, "/", NULL, MS_REC | MS_SLAVE, NULL) < 0 ||
        mount("proc", "/proc", "proc", MS_NOSUID | MS_NODEV | MS_NOEXEC, NULL) < 0 ||
        mount(path, build->top, NULL, MS_BIND, NULL) < 0)
        return fail_errno("make the mounts of a build");
    mount("cgroup2", "/sys/fs/cgroup", "cgroup2", MS_RDONLY, NULL);
    return build->dir = open_dir(AT_FDCWD, path); /* no hard link crosses a mount */
}

/* The user's own XDG_RUNTIME_DIR stays, since it has the logins to registries. */
static void set_environment(const struct build *build)
{
    mkdirat(build->dir, "tmp", 0700);
    setenv("TMPDIR", SHORT_TEXT("%s/tmp", build->top), true);
    const char *runtime = getenv("XDG_RUNTIME_DIR");
    if (!host.privileged && (!runtime || access(runtime, W_OK) < 0))
        setenv("XDG_RUNTIME_DIR", SHORT_TEXT("%s/tmp", build->top), true);
    if (host.privileged)
        return;
    setenv("XDG_DATA_HOME", SHORT_TEXT("%s/tmp", build->top), true);
    setenv("_CONTAINERS_USERNS_CONFIGURED", "1", true);
    setenv("_CONTAINERS_ROOTLESS_UID", SHORT_TEXT("%u", host.uid), true);
    setenv("_CONTAINERS_ROOTLESS_GID", SHORT_TEXT("%u", host.gid), true);
}

static int spawn_and_wait(const char *const *argv, int output, int errors)
{
    posix_spawn_file_actions_t actions;
    pid_t pid;
    int status = 1;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_addopen(&actions, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
    posix_spawn_file_actions_adddup2(&actions, output, STDOUT_FILENO);
    posix_spawn_file_actions_adddup2(&actions, errors, STDERR_FILENO);
    mode_t ours = umask(022);
    int error = posix_spawnp(&pid, *argv, &actions, NULL, (char **)argv, environ);
    umask(ours);
    posix_spawn_file_actions_destroy(&actions);
    if (error)
        return fail(-error, "it needs the packages buildah and crun, and %s cannot be run: %s",
                    *argv, strerror(error));
    TEMP_FAILURE_RETRY(waitpid(pid, &status, 0));
    return status != 0;
}

static int explain_failure(const struct build *build)
{
    char tail[LOG_SHOWN + 1] = "";
    off_t size = build->log == STDERR_FILENO ? 0 : lseek(build->log, 0, SEEK_END);
    off_t from = size > LOG_SHOWN ? size - LOG_SHOWN : 0;
    ssize_t got = size > 0 ? pread(build->log, tail, LOG_SHOWN, from) : 0;
    for (ssize_t i = 0; i < got; i++)
        tail[i] = tail[i] != '\n' ? tail[i] : i + 1 < got ? '|' : 0;
    return fail(-EIO, "buildah failed%s%s%s", got > 0 ? ": " : "", from ? "..." : "", tail);
}

/* `words` ends with NULL. */
static int buildah(const struct build *build, const char *const *words, int output)
{
    const char *start[] = {"buildah", SHORT_TEXT("--root=%s/root", build->top),
                           SHORT_TEXT("--runroot=%s/run", build->top), "--storage-driver=overlay"};
    auto_vec argument_list argv = {0};
    for (size_t i = 0; i < COUNT(start); i++)
        vec_push(&argv, start[i]);
    if (!host.privileged && !host.spare_ids)
        vec_push(&argv, "--storage-opt=overlay.ignore_chown_errors=true");
    do
        vec_push(&argv, *words);
    while (*words++);
    int result = spawn_and_wait(argv.at, output, build->log);
    return result > 0 ? explain_failure(build) : result;
}

static int load_base(const struct build *build, const char *name)
{
    auto_vec buffer id = {0};
    auto_fd int output = open_at(build->dir, "id", O_RDWR | O_CREAT | O_TRUNC);
    TRY(output);
    TRY(image_write_layout(name, build->dir, "base", build->known));
    TRY(buildah(build, (const char *[]){"pull", "-q", SHORT_TEXT("oci:%s/base", build->top), NULL},
                output));
    TRY(read_whole(output, &id));
    id.at[strcspn(id.at, "\n")] = 0;
    TRY(buildah(build, (const char *[]){"tag", "--", id.at, name, NULL}, build->log));
    return remove_tree(build->dir, "base");
}

static int load_bases(const struct build *build)
{
    const char *path = field_text(build->order, "dockerfile");
    auto_vec buffer text = {0};
    auto_strings string_list names = {0};
    struct stat status;
    auto_fd int fd = open_at(AT_FDCWD, path, O_RDONLY | O_NONBLOCK);
    TRY(fd);
    if (fstat(fd, &status) < 0 || !S_ISREG(status.st_mode) || status.st_size > DOCKERFILE_MAX)
        return fail(-EINVAL, "%s is not a file of at most 1 MiB", path);
    TRY(read_whole(fd, &text));
    if (strlen(text.at) != text.count)
        return fail(-EINVAL, "%s is not text in UTF-8; is it UTF-16?", path);
    TRY(bases_find(text.at, json_object_get(build->order, "arguments"), &names));
    vec_each(name, &names) {
        int result = load_base(build, *name);
        if (result < 0)
            return fail_context(result, "its base %s", *name);
    }
    return 0;
}

static void add_option(argument_list *words, const char *option, const char *value)
{
    vec_push(words, option);
    vec_push(words, value);
}

/* Buildah's other isolation, chroot, would show the host's devices, and needs subordinate ids.
 * Docker's format has SHELL, which OCI's lacks. */
static int run_steps(const struct build *build)
{
    const json_t *arguments = json_object_get(build->order, "arguments");
    const char *state = SHORT_TEXT("root=%s/crun", build->top);
    const char *result = SHORT_TEXT("oci:%s/result", build->top);
    auto_vec argument_list words = {0};
    vec_push(&words, "build");
    add_option(&words, "--isolation", "oci");
    add_option(&words, "--runtime", "crun");
    add_option(&words, "--runtime-flag", "cgroup-manager=disabled");
    add_option(&words, "--runtime-flag", state);
    add_option(&words, "--network", "host");
    add_option(&words, "--format", "docker");
    add_option(&words, "--tag", result);
    add_option(&words, "--file", field_text(build->order, "dockerfile"));
    if (*field_text(build->order, "target"))
        add_option(&words, "--target", field_text(build->order, "target"));
    for (size_t i = 0; i < json_array_size(arguments); i++)
        add_option(&words, "--build-arg", json_string_value(json_array_get(arguments, i)));
    vec_push(&words, field_text(build->order, "context"));
    vec_push(&words, NULL);
    return buildah(build, words.at, build->log);
}

static int check_programs(void)
{
    auto_fd int null = open_at(AT_FDCWD, "/dev/null", O_WRONLY);
    TRY(null);
    TRY(spawn_and_wait((const char *[]){"buildah", "--version", NULL}, null, null));
    return spawn_and_wait((const char *[]){"crun", "--version", NULL}, null, null);
}

int buildah_build(const json_t *order, const char *scratch)
{
    json_auto_t *known = json_object();
    struct build build = {order, .log = STDERR_FILENO, .known = known};
    TRY(image_name_check(field_text(order, "image")));
    TRY(enter_namespaces(&build, scratch));
    set_environment(&build);
    TRY(check_programs());
    if (!field_flag(order, "verbose"))
        TRY(build.log = open_at(build.dir, "log", O_RDWR | O_CREAT | O_APPEND));
    TRY(load_bases(&build));
    TRY(run_steps(&build));
    auto_fd int result = open_dir(build.dir, "result");
    TRY(result);
    return image_import_with(result, field_text(order, "image"), known);
}
