/* What every kind may do with one open file description. */
#include <sys/pidfd.h>

#include "base/io.h"
#include "proc/fd/table.h"

const char *description_field(const struct description *description, const char *key)
{
    const char *found = strstr(description->info, key);
    return found ? found + strlen(key) : "";
}

struct description description_copy(const struct description *description)
{
    struct description copy = *description;
    copy.path = copy_string(description->path);
    copy.info = description->info ? copy_string(description->info) : NULL;
    return copy;
}

void description_free(struct description *description)
{
    free(description->path);
    free(description->info);
    vec_free(&description->state);
    vec_free(&description->options);
    pages_drop(description->stream.pages);
    vec_free(&description->passed);
}

int description_borrow(const struct description *description)
{
    int fd = pidfd_getfd(description->holder->pidfd, description->fd, 0);
    return fd < 0 ? fail_errno("borrow descriptor %d", description->fd) : fd;
}

void description_give(const struct description *saved, int fd)
{
    if (saved->user || saved->group)
        (void)!fchown(fd, saved->user, saved->group);
}

int description_place(const struct description *saved, int fd)
{
    if (saved->flags & O_PATH)
        return 0;
    bool seeks = *saved->path == '/' && !saved->kind->has_no_position &&
                 (S_ISREG(saved->mode) || S_ISDIR(saved->mode));
    if (fcntl(fd, F_SETFL, saved->flags & ~O_ASYNC) < 0 ||
        (seeks && lseek(fd, saved->position, SEEK_SET) < 0))
        return fail_errno("restore the position and flags of %s", saved->path);
    return 0;
}

int fail_in_description(const struct fd_table *table, size_t index, int code)
{
    const struct description *description = &table->descriptions.at[index];
    if (code >= 0)
        return code;
    error_prefix("its descriptor %d, %s", description->fd, description->kind->name);
    return fail_in_process(description->holder, code);
}

bool description_has_one_number(const struct description *description)
{
    return description->state.count == sizeof(int32_t);
}
