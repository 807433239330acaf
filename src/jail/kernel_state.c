#include <fcntl.h>
#include <linux/membarrier.h>
#include <linux/sockios.h>
#include <netinet/in.h>
#include <sched.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>

#include "jail/arch_rules.h"

// clang-format off
static const struct kernel_choice mapping_flags = {3, MAP_GROWSDOWN | MAP_LOCKED,
    REPORTED(0, REPORT_ADVICE), RULES(SAVED(0))};

/* Without MAP_DROPPABLE, which userfaultfd cannot track. */
static const struct kernel_choice mapping_types = {3, MAP_TYPE, ABSENT(0, EINVAL), RULES(
    BY(MAP_SHARED, mapping_flags), BY(MAP_PRIVATE, mapping_flags),
    BY(MAP_SHARED_VALIDATE, mapping_flags))};

/* Without MADV_FREE, MADV_WIPEONFORK and guard pages, which change memory unseen. */
static const struct kernel_choice advice = {2, UINT32_MAX, ABSENT(0, EINVAL), RULES(
    NONE(MADV_WILLNEED), NONE(MADV_DONTNEED), NONE(MADV_REMOVE), NONE(MADV_COLD),
    NONE(MADV_PAGEOUT), NONE(22 /* POPULATE_READ */), NONE(23 /* POPULATE_WRITE */),
    NONE(24 /* DONTNEED_LOCKED */), NONE(25 /* COLLAPSE */),
    REPORTED(MADV_NORMAL, REPORT_ADVICE), REPORTED(MADV_RANDOM, REPORT_ADVICE),
    REPORTED(MADV_SEQUENTIAL, REPORT_ADVICE), REPORTED(MADV_DONTFORK, REPORT_ADVICE),
    REPORTED(MADV_DOFORK, REPORT_ADVICE), REPORTED(MADV_MERGEABLE, REPORT_ADVICE),
    REPORTED(MADV_UNMERGEABLE, REPORT_ADVICE), REPORTED(MADV_HUGEPAGE, REPORT_ADVICE),
    REPORTED(MADV_NOHUGEPAGE, REPORT_ADVICE), REPORTED(MADV_DONTDUMP, REPORT_ADVICE),
    REPORTED(MADV_DODUMP, REPORT_ADVICE))};

static const struct kernel_choice process_controls = {0, UINT32_MAX, ABSENT(0, EINVAL), RULES(
    NONE(PR_GET_PDEATHSIG), NONE(PR_GET_DUMPABLE), NONE(PR_GET_KEEPCAPS), NONE(PR_GET_TIMING),
    NONE(PR_GET_NAME), NONE(PR_GET_SECCOMP), NONE(PR_CAPBSET_READ), ARCH_PROCESS_CONTROLS,
    NONE(PR_GET_SECUREBITS), NONE(PR_GET_TIMERSLACK), NONE(PR_MCE_KILL_GET),
    NONE(PR_GET_CHILD_SUBREAPER), REPORTED(PR_GET_NO_NEW_PRIVS, REPORT_PRIVILEGE),
    NONE(PR_SET_NO_NEW_PRIVS),
    NONE(PR_GET_TID_ADDRESS), NONE(PR_GET_THP_DISABLE), NONE(PR_GET_SPECULATION_CTRL),
    NONE(0x41555856 /* GET_AUXV */),
    SAVED(PR_SET_PDEATHSIG), SAVED(PR_SET_DUMPABLE), SAVED(PR_SET_NAME), SAVED(PR_CAPBSET_DROP),
    SAVED(PR_CAP_AMBIENT), SAVED(PR_SET_TIMERSLACK), SAVED(PR_SET_CHILD_SUBREAPER),
    REPORTED(PR_SET_KEEPCAPS, REPORT_SETTING), REPORTED(PR_SET_SECUREBITS, REPORT_SETTING),
    REPORTED(PR_SET_THP_DISABLE, REPORT_SETTING), REPORTED(PR_SET_MM, REPORT_SETTING),
    {PR_SET_SECCOMP, STATE_REFUSED, .report = REPORT_SETTING})};

