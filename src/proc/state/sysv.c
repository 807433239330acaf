#include "proc/state/sysv.h"

#include <sched.h>
#include <sys/mman.h>

#include "base/io.h"
#include "proc/memory/advice.h"
#include "proc/memory/shared.h"
#include "proc/state/sysv_queue.h"
#include "proc/state/sysv_undo.h"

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

static const struct sysv_object *find_segment(const sysv_list *objects, ino_t id)
{
    vec_each(object, objects)
        if (object->is_memory && (ino_t)object->id == id)
            return object;
    return NULL;
}

static int capture_object(struct store *store, const struct sysv *earlier,
                          struct sysv_object *object)
{
    if (!object->is_memory) {
        object->values = allocate(object->size, sizeof *object->values);
        return semctl(object->id, 0, GETALL, object->values) < 0 ? fail_errno("read semaphores")
                                                                 : 0;
    }
    scoped(detach) char *bytes = shmat(object->id, NULL, SHM_RDONLY);
    if (bytes == MAP_FAILED)
        return fail_errno("read shared memory");
    const struct sysv_object *before = earlier ? find_segment(&earlier->objects, object->id) : NULL;
    if (before && before->size == object->size)
        object->content = pages_hold(before->content);
    return shared_save(&(struct shared_range){store, NULL, (uintptr_t)bytes, object->size, 0},
                       &object->content);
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
            const struct sysv_object *segment = find_segment(objects, area->inode);
            done = 0;
            size = segment ? segment->size : 0;
        }
        if (!size || area->kind != AREA_SYSV || area->offset != done ||
            (done && (area[-1].end != area->start || area[-1].inode != area->inode)))
            return fail(-ENOTSUP, "it has unmapped a part of a System V segment");
        done += area->end - area->start;
    }
    return 0;
}

int sysv_capture(const struct processes *processes, const struct sysv *earlier, struct sysv *sysv)
{
    TRY(list_objects(processes->jail, &sysv->objects));
    vec_each(process, &processes->all)
        if (!process_is_zombie(*process))
            TRY(fail_in_process(*process,
                                check_attachments((*process)->memory.layout, &sysv->objects)));
    TRY(sysv_capture_queues(sysv));
    vec_each(object, &sysv->objects)
        TRY(capture_object(processes->store, earlier, object));
    return sysv_capture_undo(processes, sysv);
}

/* One that is locked, or marked for removal, has that in its mode. */
static bool can_stay(const struct sysv_object *live, const struct sysv *sysv)
{
    const struct sysv_object *saved =
        live && live->is_memory ? find_segment(&sysv->objects, live->id) : NULL;
    return saved && saved->size == live->size &&
           saved->permissions.__key == live->permissions.__key &&
           saved->permissions.cuid == live->permissions.cuid &&
           saved->permissions.cgid == live->permissions.cgid &&
           !((saved->permissions.mode | live->permissions.mode) & (SHM_DEST | SHM_LOCKED));
}

bool sysv_can_rewind(const struct jail *jail, const struct layout *layout, const struct sysv *sysv)
{
    scoped(free_objects) sysv_list live = {0};
    if (!layout->has_sysv)
        return true;
    if (list_objects(jail, &live) < 0)
        return false;
    vec_each(area, &layout->areas)
        if (area->kind == AREA_SYSV && !can_stay(find_segment(&live, area->inode), sysv))
            return false;
    return true;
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
    return 0;
}

static int fill_object(struct store *store, const struct sysv_object *object)
{
    if (!object->is_memory)
        return semctl(object->id, 0, SETALL, object->values) < 0 ? fail_errno("set semaphores") : 0;
    scoped(detach) char *bytes = shmat(object->id, NULL, 0);
    if (bytes == MAP_FAILED)
        return fail_errno("write shared memory");
    return shared_rewind(&(struct shared_range){store, NULL, (uintptr_t)bytes, object->size, 0},
                         object->content);
}

static void remove_object(const struct sysv_object *object)
{
    if (object->is_memory)
        shmctl(object->id, IPC_RMID, NULL);
    else
        semctl(object->id, 0, IPC_RMID);
}

int sysv_restore(const struct processes *processes, const struct sysv *sysv)
{
    scoped(free_objects) sysv_list live = {0};
    TRY(list_objects(processes->jail, &live));
    TRY(sysv_restore_queues(sysv));
    vec_each(object, &live)
        if (!can_stay(object, sysv))
            remove_object(object);
    vec_each(object, &sysv->objects) {
        if (!object->is_memory || !can_stay(find_segment(&live, object->id), sysv))
            TRY(make_object(object));
        TRY(fill_object(processes->store, object));
        if (object->is_memory)
            shmctl(object->id, IPC_SET, &(struct shmid_ds){.shm_perm = object->permissions});
        else
            semctl(object->id, 0, IPC_SET, &(struct semid_ds){.sem_perm = object->permissions});
    }
    return 0;
}

static bool has_attached(const struct layout *live, const struct layout *saved)
{
    vec_each(was, &saved->areas) {
        if (was->kind != AREA_SYSV)
            continue;
        const struct area *now = layout_find(live, was->start);
        if (!now || now->kind != AREA_SYSV || now->inode != was->inode || now->end != was->end ||
            now->offset != was->offset || now->protection != was->protection ||
            now->may_write != was->may_write || !advice_can_become(now, was))
            return false;
    }
    return live->advice != ADVICE_STALE;
}

/* One that keeps its segments may no longer have the right to attach them. */
int sysv_attach(struct process *process, const struct layout *layout, const struct sysv *sysv)
{
    auto_plan struct plan plan = {0};
    bool keeps = has_attached(process->memory.layout, layout);
    vec_each(area, &layout->areas) {
        if (area->kind != AREA_SYSV || keeps)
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
