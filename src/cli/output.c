#include "cli/output.h"

#include "base/io.h"

static int write_to(const struct invocation *call, int fd, output_writer *writer, void *context)
{
    if (isatty(fd))
        return fail(-EINVAL, "an archive is not for a terminal; name a file with -o");
    return writer(call, fd, context);
}

/* A file of that name stays as it is until the new one is whole. It may hold memory, so it is
 * private.
 */
static int write_to_file(const struct invocation *call, const char *path, output_writer *writer,
                         void *context)
{
    struct stat status;
    bool in_place = stat(path, &status) == 0 && !S_ISREG(status.st_mode);
    auto_free char *draft = format_string("%s.XXXXXX", path);
    auto_fd int fd = in_place ? open(path, O_WRONLY | O_CLOEXEC) : mkostemp(draft, O_CLOEXEC);
    if (fd < 0)
        return fail_errno("cannot write %s", path);
    int result = write_to(call, fd, writer, context);
    if (result == 0 && !in_place && (fsync(fd) < 0 || rename(draft, path) < 0))
        result = fail_errno("cannot write %s", path);
    if (result < 0 && !in_place)
        unlink(draft);
    return result;
}

int write_output(const struct invocation *call, output_writer *writer, void *context)
{
    const char *path = option_value(call, "output");
    if (!path)
        return fail(-EINVAL, "name the archive with -o FILE, or -o - for standard output");
    if (strcmp(path, "-") == 0)
        return write_to(call, STDOUT_FILENO, writer, context);
    TRY(write_to_file(call, path, writer, context));
    return 1;
}
