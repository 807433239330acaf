#include "proc/credentials.h"

#include <linux/capability.h>
#include <sys/prctl.h>

#include "base/error.h"
#include "jail/filter.h"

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
                      const struct credentials *to)
{
    if (memcmp(from, to, offsetof(struct credentials, inheritable)) != 0)
        plan_ids(plan, from, to);
    for (unsigned capability = 0; capability < 64; capability++)
        if ((from->bounding & ~to->bounding) >> capability & 1)
            plan_add(plan, prctl, PR_CAPBSET_DROP, capability);
    plan_capset(plan, to->effective, to->permitted, to->inheritable);
    for (unsigned capability = 0; capability < 64; capability++)
        if (to->ambient >> capability & 1)
            plan_add(plan, prctl, PR_CAP_AMBIENT, PR_CAP_AMBIENT_RAISE, capability);
}