static const struct kernel_choice file_controls = {1, UINT32_MAX, ABSENT(0, EINVAL), RULES(
    NONE(F_GETFD), NONE(F_GETFL), NONE(F_GETLK), NONE(F_OFD_GETLK), NONE(F_GETOWN),
    NONE(F_GETOWN_EX), NONE(17 /* GETOWNER_UIDS */), NONE(F_GETSIG), NONE(F_GETLEASE),
    NONE(F_GETPIPE_SZ), NONE(F_GET_SEALS), NONE(F_GET_RW_HINT), NONE(1027 /* DUPFD_QUERY */),
    NONE(1028 /* CREATED_QUERY */),
    SAVED(F_DUPFD), SAVED(F_DUPFD_CLOEXEC), SAVED(F_SETFD), SAVED(F_SETFL), SAVED(F_SETLK),
    SAVED(F_SETLKW), SAVED(F_OFD_SETLK), SAVED(F_OFD_SETLKW), SAVED(F_SETPIPE_SZ),
    SAVED(F_ADD_SEALS),
    REPORTED(F_SETOWN, REPORT_OWNER), REPORTED(F_SETOWN_EX, REPORT_OWNER),
    REPORTED(F_SETSIG, REPORT_OWNER), REPORTED(F_SETLEASE, REPORT_OWNER))};

/* What a request leaves behind belongs to its descriptor, whose kind is saved or refused. */
static const struct kernel_choice device_controls = {1, UINT32_MAX, SAVED(0), RULES(
    ABSENT(TIOCSTI, EPERM), ABSENT(TIOCLINUX, EPERM), ABSENT(TIOCSETD, EINVAL),
    REPORTED(FIOSETOWN, REPORT_OWNER), REPORTED(SIOCSPGRP, REPORT_OWNER))};

static const struct kernel_choice protocols = {2, UINT32_MAX, ABSENT(0, EPROTONOSUPPORT), RULES(
    SAVED(0), SAVED(IPPROTO_TCP), SAVED(IPPROTO_UDP), REFUSED(IPPROTO_ICMP),
    REFUSED(IPPROTO_ICMPV6), REFUSED(IPPROTO_RAW))};

static const struct kernel_choice families = {0, UINT32_MAX, ABSENT(0, EAFNOSUPPORT), RULES(
    SAVED(AF_UNIX), SAVED(AF_NETLINK), BY(AF_INET, protocols), BY(AF_INET6, protocols),
    REFUSED(AF_PACKET))};

static const struct kernel_choice barriers = {0, UINT32_MAX, ABSENT(0, EINVAL), RULES(
    NONE(MEMBARRIER_CMD_QUERY), NONE(MEMBARRIER_CMD_GLOBAL),
    NONE(MEMBARRIER_CMD_GLOBAL_EXPEDITED), NONE(MEMBARRIER_CMD_PRIVATE_EXPEDITED),
    NONE(MEMBARRIER_CMD_PRIVATE_EXPEDITED_SYNC_CORE),
    NONE(MEMBARRIER_CMD_PRIVATE_EXPEDITED_RSEQ), NONE(512 /* GET_REGISTRATIONS */),
    REPORTED(MEMBARRIER_CMD_REGISTER_GLOBAL_EXPEDITED, REPORT_SETTING),
    REPORTED(MEMBARRIER_CMD_REGISTER_PRIVATE_EXPEDITED, REPORT_SETTING),
    REPORTED(MEMBARRIER_CMD_REGISTER_PRIVATE_EXPEDITED_SYNC_CORE, REPORT_SETTING),
    REPORTED(MEMBARRIER_CMD_REGISTER_PRIVATE_EXPEDITED_RSEQ, REPORT_SETTING))};

static const struct kernel_choice limits = {0, UINT32_MAX, SAVED(0), RULES(
    REPORTED(RLIMIT_LOCKS, REPORT_TAG))};
static const struct kernel_choice new_tag = {2, UINT32_MAX, REPORTED(0, REPORT_TAG), RULES(NONE(0))};
static const struct kernel_choice given_times = {2, UINT32_MAX, REPORTED(0, REPORT_TIMES), RULES(NONE(0))};
static const struct kernel_choice limits_of_any = {1, UINT32_MAX, SAVED(0), RULES(
    BY(RLIMIT_LOCKS, new_tag))};

enum { NAMESPACES = CLONE_NEWUSER | CLONE_NEWNS | CLONE_NEWPID | CLONE_NEWNET };
static const struct kernel_choice new_task = {0, NAMESPACES, REPORTED(0, REPORT_PRIVILEGE),
    RULES(SAVED(0))};
static const struct kernel_choice unsharing = {0, NAMESPACES, REPORTED(0, REPORT_PRIVILEGE),
    RULES(REFUSED(0))};

