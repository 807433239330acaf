/* export and import. */
#include "base/io.h"
#include "cli/output.h"

static int write_archive(const struct invocation *call, int fd, void *id)
{
    return deltabox_export(call->sandbox, call->operands.at[1], option_value(call, "since"), fd,
                           id);
}

int run_export(const struct invocation *call)
{
    char id[DELTABOX_ID_SIZE];
    int is_file = write_output(call, write_archive, id);
    return is_file > 0 ? print_result(call, "id", id) : is_file;
}

int run_import(const struct invocation *call)
{
    const char *path = call->operands.at[0];
    auto_fd int fd = strcmp(path, "-") == 0 ? dup(STDIN_FILENO) : open_at(AT_FDCWD, path, O_RDONLY);
    TRY(fd);
    return create_and_print(call, call->operands.at[1], fd);
}
