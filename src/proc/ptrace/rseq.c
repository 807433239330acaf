#include "proc/ptrace/rseq.h"

struct rseq_ids {
    uint32_t cpu[2];
    uint32_t theirs[3];
    uint32_t node_and_concurrency[2];
};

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
