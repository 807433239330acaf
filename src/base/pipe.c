#include "base/pipe.h"

#include <sys/ioctl.h>

#include "base/io.h"

size_t pipe_pending(int fd)
{
    int pending = 0;
    return ioctl(fd, FIONREAD, &pending) < 0 ? 0 : (size_t)pending;
}

/* Past a user's allowance for all pipes, new ones are small and stay so. */
static int resize(int fd, int capacity)
{
    return fcntl(fd, F_SETPIPE_SZ, capacity) < 0 && errno != EPERM ? fail_errno("size a pipe") : 0;
}

static int too_small(void)
{
    return fail(-ENOTSUP,
                "a new pipe cannot hold what waits in it (see the sysctl fs.pipe-user-pages-soft)");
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
    TRY(resize(in, fcntl(reader, F_GETPIPE_SZ)));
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
    size_t pending = pipe_pending(fd);
    if (!pending)
        return 0;
    auto_fd int reader = reopen(fd, O_RDONLY | O_NONBLOCK);
    TRY(reader);
    TRY(pipe_peek(reader, INT_MAX, &state->content));
    /* A client may be reading a command's output meanwhile. */
    return state->content.count < pending && state->content.count < pipe_pending(fd) ? too_small()
                                                                                     : 0;
}

int pipe_restore(int fd, const struct pipe_state *state)
{
    bool differs = fcntl(fd, F_GETPIPE_SZ) != state->capacity;
    if (!differs && !state->content.count && !pipe_pending(fd))
        return 0;
    auto_fd int both = reopen(fd, O_RDWR | O_NONBLOCK);
    TRY(both);
    for (char discard[16384]; read(both, discard, sizeof discard) > 0;)
        ;
    if (differs)
        TRY(resize(both, state->capacity));
    int result = write_all(both, state->content.at, state->content.count);
    return result == -EAGAIN ? too_small() : result;
}
