#include "jail/landlock.h"

#include <sys/prctl.h>
#include <sys/syscall.h>

#include "base/io.h"

/* The interface, for building with older headers. */
enum { WRITE_FILE = 1 << 1, MAKE_AND_REMOVE = 0x1ff0, REFER = 1 << 13, TRUNCATE = 1 << 14 };
enum { ASK_VERSION = 1, VERSION_NEEDED = 3, PATH_BENEATH = 1 };
enum { CHANGES = WRITE_FILE | MAKE_AND_REMOVE | REFER | TRUNCATE };

struct __attribute__((packed)) beneath {
    uint64_t allowed;
    int32_t fd;
};

static int grant(int rules, const char *path)
{
    auto_fd int fd = open_at(AT_FDCWD, path, O_PATH | O_DIRECTORY);
    if (fd >= 0 &&
        syscall(SYS_landlock_add_rule, rules, PATH_BENEATH, &(struct beneath){CHANGES, fd}, 0) < 0)
        return fail_errno("make a Landlock rule for %s", path);
    return 0;
}

/* A rule reaches all that is mounted below it, so "/" has none. */
int landlock_rules(const struct jail_spec *spec)
{
    if (syscall(SYS_landlock_create_ruleset, NULL, 0, ASK_VERSION) < VERSION_NEEDED)
        return fail(-ENOTSUP, "this kernel has no Landlock");
    auto_fd int rules =
        (int)syscall(SYS_landlock_create_ruleset, &(uint64_t){CHANGES}, sizeof(uint64_t), 0);
    static const char *const own[] = {"/dev", "/proc", "/run", "/tmp"};
    for (size_t i = 0; i < COUNT(own); i++)
        TRY(grant(rules, own[i]));
    for (size_t i = 1; i < spec->count; i++)
        TRY(grant(rules, spec->volumes[i].path));
    if (*spec->home)
        TRY(grant(rules, spec->home));
    return take_fd(&rules);
}

int landlock_apply(int rules)
{
    if (prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) < 0 ||
        syscall(SYS_landlock_restrict_self, rules, 0) < 0)
        return fail_errno("apply Landlock");
    return 0;
}
