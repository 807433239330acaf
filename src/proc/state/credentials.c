#include "proc/state/credentials.h"

#include <linux/capability.h>
#include <sys/prctl.h>

#include "base/error.h"
#include "base/host.h"
#include "jail/filter.h"

int capabilities_set_aside(struct capabilities *own)
{
    struct __user_cap_header_struct header = {_LINUX_CAPABILITY_VERSION_3, 0};
    struct __user_cap_data_struct none[2];
    if (syscall(SYS_capget, &header, own) < 0)
        abort();
    memcpy(none, own, sizeof none);
    none[0].effective = none[1].effective = 0;
    return syscall(SYS_capset, &header, none) < 0 ? fail_errno("set our capabilities aside") : 0;
}

void capabilities_take_back(struct capabilities *own)
{
    syscall(SYS_capset, &(struct __user_cap_header_struct){_LINUX_CAPABILITY_VERSION_3, 0}, own);
}

int credentials_check(const struct credentials *credentials)
{
    if (credentials->group_count > GROUPS_MAX)
        return fail(-ENOTSUP, "it is in more than %d groups", GROUPS_MAX);
    if ((credentials->permitted | credentials->bounding) & ~capabilities_allowed())
        return fail(-EPERM, "it has capabilities that the sandbox does not grant");
    return 0;
}

static void plan_capset(struct plan *plan, uint64_t effective, uint64_t permitted,
                        uint64_t inheritable)
{
    struct __user_cap_header_struct header = {_LINUX_CAPABILITY_VERSION_3, 0};
    struct __user_cap_data_struct sets[2] = {
        {(uint32_t)effective, (uint32_t)permitted, (uint32_t)inheritable},
        {effective >> 32, permitted >> 32, inheritable >> 32}};
    remote_address header_at = plan_data(plan, &header, sizeof header);
    remote_address sets_at = plan_data(plan, sets, sizeof sets);
    plan_add(plan, capset, header_at, sets_at);
}

static void plan_ids(struct plan *plan, const struct credentials *from,
                     const struct credentials *to)
{
    remote_address groups = plan_data(plan, to->groups, sizeof to->groups);
    plan_add(plan, setgroups, to->group_count, groups);
    plan_add(plan, setresgid, to->gids[0], to->gids[1], to->gids[2]);
    plan_add(plan, setfsgid, to->gids[3]);
    plan_add(plan, prctl, PR_SET_KEEPCAPS, 1);
    plan_add(plan, setresuid, to->uids[0], to->uids[1], to->uids[2]);
    plan_add(plan, prctl, PR_SET_KEEPCAPS, 0);
    plan_capset(plan, from->permitted, from->permitted, to->inheritable);
    plan_add(plan, setfsuid, to->uids[3]);
}

void credentials_plan(struct plan *plan, const struct credentials *from,
                      const struct credentials *to, int64_t secure_bits)
{
    if (memcmp(from, to, offsetof(struct credentials, inheritable)) != 0)
        plan_ids(plan, from, to);
    for (unsigned capability = 0; capability < 64; capability++)
        if ((from->bounding & ~to->bounding) >> capability & 1)
            plan_add(plan, prctl, PR_CAPBSET_DROP, capability);
    if (to->ambient)
        plan_capset(plan, from->permitted, from->permitted, to->inheritable);
    for (unsigned capability = 0; capability < 64; capability++)
        if (to->ambient >> capability & 1)
            plan_add(plan, prctl, PR_CAP_AMBIENT, PR_CAP_AMBIENT_RAISE, capability);
    if (secure_bits & ~SECURE_NO_NEW_PRIVS)
        plan_add(plan, prctl, PR_SET_SECUREBITS, secure_bits & ~SECURE_NO_NEW_PRIVS);
    if (secure_bits & SECURE_NO_NEW_PRIVS)
        plan_add(plan, prctl, PR_SET_NO_NEW_PRIVS, 1);
    plan_capset(plan, to->effective, to->permitted, to->inheritable);
}

/* Each of these calls also sets the filesystem's id to the effective one. */
void credentials_plan_return(struct plan *plan, const struct credentials *to)
{
    if (to->uids[3] == to->uids[1] && host_has_all_ids())
        plan_add(plan, setresuid, to->uids[0], to->uids[1], to->uids[2]);
    if (to->gids[3] == to->gids[1] && host_has_all_ids())
        plan_add(plan, setresgid, to->gids[0], to->gids[1], to->gids[2]);
}

struct credentials_answers {
    uint32_t ids[6];
    struct __user_cap_header_struct header;
    struct __user_cap_data_struct sets[2];
};

remote_address credentials_plan_query(struct plan *plan)
{
    struct credentials_answers answers = {.header.version = _LINUX_CAPABILITY_VERSION_3};
    remote_address at = plan_data(plan, &answers, sizeof answers);
    plan_add(plan, getresuid, at, at + 4, at + 8);
    plan_add(plan, getresgid, at + 12, at + 16, at + 20);
    plan_add(plan, capget, at + offsetof(struct credentials_answers, header),
             at + offsetof(struct credentials_answers, sets));
    return at;
}

bool credentials_same_answers(const struct plan *plan, remote_address a, remote_address b)
{
    return memcmp(plan_local(plan, a), plan_local(plan, b), sizeof(struct credentials_answers)) ==
           0;
}
