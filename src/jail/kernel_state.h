/* The table of kernel state: what becomes of each thing that a program can ask the kernel for.
 *
 * It has a rule for each system call, and for each value of the calls that are many in one. The
 * seccomp filter is compiled from it. What has no rule is answered as by a kernel without it, so a
 * newer kernel or libc cannot bring state that a checkpoint would lose. */
#pragma once

#include <linux/seccomp.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum treatment {
    STATE_NONE,    /* it leaves nothing behind but in memory and files */
    STATE_SAVED,   /* a checkpoint holds what it leaves */
    STATE_REFUSED, /* while that lasts, a checkpoint fails and names it */
    STATE_ABSENT,  /* it fails with `error` */
};

/* Why the keeper hears of a call before it happens. State that is slow to ask for is asked for only
 * where it was set. The numbers are part of both formats. */
enum report {
    REPORT_NONE,
    REPORT_WATCH,     /* the kernel does not tell the path of an inotify watch */
    REPORT_RENAME,    /* see fs/mount/copy_up.h and engine/live/git_stat.h */
    REPORT_TIMES,     /* see engine/live/git_stat.h */
    REPORT_ADVICE,    /* flags of a mapping, which only smaps shows */
    REPORT_SETTING,   /* what a rewind cannot undo */
    REPORT_TAG,       /* the limit that marks the descendants of a command */
    REPORT_OWNER,     /* whom a descriptor signals */
    REPORT_OPTION,    /* a socket option that few programs set */
    REPORT_AIO,       /* the kernel does not tell how many requests are under way */
    REPORT_LOCK_ALL,  /* a setting that also changes the flags of mappings */
    REPORT_QUEUE,     /* POSIX message queues, which only a mount lists */
    REPORT_PRIVILEGE, /* see engine/policy/privileges.h */
};

enum {
    RULE_FOR_STUB = 1,     /* absent, but for deltabox's own code inside */
    RULE_BEFORE_BIND = 2,  /* a socket option that must be set first */
    RULE_NOT_READABLE = 4, /* a socket option that getsockopt does not give back as it was set */
};

struct kernel_rule {
    uint32_t value;
    enum treatment treatment;
    enum report report;
    int error;
    unsigned flags;
    const struct kernel_choice *choice; /* if set, it decides in place of the fields above */
};

/* Picks a rule by the low 32 bits of one argument, as the kernel does. */
struct kernel_choice {
    enum { BY_NUMBER = -1, BY_SOCKET_OPTION = -2 } argument; /* or its index */
    uint32_t mask;
    struct kernel_rule otherwise;
    const struct kernel_rule *rules;
    size_t count;
};

#define SOCKET_OPTION(level, name) ((uint32_t)(level) << 16 | (uint32_t)(name))
#define OPTION_LEVEL(rule) ((int)((rule)->value >> 16))
#define OPTION_NAME(rule) ((int)((rule)->value & 0xffff))

/* Records name a socket option by its place in `socket_options`, so rows are only added at the end.
 * The first COMMON_OPTIONS are read at every checkpoint. */
enum { COMMON_OPTIONS = 32, SOCKET_OPTIONS_MAX = 128 };
extern const struct kernel_choice system_calls, socket_options;

const struct kernel_rule *kernel_rule_for(const struct seccomp_data *call);
