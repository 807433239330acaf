#include "daemon/expiry.h"

#include <sys/file.h>

#include "base/io.h"
#include "engine/location.h"
#include "engine/policy/lease.h"

/* How often to look for keepers that have gone, and at the owner of a sandbox that has none. */
#define LOOK_NS 10000000000LL
#define OWNER_NS 1000000000LL

/* The lease is read under the lock, since a keeper that resumes may renew it. */
static bool vacate_if_over(struct location *location, int64_t *due)
{
    scoped(lease_free) struct lease lease = LEASE_NONE;
    if (faccessat(location->dir, SANDBOX_LEASE, F_OK, 0) < 0 ||
        flock(location->dir, LOCK_EX | LOCK_NB) < 0 || lease_load(&lease, location->dir) < 0)
        return false;
    if (lease_is_over(&lease))
        return location_vacate(location) == 0;
    *due = earlier_deadline(*due, lease_due(&lease));
    *due = earlier_deadline(*due, lease.owner >= 0 ? monotonic_ns() + OWNER_NS : 0);
    return false;
}

bool expiry_vacate(int sandboxes, int64_t *due)
{
    auto_fd int all = open_dir(sandboxes, ".");
    auto_strings string_list names = {0};
    bool has_any = false;
    list_dir(all, &names);
    *due = monotonic_ns() + LOOK_NS;
    vec_each(name, &names) {
        struct location location = LOCATION_NONE(all);
        if (location_open(&location, *name) == 0)
            has_any |= vacate_if_over(&location, due);
        close_fd(&location.dir);
    }
    return has_any;
}
