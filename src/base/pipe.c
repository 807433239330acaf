#include "base/pipe.h"

#include <sys/ioctl.h>

#include "base/io.h"

size_t pipe_pending(int fd)
{
    int pending = 0;
    return ioctl(fd, FIONREAD, &pending) < 0 ? 0 : (size_t)pending;
}

int pipe_peek(int reader, size_t limit, buffer *into)
{
    int ends[2];
    into->count = 0;
    if (pipe2(ends, O_CLOEXEC | O_NONBLOCK) < 0)
        return fail_errno("make a pipe");
    auto_fd int out = ends[0];
    auto_fd int in = ends[1];
    /* tee copies whole slots, so the scratch pipe needs as many as the original. */
    if (fcntl(in, F_SETPIPE_SZ, fcntl(reader, F_GETPIPE_SZ)) < 0)
        return fail_errno("size a pipe");
    ssize_t size = tee(reader, in, limit, SPLICE_F_NONBLOCK);
    if (size <= 0)
        return size == 0 || errno == EAGAIN ? 0 : fail_errno("look into a pipe");
    vec_reserve(into, (size_t)size);
    while (into->count < (size_t)size) {
        ssize_t got = read(out, into->at + into->count, (size_t)size - into->count);
        if (got <= 0)
            return fail_errno("read a pipe");
        into->count += (size_t)got;
    }
    return 0;
}

int pipe_save(int fd, struct pipe_state *state)
{
    state->capacity = fcntl(fd, F_GETPIPE_SZ);
    if (!pipe_pending(fd))
        return 0;
    auto_fd int reader = reopen(fd, O_RDONLY | O_NONBLOCK);
    TRY(reader);
    return pipe_peek(reader, INT_MAX, &state->content);
}

int pipe_restore(int fd, const struct pipe_state *state)
{
    bool resize = fcntl(fd, F_GETPIPE_SZ) != state->capacity;
    if (!resize && !state->content.count && !pipe_pending(fd))
        return 0;
    auto_fd int both = reopen(fd, O_RDWR | O_NONBLOCK);
    TRY(both);
    for (char discard[16384]; read(both, discard, sizeof discard) > 0;)
        ;
    if (resize && fcntl(both, F_SETPIPE_SZ, state->capacity) < 0)
        return fail_errno("size a pipe");
    return write_all(both, state->content.at, state->content.count);
}
