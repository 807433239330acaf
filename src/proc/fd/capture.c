/* Saves what lies behind each description of a table, by its kind. What joins two descriptions,
 * such as a connection, is worked out once all have been saved. */
#include "base/io.h"
#include "proc/fd/pty.h"
#include "proc/fd/socket/unix_diag.h"

/* In words, where /proc has a code. */
static int refuse(const struct description *description)
{
    static const char anonymous[] = "anon_inode:";
    const char *path = description->path, *kind = "";
    if (strncmp(path, anonymous, strlen(anonymous)) == 0)
        path += strlen(anonymous), kind = "the kernel's object ";
    else if (S_ISFIFO(description->mode))
        path = "", kind = "a pipe in packet mode";
    else if (S_ISCHR(description->mode) || S_ISBLK(description->mode))
        kind = "the device ";
    else if (path_below(path, "/proc") || path_below(path, "/sys"))
        kind = "the kernel's file ";
    return fail_in_process(description->holder,
                           fail(-ENOTSUP, "its descriptor %d is %s%s, which cannot be saved",
                                description->fd, kind, path));
}

static int capture_all(const struct fd_context *context, struct fd_table *table)
{
    for (size_t i = 0; i < table->descriptions.count; i++) {
        /* A capture adds the descriptions that wait in a socket, and must not move its own. */
        const struct description *next = &table->descriptions.at[i];
        if (next->kind == &unix_kind)
            vec_reserve(&table->descriptions,
                        strtoul(description_field(next, "scm_fds:"), NULL, 10));
        struct description *description = &table->descriptions.at[i];
        if (!description->kind)
            return refuse(description);
        if (description->kind->capture)
            TRY(fail_in_description(table, i,
                                    description->kind->capture(context, table, description)));
    }
    TRY(terminals_capture_streams(context, table));
    TRY(mqueues_capture(context->processes, table));
    TRY(unix_pair_up(context, table));
    return inet_pair_up(context, table);
}

int fd_table_capture(const struct fd_context *context, struct fd_table *table)
{
    auto_fds fd_list peeked = {0};
    scoped(unix_diag_free) struct unix_diag diag = {0};
    struct fd_context own = *context;
    own.peeked = &peeked;
    own.adopt = fd_table_adopt;
    own.diag = &diag;
    return capture_all(&own, table);
}
