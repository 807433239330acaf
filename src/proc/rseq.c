#include "proc/rseq.h"

#include <sys/uio.h>

struct rseq_ids {
    uint32_t cpu[2];
    uint32_t theirs[3];
    uint32_t node_and_concurrency[2];
};

static ssize_t move_ids(const struct process *process, const struct thread_image *thread,
                        struct rseq_ids *ids, bool write)
{
    struct iovec ours = {ids, sizeof *ids}, theirs = {(void *)thread->rseq.address, sizeof *ids};
    return thread->rseq.address ? (write ? process_vm_writev
                                         : process_vm_readv)(process->host, &ours, 1, &theirs, 1, 0)
                                : -1;
}

struct rseq_ids *rseq_read_ids(const struct process *process, const struct process_image *image)
{
    struct rseq_ids *ids = allocate(image->threads.count, sizeof *ids);
    for (size_t i = 0; i < image->threads.count; i++)
        move_ids(process, &image->threads.at[i], &ids[i], false);
    return ids;
}

void rseq_keep_ids(const struct process *process, const struct process_image *image,
                   const struct rseq_ids *ids)
{
    for (size_t i = 0; i < image->threads.count; i++) {
        struct rseq_ids now, wanted = ids[i];
        if (move_ids(process, &image->threads.at[i], &now, false) < 0)
            continue;
        memcpy(wanted.theirs, now.theirs, sizeof now.theirs);
        if (memcmp(&now, &wanted, sizeof now) != 0)
            move_ids(process, &image->threads.at[i], &wanted, true);
    }
}
