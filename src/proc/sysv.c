#include "proc/sysv.h"

#include <sched.h>
#include <sys/mman.h>
#include <sys/msg.h>

#include "base/io.h"
#include "store/transfer.h"

void sysv_free(sysv_list *objects)
{
    vec_each(object, objects) {
        pages_drop(object->content);
        free(object->values);
    }
    vec_free(objects);
}

/* The keeper has no use for another IPC namespace, so it stays. */
static int list_objects(const struct jail *jail, sysv_list *objects)
{
    if (setns(jail->pidfd, CLONE_NEWIPC) < 0)
        return fail_errno("enter the sandbox's IPC namespace");
    struct shm_info memory = {0};
    struct seminfo semaphores = {0};
    int last = shmctl(0, SHM_INFO, (void *)&memory);
    for (int i = 0, id; memory.used_ids && i <= last; i++) {
        struct shmid_ds status;
        if ((id = shmctl(i, SHM_STAT, &status)) >= 0)
            vec_push(objects,
                     (struct sysv_object){id, true, status.shm_perm, .size = status.shm_segsz});
    }
    last = semctl(0, 0, SEM_INFO, &semaphores);
    for (int i = 0, id; semaphores.semusz && i <= last; i++) {
        struct semid_ds status;
        if ((id = semctl(i, 0, SEM_STAT, &status)) >= 0)
            vec_push(objects,
                     (struct sysv_object){id, false, status.sem_perm, .size = status.sem_nsems});
    }
    return 0;
}

static void detach(char **bytes)
{
    shmdt(*bytes);
}

static int capture_object(struct sysv_object *object)
{
    if (!object->is_memory) {
        object->values = allocate(object->size, sizeof *object->values);
        return semctl(object->id, 0, GETALL, object->values) < 0 ? fail_errno("read semaphores")
                                                                 : 0;
    }
    scoped(detach) char *bytes = shmat(object->id, NULL, SHM_RDONLY);
    if (bytes == MAP_FAILED)
        return fail_errno("read shared memory");
    for (size_t at = 0; at < object->size; at += PAGE_BYTES)
        if (!page_is_zero(bytes + at))
            TRY(pages_keep(&object->content, at, bytes + at));
    return 0;
}

static int each_queue(int (*visit)(int id))
{
    struct msginfo queues = {0};
    struct msqid_ds status;
    int last = msgctl(0, MSG_INFO, (void *)&queues);
    for (int i = 0, id; queues.msgpool && i <= last; i++)
        if ((id = msgctl(i, MSG_STAT, &status)) >= 0)
            TRY(visit(id));
    return 0;
}

static int refuse_queue(int id)
{
    return fail(-ENOTSUP, "System V message queue %d cannot be saved", id);
}

static int remove_queue(int id)
{
    msgctl(id, IPC_RMID, NULL);
    return 0;
}

int sysv_capture(const struct jail *jail, sysv_list *objects)
{
    TRY(list_objects(jail, objects));
    TRY(each_queue(refuse_queue));
    vec_each(object, objects)
        TRY(capture_object(object));
    return 0;
}

static int put_page(void *bytes, uint64_t offset, page_id id)
{
    memcpy((char *)bytes + offset, page_bytes(id), PAGE_BYTES);
    return 0;
}

static int make_object(const struct sysv_object *object)
{
    TRY(write_file(AT_FDCWD,
                   object->is_memory ? "/proc/sys/kernel/shm_next_id"
                                     : "/proc/sys/kernel/sem_next_id",
                   SHORT_TEXT("%d", object->id)));
    key_t key = object->permissions.__key;
    int flags = IPC_CREAT | IPC_EXCL | 0600;
    int id = object->is_memory ? shmget(key, object->size, flags)
                               : semget(key, (int)object->size, flags);
    if (id != object->id)
        return id < 0 ? fail_errno("make System V object %d", object->id)
                      : fail(-EBUSY, "System V id %d is taken", object->id);
    if (!object->is_memory)
        return semctl(id, 0, SETALL, object->values) < 0 ? fail_errno("set semaphores") : 0;
    scoped(detach) char *bytes = shmat(id, NULL, 0);
    if (bytes == MAP_FAILED)
        return fail_errno("write shared memory");
    return pages_diff(NULL, object->content, 0, object->size, put_page, bytes);
}

static void remove_object(const struct sysv_object *object)
{
    if (object->is_memory)
        shmctl(object->id, IPC_RMID, NULL);
    else
        semctl(object->id, 0, IPC_RMID);
}

int sysv_restore(const struct jail *jail, const sysv_list *objects)
{
    scoped(sysv_free) sysv_list live = {0};
    TRY(list_objects(jail, &live));
    each_queue(remove_queue);
    vec_each(object, &live)
        remove_object(object);
    vec_each(object, objects) {
        TRY(make_object(object));
        if (object->is_memory)
            shmctl(object->id, IPC_SET, &(struct shmid_ds){.shm_perm = object->permissions});
        else
            semctl(object->id, 0, IPC_SET, &(struct semid_ds){.sem_perm = object->permissions});
    }
    return 0;
}

int sysv_attach(struct process *process, const struct layout *layout)
{
    auto_plan struct plan plan = {0};
    vec_each(area, &layout->areas)
        if (area->kind == AREA_SYSV)
            plan_add(&plan, shmat, area->inode, area->start,
                     SHM_REMAP | (area->protection & PROT_WRITE ? 0 : SHM_RDONLY));
    return plan_run(&plan, process->tasks.at);
}

/* A segment that was marked for removal goes with its last attachment. */
void sysv_finish(const sysv_list *objects)
{
    vec_each(object, objects)
        if (object->is_memory && object->permissions.mode & SHM_DEST)
            remove_object(object);
}
