/* The table of descriptor kinds. A row NAME stands for `const struct fd_kind NAME_kind`, which the
 * kind's own file defines.
 *
 * Records name a kind by its place here, so a new one goes at the end and none is ever removed. A
 * live description is offered to the kinds from the last to the first, so a later one can take a
 * special case of an earlier one. */
#pragma once

#include <stdint.h>

// clang-format off
#define FD_KINDS(row) \
    row(file) \
    row(pipe) \
    row(fifo) \
    row(nameless) \
    row(eventfd) \
    row(timerfd) \
    row(signalfd) \
    row(epoll) \
    row(inet) \
    row(unix) \
    row(pidfd) \
    row(proc) \
    row(deleted_dir) \
    row(master) \
    row(slave) \
    row(inotify) \
    row(namespace) \
    row(netlink) \
    row(mqueue) \
    row(dead_pidfd) \
    row(dead_proc)
// clang-format on

#define DECLARE_FD_KIND(name) extern const struct fd_kind name##_kind;
FD_KINDS(DECLARE_FD_KIND)

struct description;

/* NULL if no kind can save it. */
const struct fd_kind *fd_kind_of(const struct description *description);
/* NULL for a number that no kind has. */
const struct fd_kind *fd_kind_numbered(uint8_t number);
uint8_t fd_kind_number(const struct fd_kind *kind);