/* Among those with no rule are io_uring, Landlock, NUMA policies, mseal and memfd_secret. */
const struct kernel_choice system_calls = {BY_NUMBER, UINT32_MAX, ABSENT(0, ENOSYS), RULES(
    /* Reading, writing and waiting. */
    NONE(SYS_read), NONE(SYS_write), NONE(SYS_pread64), NONE(SYS_pwrite64), NONE(SYS_readv),
    NONE(SYS_writev), NONE(SYS_preadv), NONE(SYS_pwritev), NONE(SYS_preadv2),
    NONE(SYS_pwritev2), NONE(SYS_sendfile), NONE(SYS_splice), NONE(SYS_tee), NONE(SYS_vmsplice),
    NONE(SYS_copy_file_range), NONE(SYS_sendto), NONE(SYS_recvfrom), NONE(SYS_sendmsg),
    NONE(SYS_recvmsg), NONE(SYS_sendmmsg), NONE(SYS_recvmmsg), NONE(SYS_ppoll),
    NONE(SYS_pselect6), NONE(SYS_epoll_pwait),
    NONE(SYS_epoll_pwait2), NONE(SYS_nanosleep), NONE(SYS_clock_nanosleep),
    NONE(SYS_restart_syscall), NONE(SYS_sched_yield), NONE(SYS_futex),
    NONE(449 /* futex_waitv */), NONE(454 /* futex_wake */), NONE(455 /* futex_wait */),
    NONE(456 /* futex_requeue */), NONE(SYS_wait4), NONE(SYS_waitid), NONE(SYS_rt_sigsuspend),
    NONE(SYS_rt_sigtimedwait), NONE(SYS_rt_sigreturn), NONE(SYS_getrandom),
    NONE(SYS_process_vm_readv), NONE(SYS_process_vm_writev),
    /* Files. */
    NONE(SYS_fstat), NONE(SYS_newfstatat), NONE(SYS_statx),
    NONE(SYS_statfs), NONE(SYS_fstatfs), NONE(SYS_faccessat),
    NONE(SYS_faccessat2), NONE(SYS_getdents64), NONE(SYS_getcwd),
    NONE(SYS_readlinkat), NONE(SYS_mkdirat),
    NONE(SYS_unlinkat),
    NONE(SYS_symlinkat), NONE(SYS_mknodat), NONE(SYS_truncate),
    NONE(SYS_ftruncate), NONE(SYS_fallocate), NONE(SYS_fchmod),
    NONE(SYS_fchmodat), NONE(452 /* fchmodat2 */), NONE(SYS_fchown),
    NONE(SYS_fchownat),
    BY(SYS_utimensat, given_times), NONE(SYS_setxattr), NONE(SYS_lsetxattr),
    NONE(SYS_fsetxattr), NONE(SYS_getxattr), NONE(SYS_lgetxattr), NONE(SYS_fgetxattr),
    NONE(SYS_listxattr), NONE(SYS_llistxattr), NONE(SYS_flistxattr), NONE(SYS_removexattr),
    NONE(SYS_lremovexattr), NONE(SYS_fremovexattr), NONE(463 /* setxattrat */),
    NONE(464 /* getxattrat */), NONE(465 /* listxattrat */), NONE(466 /* removexattrat */),
    NONE(SYS_fsync), NONE(SYS_fdatasync), NONE(SYS_sync), NONE(SYS_syncfs),
    NONE(SYS_sync_file_range), NONE(SYS_msync), NONE(SYS_readahead), NONE(SYS_fadvise64),
    NONE(451 /* cachestat */), NONE(SYS_name_to_handle_at),
    /* Questions. */
    NONE(SYS_getpid), NONE(SYS_getppid), NONE(SYS_gettid), NONE(SYS_getpgid),
    NONE(SYS_getsid), NONE(SYS_getuid), NONE(SYS_geteuid), NONE(SYS_getresuid),
    NONE(SYS_getgid), NONE(SYS_getegid), NONE(SYS_getresgid), NONE(SYS_getgroups),
    NONE(SYS_capget), NONE(SYS_getrlimit), NONE(SYS_getrusage), NONE(SYS_getpriority),
    NONE(SYS_ioprio_get), NONE(SYS_sched_getparam), NONE(SYS_sched_getscheduler),
    NONE(SYS_sched_getattr), NONE(SYS_sched_getaffinity), NONE(SYS_sched_get_priority_max),
    NONE(SYS_sched_get_priority_min), NONE(SYS_sched_rr_get_interval), NONE(SYS_getcpu),
    NONE(SYS_uname), NONE(SYS_sysinfo), NONE(SYS_times),
    NONE(SYS_gettimeofday), NONE(SYS_clock_gettime), NONE(SYS_clock_getres),
    NONE(SYS_getitimer), NONE(SYS_timer_gettime), NONE(SYS_timer_getoverrun),
    NONE(SYS_timerfd_gettime), NONE(SYS_rt_sigpending), NONE(SYS_get_robust_list),
    NONE(SYS_getsockname), NONE(SYS_getpeername), NONE(SYS_getsockopt), NONE(SYS_mincore),
    NONE(SYS_kcmp), NONE(457 /* statmount */), NONE(458 /* listmount */),
    NONE(SYS_process_mrelease),
    /* What would change something needs a capability that no process inside has. */
    NONE(SYS_umount2), NONE(SYS_pivot_root), NONE(SYS_open_tree), NONE(SYS_move_mount),
    NONE(SYS_fsconfig), NONE(SYS_fsmount), NONE(SYS_fspick), NONE(SYS_mount_setattr),
    NONE(SYS_setns), NONE(SYS_sethostname), NONE(SYS_setdomainname), NONE(SYS_settimeofday),
    NONE(SYS_clock_settime), NONE(SYS_adjtimex), NONE(SYS_clock_adjtime), NONE(SYS_acct),
    NONE(SYS_swapon), NONE(SYS_swapoff), NONE(SYS_reboot), NONE(SYS_vhangup),
    NONE(SYS_init_module), NONE(SYS_finit_module), NONE(SYS_delete_module),
    NONE(SYS_kexec_load), NONE(SYS_kexec_file_load),
    /* Descriptors; see proc/fd. */
    SAVED(SYS_openat), SAVED(SYS_openat2), SAVED(SYS_close),
    SAVED(SYS_close_range), SAVED(SYS_dup), SAVED(SYS_dup3), SAVED(SYS_lseek),
    SAVED(SYS_flock), SAVED(SYS_pipe2), SAVED(SYS_socketpair), SAVED(SYS_bind),
    SAVED(SYS_listen), SAVED(SYS_connect), SAVED(SYS_accept), SAVED(SYS_accept4),
    SAVED(SYS_shutdown), SAVED(SYS_epoll_create1),
    SAVED(SYS_epoll_ctl), SAVED(SYS_eventfd2),
    SAVED(SYS_signalfd4), SAVED(SYS_timerfd_create), SAVED(SYS_timerfd_settime),
    SAVED(SYS_inotify_init1), SAVED(SYS_inotify_rm_watch),
    SAVED(SYS_memfd_create), SAVED(SYS_pidfd_open),
    /* Memory. */
    SAVED(SYS_munmap), SAVED(SYS_mremap),
    SAVED(SYS_brk), SAVED(SYS_remap_file_pages), SAVED(SYS_io_setup),
    SAVED(SYS_io_cancel), SAVED(SYS_io_getevents), SAVED(SYS_io_pgetevents),
    /* Processes and threads. */
    BY(SYS_clone, new_task), SAVED(SYS_clone3), SAVED(SYS_execve),
    SAVED(SYS_execveat), SAVED(SYS_exit), SAVED(SYS_exit_group), SAVED(SYS_setsid),
    SAVED(SYS_setpgid), SAVED(SYS_chdir), SAVED(SYS_fchdir), SAVED(SYS_umask),
    SAVED(SYS_personality), SAVED(SYS_set_tid_address), SAVED(SYS_set_robust_list),
    SAVED(SYS_rseq), SAVED(SYS_setuid), SAVED(SYS_setreuid), SAVED(SYS_setresuid),
    SAVED(SYS_setfsuid), SAVED(SYS_setgid), SAVED(SYS_setregid), SAVED(SYS_setresgid),
    SAVED(SYS_setfsgid), SAVED(SYS_setgroups), SAVED(SYS_capset), SAVED(SYS_setpriority),
    SAVED(SYS_ioprio_set), SAVED(SYS_sched_setparam), SAVED(SYS_sched_setscheduler),
    SAVED(SYS_sched_setattr), SAVED(SYS_sched_setaffinity),
    /* Signals and timers. */
    SAVED(SYS_rt_sigaction), SAVED(SYS_rt_sigprocmask), SAVED(SYS_sigaltstack), SAVED(SYS_kill),
    SAVED(SYS_tkill), SAVED(SYS_tgkill), SAVED(SYS_rt_sigqueueinfo),
    SAVED(SYS_rt_tgsigqueueinfo), SAVED(SYS_pidfd_send_signal),
    SAVED(SYS_setitimer), SAVED(SYS_timer_create), SAVED(SYS_timer_settime),
    SAVED(SYS_timer_delete),
    /* System V and POSIX IPC. */
    SAVED(SYS_shmget), SAVED(SYS_shmat), SAVED(SYS_shmdt), SAVED(SYS_shmctl), SAVED(SYS_semget),
    SAVED(SYS_semop), SAVED(SYS_semtimedop), SAVED(SYS_semctl), SAVED(SYS_msgget),
    SAVED(SYS_msgsnd), SAVED(SYS_msgrcv), SAVED(SYS_msgctl), SAVED(SYS_mq_unlink),
    SAVED(SYS_mq_timedsend), SAVED(SYS_mq_timedreceive), SAVED(SYS_mq_getsetattr),
    REFUSED(SYS_ptrace), REFUSED(SYS_chroot), BY(SYS_unshare, unsharing),
    REFUSED(SYS_mq_notify),
    REPORTED(SYS_inotify_add_watch, REPORT_WATCH),
    REPORTED(SYS_renameat, REPORT_RENAME), REPORTED(SYS_renameat2, REPORT_RENAME),
    REPORTED(SYS_linkat, REPORT_RENAME),
    REPORTED(SYS_mlock, REPORT_ADVICE), REPORTED(SYS_mlock2, REPORT_ADVICE),
    REPORTED(SYS_munlock, REPORT_ADVICE), REPORTED(SYS_mlockall, REPORT_LOCK_ALL),
    REPORTED(SYS_munlockall, REPORT_LOCK_ALL), REPORTED(SYS_io_submit, REPORT_AIO), REPORTED(SYS_io_destroy, REPORT_AIO),
    REPORTED(SYS_mq_open, REPORT_QUEUE), REPORTED(SYS_pidfd_getfd, REPORT_BORROW),
    ARCH_CALLS(mapping_types), BY(SYS_madvise, advice), BY(SYS_prctl, process_controls),
    BY(SYS_fcntl, file_controls),
    BY(SYS_ioctl, device_controls), BY(SYS_socket, families),
    BY(SYS_setsockopt, socket_options), BY(SYS_membarrier, barriers), BY(SYS_setrlimit, limits),
    BY(SYS_prlimit64, limits_of_any),
    {SYS_seccomp, STATE_REFUSED, .report = REPORT_SETTING},
    /* Ways into the kernel that namespaces do not confine. Keyrings have no rule. */
    ABSENT(SYS_bpf, EPERM), ABSENT(SYS_perf_event_open, EPERM), ABSENT(SYS_syslog, EPERM),
    ABSENT(SYS_open_by_handle_at, EPERM), ABSENT(SYS_mount, EPERM), ABSENT(SYS_fsopen, EPERM),
    ABSENT(SYS_quotactl, EPERM), ABSENT(SYS_fanotify_init, EPERM),
    /* As on a processor without protection keys. */
    ABSENT(SYS_pkey_alloc, ENOSPC), ABSENT(SYS_pkey_free, EINVAL),
    /* A mapping can have one, and that is the tracker's. */
    {SYS_userfaultfd, STATE_ABSENT, .error = ENOSYS, .flags = RULE_FOR_STUB})};
// clang-format on

static uint32_t value_of(const struct kernel_choice *choice, const struct seccomp_data *call)
{
    if (choice->argument == BY_NUMBER)
        return (uint32_t)call->nr;
    if (choice->argument == BY_SOCKET_OPTION)
        return SOCKET_OPTION(call->args[1], call->args[2]);
    return (uint32_t)call->args[choice->argument] & choice->mask;
}

const struct kernel_rule *kernel_rule_for(const struct seccomp_data *call)
{
    const struct kernel_rule *rule = NULL;
    for (const struct kernel_choice *choice = &system_calls; choice; choice = rule->choice) {
        rule = &choice->otherwise;
        for (size_t i = 0; i < choice->count; i++)
            if (choice->rules[i].value == value_of(choice, call))
                rule = &choice->rules[i];
    }
    return rule;
}
