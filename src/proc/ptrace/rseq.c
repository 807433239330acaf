#include "proc/ptrace/rseq.h"

#include <linux/rseq.h>
#include <sys/ptrace.h>

#define GET_RSEQ_CONFIGURATION 0x420f

struct rseq_ids {
    uint32_t cpu[2];
    uint32_t theirs[3];
    uint32_t node_and_concurrency[2];
};

int rseq_read_area(const struct task *task, struct rseq_area *rseq)
{
    if (ptrace(GET_RSEQ_CONFIGURATION, task->host, sizeof *rseq, rseq) < 0)
        return fail_errno("read its rseq area");
    return 0;
}

void rseq_abort_section(struct task *task)
{
    remote_address at = arch_running_at(&task->regs), current;
    struct rseq_area area;
    struct rseq_cs section;
    if (at && rseq_read_area(task, &area) == 0 && area.address &&
        task_read(task, area.address + offsetof(struct rseq, rseq_cs), &current, sizeof current) &&
        current && task_read(task, current, &section, sizeof section) &&
        at - section.start_ip < section.post_commit_offset)
        arch_go_to(&task->regs, section.abort_ip);
}

static bool read_ids(const struct process *process, const struct thread_image *thread,
                     struct rseq_ids *ids)
{
    return thread->rseq.address &&
           task_read(process->tasks.at, thread->rseq.address, ids, sizeof *ids);
}

struct rseq_ids *rseq_read_ids(const struct process *process, const struct process_image *image)
{
    struct rseq_ids *ids = allocate(image->threads.count, sizeof *ids);
    for (size_t i = 0; i < image->threads.count; i++)
        read_ids(process, &image->threads.at[i], &ids[i]);
    return ids;
}

void rseq_keep_ids(const struct process *process, const struct process_image *image,
                   const struct rseq_ids *ids)
{
    for (size_t i = 0; i < image->threads.count; i++) {
        struct rseq_ids now, wanted = ids[i];
        if (!read_ids(process, &image->threads.at[i], &now))
            continue;
        memcpy(wanted.theirs, now.theirs, sizeof now.theirs);
        if (memcmp(&now, &wanted, sizeof now) != 0)
            task_write(process->tasks.at, image->threads.at[i].rseq.address, &wanted,
                       sizeof wanted);
    }
}
