#include "proc/state/sysv.h"

#include <sched.h>
#include <sys/mman.h>

#include "base/io.h"
#include "proc/state/sysv_queue.h"
#include "proc/state/sysv_undo.h"
#include "store/page_io.h"

static void free_objects(sysv_list *objects)
{
    vec_each(object, objects) {
        pages_drop(object->content);
        free(object->values);
    }
    vec_free(objects);
}

void sysv_free(struct sysv *sysv)
{
    free_objects(&sysv->objects);
    vec_each(queue, &sysv->queues)
        vec_free(&queue->messages);
    vec_free(&sysv->queues);
    vec_free(&sysv->undos);
}

int ipc_enter(const struct jail *jail)
{
    if (setns(jail->pidfd, CLONE_NEWIPC) < 0)
        return fail_errno("enter the sandbox's IPC namespace");
    return 0;
}

static int list_objects(const struct jail *jail, sysv_list *objects)
{
    TRY(ipc_enter(jail));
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

static int capture_object(struct store *store, struct sysv_object *object)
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
            TRY(pages_keep(store, &object->content, at, bytes + at));
    return 0;
}

/* A segment is attached whole, so its areas must follow each other from its start to its end. */
static int check_attachments(const struct layout *layout, const sysv_list *objects)
{
    uint64_t done = 0, size = 0;
    for (size_t i = 0; layout->has_sysv && i < layout->areas.count; i++) {
        const struct area *area = &layout->areas.at[i];
        if (done >= size && area->kind != AREA_SYSV)
            continue;
        if (done >= size) {
            done = size = 0;
            vec_each(object, objects)
                size = object->is_memory && (ino_t)object->id == area->inode ? object->size : size;
        }
        if (!size || area->kind != AREA_SYSV || area->offset != done ||
            (done && (area[-1].end != area->start || area[-1].inode != area->inode)))
            return fail(-ENOTSUP, "it has unmapped a part of a System V segment");
        done += area->end - area->start;
    }
    return 0;
}

int sysv_capture(const struct processes *processes, struct sysv *sysv)
{
    TRY(list_objects(processes->jail, &sysv->objects));
    vec_each(process, &processes->all)
        if (!process_is_zombie(*process))
            TRY(fail_in_process(*process,
                                check_attachments((*process)->memory.layout, &sysv->objects)));
    TRY(sysv_capture_queues(sysv));
    vec_each(object, &sysv->objects)
        TRY(capture_object(processes->store, object));
    return sysv_capture_undo(processes, sysv);
}

struct segment {
    const struct pages *content;
    char *bytes;
};

static int put_page(void *context, uint64_t offset, page_id id)
{
    const struct segment *segment = context;
    memcpy(segment->bytes + offset, pages_bytes(segment->content, id), PAGE_BYTES);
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
    return pages_diff(NULL, object->content, 0, object->size, put_page,
                      &(struct segment){object->content, bytes});
}

static void remove_object(const struct sysv_object *object)
{
    if (object->is_memory)
        shmctl(object->id, IPC_RMID, NULL);
    else
        semctl(object->id, 0, IPC_RMID);
}

int sysv_restore(const struct jail *jail, const struct sysv *sysv)
{
    scoped(free_objects) sysv_list live = {0};
    TRY(list_objects(jail, &live));
    TRY(sysv_restore_queues(sysv));
    vec_each(object, &live)
        remove_object(object);
    vec_each(object, &sysv->objects) {
        TRY(make_object(object));
        if (object->is_memory)
            shmctl(object->id, IPC_SET, &(struct shmid_ds){.shm_perm = object->permissions});
        else
            semctl(object->id, 0, IPC_SET, &(struct semid_ds){.sem_perm = object->permissions});
    }
    return 0;
}

int sysv_attach(struct process *process, const struct layout *layout, const struct sysv *sysv)
{
    auto_plan struct plan plan = {0};
    vec_each(area, &layout->areas) {
        if (area->kind != AREA_SYSV)
            continue;
        if (!area->offset)
            plan_add(&plan, shmat, area->inode, area->start,
                     SHM_REMAP | (area->may_write ? 0 : SHM_RDONLY));
        plan_add(&plan, mprotect, area->start, area->end - area->start, area->protection);
    }
    TRY(plan_run(&plan, process->tasks.at));
    return sysv_restore_undo(process, sysv);
}

/* A segment that was marked for removal goes with its last attachment. */
void sysv_finish(const struct sysv *sysv)
{
    vec_each(object, &sysv->objects)
        if (object->is_memory && object->permissions.mode & SHM_DEST)
            remove_object(object);
}
