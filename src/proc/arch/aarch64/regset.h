/* What the files of arm64 share. */
#pragma once

#include <sys/ptrace.h>
#include <sys/uio.h>

#include "proc/arch/arch.h"

/* These fail as system calls do. This one returns the size. */
static inline ssize_t regset_read(pid_t task, unsigned type, void *into, size_t size)
{
    struct iovec span = {into, size};
    return ptrace(PTRACE_GETREGSET, task, (long)type, &span) < 0 ? -1 : (ssize_t)span.iov_len;
}

static inline int regset_write(pid_t task, unsigned type, const void *from, size_t size)
{
    return (int)ptrace(PTRACE_SETREGSET, task, (long)type, &(struct iovec){(void *)from, size});
}

int wide_vectors_read(pid_t task, struct wide_vectors *wide);
