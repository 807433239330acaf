/* export and import. */
#include <sys/stat.h>

#include "base/io.h"
#include "cli/verbs.h"

static int export_to(const struct invocation *call, int fd, char id[DELTABOX_ID_SIZE])
{
    if (isatty(fd))
        return fail(-EINVAL, "an archive is not for a terminal; name a file with -o");
    return deltabox_export(call->sandbox, call->operands.at[1], option_value(call, "since"), fd,
                           id);
}

/* A file of that name stays as it is until the new one is whole. It holds memory, so it is private.
 */
static int export_to_file(const struct invocation *call, const char *path,
                          char id[DELTABOX_ID_SIZE])
{
    struct stat status;
    bool in_place = stat(path, &status) == 0 && !S_ISREG(status.st_mode);
    auto_free char *draft = format_string("%s.XXXXXX", path);
    auto_fd int fd = in_place ? open(path, O_WRONLY | O_CLOEXEC) : mkostemp(draft, O_CLOEXEC);
    if (fd < 0)
        return fail_errno("cannot write %s", path);
    int result = export_to(call, fd, id);
    if (result == 0 && !in_place && (fsync(fd) < 0 || rename(draft, path) < 0))
        result = fail_errno("cannot write %s", path);
    if (result < 0 && !in_place)
        unlink(draft);
    return result;
}

int run_export(const struct invocation *call)
{
    const char *path = option_value(call, "output");
    char id[DELTABOX_ID_SIZE];
    if (!path)
        return fail(-EINVAL, "name the archive with -o FILE, or -o - for standard output");
    if (strcmp(path, "-") == 0)
        return export_to(call, STDOUT_FILENO, id);
    TRY(export_to_file(call, path, id));
    return print_result(call, "id", id);
}

int run_import(const struct invocation *call)
{
    const char *path = call->operands.at[0];
    auto_fd int fd = strcmp(path, "-") == 0 ? dup(STDIN_FILENO) : open_at(AT_FDCWD, path, O_RDONLY);
    TRY(fd);
    return create_and_print(call, call->operands.at[1], fd);
}
