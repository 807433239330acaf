#include "jail/filter.h"

#include <linux/capability.h>
#include <netinet/in.h>
#include <seccomp.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/syscall.h>

#include "base/host.h"
#include "base/io.h"

struct refusal {
    int call, error;
    int argument; /* counted from 1; 0 refuses every use */
    uint32_t value;
};

static const struct refusal refusals[] = {
    /* Ways into the kernel that namespaces do not confine. */
    {SCMP_SYS(add_key), ENOSYS, 0, 0},
    {SCMP_SYS(keyctl), ENOSYS, 0, 0},
    {SCMP_SYS(request_key), ENOSYS, 0, 0},
    {SCMP_SYS(bpf), EPERM, 0, 0},
    {SCMP_SYS(perf_event_open), EPERM, 0, 0},
    {SCMP_SYS(syslog), EPERM, 0, 0},
    {SCMP_SYS(open_by_handle_at), EPERM, 0, 0},
    {SCMP_SYS(mount), EPERM, 0, 0},
    {SCMP_SYS(fsopen), EPERM, 0, 0},
    {SCMP_SYS(quotactl), EPERM, 0, 0},
    {SCMP_SYS(fanotify_init), EPERM, 0, 0},
    {SCMP_SYS(modify_ldt), ENOSYS, 0, 0},
    {SCMP_SYS(ioctl), EPERM, 2, TIOCSTI},
    {SCMP_SYS(ioctl), EPERM, 2, TIOCLINUX},
    {SCMP_SYS(socket), EAFNOSUPPORT, 1, AF_VSOCK},
    /* State that cannot be saved, answered as by a kernel without it so that runtimes fall back. */
    {SCMP_SYS(io_uring_setup), ENOSYS, 0, 0},
    {SCMP_SYS(socket), EPROTONOSUPPORT, 3, IPPROTO_MPTCP},
    {SCMP_SYS(madvise), EINVAL, 3, MADV_FREE},
    {SCMP_SYS(madvise), EINVAL, 3, MADV_WIPEONFORK},
};

static struct sock_fprog program;

static int add_refusals(scmp_filter_ctx filter)
{
    enum { DROPPABLE = 8 }; /* a type of mapping that userfaultfd cannot track */
    TRY(seccomp_rule_add(filter, SCMP_ACT_ERRNO(EINVAL), SCMP_SYS(mmap), 1,
                         SCMP_A3(SCMP_CMP_MASKED_EQ, MAP_TYPE, DROPPABLE)));
    TRY(seccomp_attr_set(filter, SCMP_FLTATR_ACT_BADARCH, SCMP_ACT_ERRNO(ENOSYS)));
    /* As a tree, since the kernel runs the filter once for each call number when it is loaded. */
    TRY(seccomp_attr_set(filter, SCMP_FLTATR_CTL_OPTIMIZE, 2));
    for (const struct refusal *rule = refusals; rule < refusals + COUNT(refusals); rule++) {
        /* The kernel ignores the upper half of these arguments, so the filter must too. */
        struct scmp_arg_cmp test = {(unsigned)rule->argument - 1, SCMP_CMP_MASKED_EQ, UINT32_MAX,
                                    rule->value};
        TRY(seccomp_rule_add_array(filter, SCMP_ACT_ERRNO(rule->error), rule->call,
                                   rule->argument != 0, &test));
    }
    return 0;
}

static int add_reports(scmp_filter_ctx filter)
{
    static const int rootless[] = {SCMP_SYS(rename), SCMP_SYS(renameat), SCMP_SYS(renameat2),
                                   SCMP_SYS(link), SCMP_SYS(linkat)};
    for (size_t i = 0; !host.privileged && i < COUNT(rootless); i++)
        TRY(seccomp_rule_add(filter, SCMP_ACT_NOTIFY, rootless[i], 0));
    return seccomp_rule_add(filter, SCMP_ACT_NOTIFY, SCMP_SYS(inotify_add_watch), 0);
}

int filter_prepare(void)
{
    auto_fd int fd = memfd_create("filter", MFD_CLOEXEC);
    if (fd < 0)
        return fail_errno("compile a seccomp filter");
    scmp_filter_ctx filter = must(seccomp_init(SCMP_ACT_ALLOW));
    int result = add_refusals(filter);
    if (result == 0)
        result = add_reports(filter);
    if (result == 0)
        result = seccomp_export_bpf(filter, fd);
    seccomp_release(filter);
    if (result < 0)
        return fail(result, "compile a seccomp filter: %s", strerror(-result));
    buffer code = {0};
    result = read_whole(fd, &code);
    program = (struct sock_fprog){(unsigned short)(code.count / sizeof(struct sock_filter)),
                                  (struct sock_filter *)code.at};
    return result;
}

int filter_load(void)
{
    int result = prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0);
    if (result == 0)
        result = (int)syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, FILTER_FLAGS, &program);
    return result < 0 ? fail_errno("load a seccomp filter") : result;
}

const struct sock_fprog *filter_program(void)
{
    return &program;
}

uint64_t capabilities_allowed(void)
{
    /* What package managers and servers that drop root need. */
    static const int for_root[] = {CAP_CHOWN,   CAP_DAC_OVERRIDE, CAP_FOWNER,          CAP_FSETID,
                                   CAP_KILL,    CAP_SETGID,       CAP_SETUID,          CAP_SETPCAP,
                                   CAP_SETFCAP, CAP_SYS_CHROOT,   CAP_NET_BIND_SERVICE};
    uint64_t set = 0;
    for (size_t i = 0; (host.privileged || host.root_inside) && i < COUNT(for_root); i++)
        set |= (uint64_t)1 << for_root[i];
    return set;
}
