/* Pipes, FIFOs and the streams of commands. They differ only in where the channel comes from. */
#include "base/io.h"
#include "proc/fd/table.h"

static bool pipe_matches(const struct description *description)
{
    return strncmp(description->path, "pipe:", 5) == 0 && !(description->flags & O_DIRECT);
}

static bool fifo_matches(const struct description *description)
{
    return S_ISFIFO(description->mode) && *description->path == '/' &&
           !(description->flags & (O_DIRECT | O_PATH));
}

static int channel_capture(const struct fd_context *context, struct fd_table *table,
                           struct description *description)
{
    (void)context;
    struct channel *channel = &table->channels.at[description->channel];
    if (channel->stream || channel->state.capacity)
        return 0;
    auto_fd int fd = description_borrow(description);
    TRY(fd);
    return pipe_save(fd, &channel->state);
}

static int make_anchor(const struct fd_context *context, const struct channel *channel,
                       const struct description *description)
{
    const char *path = channel->other_name ? channel->other_name : description->path;
    if (description->kind == &fifo_kind && !path_is_deleted(path))
        return open_in_root(context->jail->root, path, O_RDWR);
    if (description->kind == &fifo_kind)
        return nameless_make(context->jail->root, path, S_IFIFO, NULL);
    int *ends = context->pipe_ends + 2 * description->channel;
    vec_each(stream, context->streams)
        if (stream->id == channel->stream)
            return reopen(stream->fd, O_RDWR);
    if (pipe2(ends, O_CLOEXEC) < 0)
        return fail_errno("make a pipe");
    return fcntl(ends[0], F_DUPFD_CLOEXEC, 0);
}

static int channel_create(const struct fd_context *context, const struct fd_table *table,
                          const struct description *description)
{
    const struct channel *channel = &table->channels.at[description->channel];
    int *anchor = &context->anchors[description->channel];
    if (*anchor < 0) {
        TRY(*anchor = make_anchor(context, channel, description));
        if (!channel->stream)
            TRY(pipe_restore(*anchor, &channel->state));
        bool is_new = description->kind == &pipe_kind ||
                      (path_is_deleted(description->path) && !channel->other_name);
        if (is_new && !channel->stream) {
            description_give(description, *anchor);
            fchmod(*anchor, description->mode & ALLPERMS);
        }
    }
    /* An end that is opened by name has O_LARGEFILE too. */
    int access = description->flags & O_ACCMODE;
    int *own = &context->pipe_ends[2 * description->channel + (access == O_WRONLY)];
    bool is_own = *own >= 0 && access != O_RDWR && !(description->flags & KERNEL_O_LARGEFILE);
    return is_own ? take_fd(own) : reopen(*anchor, access | O_NONBLOCK);
}

const struct fd_kind pipe_kind = {"a pipe",       pipe_matches,        channel_capture,
                                  channel_create, .has_channel = true, .can_stay = true};
const struct fd_kind fifo_kind = {"a FIFO",       fifo_matches,        channel_capture,
                                  channel_create, .has_channel = true, .can_stay = true};
