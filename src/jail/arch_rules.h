/* The rows of kernel_state.c that only one architecture has. Calls by 32-bit code have none on
 * either, so they fail with ENOSYS. */
#pragma once

#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/syscall.h>

#include "jail/kernel_rules.h"

// clang-format off
#if defined(__x86_64__)
#include <asm/prctl.h>

/* Without AMX and shadow stacks, which a process must ask for. */
static const struct kernel_choice processor_controls = {0, UINT32_MAX, ABSENT(0, EINVAL), RULES(
    SAVED(ARCH_SET_FS), SAVED(ARCH_SET_GS), NONE(ARCH_GET_FS), NONE(ARCH_GET_GS),
    NONE(ARCH_GET_CPUID))};

#define ARCH_PROCESS_CONTROLS NONE(PR_GET_TSC)

/* Among those with no rule is modify_ldt. */
#define ARCH_CALLS(mapping_types) \
    NONE(SYS_poll), NONE(SYS_select), NONE(SYS_epoll_wait), NONE(SYS_pause), NONE(SYS_stat), \
    NONE(SYS_lstat), NONE(SYS_ustat), NONE(SYS_access), NONE(SYS_getdents), NONE(SYS_readlink), \
    NONE(SYS_mkdir), NONE(SYS_rmdir), NONE(SYS_unlink), NONE(SYS_symlink), NONE(SYS_mknod), \
    NONE(SYS_chmod), NONE(SYS_chown), NONE(SYS_lchown), NONE(SYS_utime), NONE(SYS_utimes), \
    NONE(SYS_futimesat), NONE(SYS_getpgrp), NONE(SYS_sysfs), NONE(SYS_time), NONE(SYS_iopl), \
    NONE(SYS_ioperm), SAVED(SYS_open), SAVED(SYS_creat), SAVED(SYS_dup2), SAVED(SYS_pipe), \
    SAVED(SYS_epoll_create), SAVED(SYS_eventfd), SAVED(SYS_signalfd), SAVED(SYS_inotify_init), \
    SAVED(SYS_fork), SAVED(SYS_vfork), SAVED(SYS_alarm), REPORTED(SYS_rename, REPORT_RENAME), \
    REPORTED(SYS_link, REPORT_RENAME), BY(SYS_arch_prctl, processor_controls), \
    BY(SYS_mmap, mapping_types), SAVED(SYS_mprotect), SAVED(SYS_pkey_mprotect)

#elif defined(__aarch64__)

/* Without tagged addresses, shadow stacks and other lengths of vector, which a process must ask
 * for. The keys of pointer authentication are saved with the registers. */
#define ARCH_PROCESS_CONTROLS \
    NONE(PR_SVE_GET_VL), NONE(64 /* SME_GET_VL */), NONE(PR_PAC_GET_ENABLED_KEYS), \
    SAVED(PR_PAC_RESET_KEYS), SAVED(PR_PAC_SET_ENABLED_KEYS)

/* Without memory tags. Only smaps shows that a mapping guards its branch targets. */
#define PROTECTIONS(...) {2, PROT_BTI | PROT_MTE, ABSENT(0, EINVAL), RULES(__VA_ARGS__)}
static const struct kernel_choice protections =
    PROTECTIONS(SAVED(0), REPORTED(PROT_BTI, REPORT_ADVICE));

#define ARCH_CALLS(mapping_types) \
    {SYS_mmap, .choice = &(const struct kernel_choice) \
        PROTECTIONS(BY(0, mapping_types), REPORTED(PROT_BTI, REPORT_ADVICE))}, \
    BY(SYS_mprotect, protections), BY(SYS_pkey_mprotect, protections)

#endif
// clang-format on
