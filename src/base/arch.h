/* How the two architectures differ, for every layer. What takes a process's registers is in
 * proc/arch, and the system calls that only one has are in jail/arch_rules.h. */
#pragma once

#include <linux/audit.h>
#include <stdbool.h>
#include <stdint.h>
#include <sys/syscall.h>

/* The stub lives outside every usual load address and heap, and the sanitizers' shadow memory. On
 * arm64 Go's programs start at 64 KiB, which leaves no room below. */
#if defined(__x86_64__)
#define ARCH_NAME "amd64" /* as images and Debian have it */
#define ARCH_FOR_SECCOMP AUDIT_ARCH_X86_64
#define USER_SPACE_END (((uint64_t)1 << 47) - 4096)
#define STUB_START UINT64_C(0x100000)
/* libc's O_LARGEFILE is 0. */
#define KERNEL_O_LARGEFILE 0100000
/* For the calls that arm64 has only a successor of, such as poll, select and rename. */
#define IF_OLD_CALLS(...) __VA_ARGS__
#elif defined(__aarch64__)
#define ARCH_NAME "arm64"
#define ARCH_FOR_SECCOMP AUDIT_ARCH_AARCH64
#define USER_SPACE_END ((uint64_t)1 << 48)
#define STUB_START UINT64_C(0xfff100000)
#define KERNEL_O_LARGEFILE 0400000
#define IF_OLD_CALLS(...)
#endif

static inline bool call_links(int number)
{
    return number == SYS_linkat IF_OLD_CALLS(|| number == SYS_link);
}

/* For a link or a rename: whether a directory comes before each path. */
static inline bool call_takes_directories(int number)
{
    return number == SYS_linkat || number == SYS_renameat || number == SYS_renameat2;
}

/* Fails, by name, on a kernel with another page size or a smaller address space. */
int arch_check_kernel(void);
