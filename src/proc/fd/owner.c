/* Signal-driven I/O: whom a description signals, and with what. The holder sets it again, since the
 * signal names the descriptor by which it was asked for. */
#include "base/io.h"
#include "proc/fd/table.h"

/* 0 for one that is gone, or is not saved. */
static pid_t id_inside(const struct processes *processes, const struct f_owner_ex *owner)
{
    vec_each(process, &processes->all) {
        if (owner->type == F_OWNER_PGRP && getpgid((*process)->host) == owner->pid)
            return (*process)->status.process_group;
        vec_each(task, &(*process)->tasks)
            if (owner->type != F_OWNER_PGRP && task->host == owner->pid)
                return task->id;
    }
    return 0;
}

int owner_read(const struct processes *processes, struct description *description)
{
    if (description->flags & O_PATH ||
        !(description->flags & O_ASYNC || usage_has(processes->usage.reports, REPORT_OWNER)))
        return 0;
    struct f_owner_ex owner = {0};
    auto_fd int fd = description_borrow(description);
    TRY(fd);
    fcntl(fd, F_GETOWN_EX, &owner);
    description->owner = (struct owner){owner.type, owner.pid ? id_inside(processes, &owner) : 0,
                                        fcntl(fd, F_GETSIG)};
    return 0;
}

void owner_plan(struct plan *plan, const struct description *description, bool may_have_another)
{
    const struct owner *saved = &description->owner;
    if (description->flags & O_PATH)
        return;
    /* A terminal takes an owner with this, so it comes first. */
    if (description->flags & O_ASYNC)
        plan_add(plan, fcntl, description->fd, F_SETFL, description->flags);
    if (!saved->id && !saved->signal && !may_have_another)
        return;
    struct f_owner_ex owner = {saved->type, saved->id};
    remote_address at = plan_data(plan, &owner, sizeof owner);
    plan_add(plan, fcntl, description->fd, F_SETOWN_EX, at);
    plan_add(plan, fcntl, description->fd, F_SETSIG, saved->signal);
}
