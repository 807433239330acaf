#include "proc/memory/code.h"

#include <sys/mman.h>

#include "proc/memory/advice.h"

int code_refresh(struct task *task, const struct layout *layout)
{
    if (!ARCH_CACHES_CODE)
        return 0;
    auto_plan struct plan plan = {0};
    vec_each(area, &layout->areas) {
        if (!(area->protection & PROT_EXEC) || !(area->shared || area->protection & PROT_WRITE))
            continue;
        uint64_t size = area->end - area->start;
        plan_add(&plan, mprotect, area->start, size, area->protection & ~PROT_EXEC);
        plan_add(&plan, mprotect, area->start, size, area_protection(area));
    }
    return plan_run(&plan, task);
}
