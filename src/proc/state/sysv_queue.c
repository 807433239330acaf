#include "proc/state/sysv_queue.h"

#include <sys/msg.h>

#include "base/io.h"

/* A queue's `messages` are each a size, and then what msgsnd takes. */
struct text {
    long type;
    char bytes[1 << 16];
};

static int each_queue(int (*visit)(struct sysv *sysv, int id, const struct msqid_ds *status),
                      struct sysv *sysv)
{
    struct msginfo queues = {0};
    struct msqid_ds status;
    int last = msgctl(0, MSG_INFO, (void *)&queues);
    for (int i = 0, id; queues.msgpool && i <= last; i++)
        if ((id = msgctl(i, MSG_STAT, &status)) >= 0)
            TRY(visit(sysv, id, &status));
    return 0;
}

static int capture_queue(struct sysv *sysv, int id, const struct msqid_ds *status)
{
    static struct text text;
    vec_push(&sysv->queues, (struct sysv_queue){id, status->msg_perm, status->msg_qbytes, {0}});
    buffer *messages = &vec_last(&sysv->queues)->messages;
    for (long i = 0; i < (long)status->msg_qnum; i++) {
        ssize_t size = msgrcv(id, &text, sizeof text.bytes, i, MSG_COPY | IPC_NOWAIT);
        if (size < 0)
            return fail_errno("look into System V message queue %d", id);
        buffer_add(messages, &size, sizeof size);
        buffer_add(messages, &text, sizeof text.type + (size_t)size);
    }
    return 0;
}

int sysv_capture_queues(struct sysv *sysv)
{
    return each_queue(capture_queue, sysv);
}

static int remove_queue(struct sysv *sysv, int id, const struct msqid_ds *status)
{
    (void)sysv, (void)status;
    msgctl(id, IPC_RMID, NULL);
    return 0;
}

static int make_queue(const struct sysv_queue *queue)
{
    TRY(write_file(AT_FDCWD, "/proc/sys/kernel/msg_next_id", SHORT_TEXT("%d", queue->id)));
    if (msgget(queue->permissions.__key, IPC_CREAT | IPC_EXCL | 0600) != queue->id)
        return fail(-EBUSY, "cannot make System V message queue %d", queue->id);
    const buffer *messages = &queue->messages;
    for (size_t at = 0, size; at + sizeof size + sizeof(long) <= messages->count;) {
        memcpy(&size, messages->at + at, sizeof size);
        at += sizeof size + sizeof(long);
        if (size > messages->count - at ||
            msgsnd(queue->id, messages->at + at - sizeof(long), size, IPC_NOWAIT) < 0)
            return fail(-ENOBUFS, "cannot fill System V message queue %d", queue->id);
        at += size;
    }
    struct msqid_ds status;
    msgctl(queue->id, IPC_STAT, &status);
    status.msg_perm = queue->permissions;
    status.msg_qbytes = queue->room < status.msg_qbytes ? queue->room : status.msg_qbytes;
    msgctl(queue->id, IPC_SET, &status);
    return 0;
}

int sysv_restore_queues(const struct sysv *sysv)
{
    each_queue(remove_queue, NULL);
    vec_each(queue, &sysv->queues)
        TRY(make_queue(queue));
    return 0;
}
