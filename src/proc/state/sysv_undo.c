/* The kernel shows an adjustment to nobody, but refuses an operation that would take it out of
 * range. So the process is asked to try operations that end in a failure and change nothing. */
#include "proc/state/sysv_undo.h"

#include "base/error.h"

enum { MOST = 32767 }; /* of a value, and of an adjustment */

typedef VEC(struct sembuf) operation_list;

static void add(operation_list *list, unsigned number, int amount, int flags)
{
    if (amount)
        vec_push(list, (struct sembuf){(unsigned short)number, (short)amount,
                                       (short)(flags | IPC_NOWAIT)});
}

/* Adds `amount` to an adjustment. The value is 0 before and after. */
static void add_adjusting(operation_list *list, unsigned number, int amount)
{
    for (int left = abs(amount), part; left; left -= part) {
        part = left < MOST ? left : MOST;
        add(list, number, part, amount < 0 ? SEM_UNDO : 0);
        add(list, number, -part, amount < 0 ? 0 : SEM_UNDO);
    }
}

static size_t plan_operations(struct plan *plan, unsigned how, int set, const operation_list *list)
{
    remote_address at = plan_data(plan, list->at, list->count * sizeof *list->at);
    return plan_add_with(plan, how, semop, set, at, list->count);
}

/* Gives ERANGE if the adjustment is less than `bound`. */
static size_t plan_comparison(struct plan *plan, const struct sysv_object *set, unsigned number,
                              int bound)
{
    auto_vec operation_list list = {0};
    add(&list, number, -set->values[number], 0);
    add_adjusting(&list, number, -MOST - 1 - bound);
    add(&list, number, -1, 0);
    return plan_operations(plan, CALL_MAY_FAIL, set->id, &list);
}

static int search(struct task *task, const struct sysv_object *set, struct sysv_undo *undo)
{
    int low = -MOST - 1, high = MOST;
    while (low < high) {
        auto_plan struct plan plan = {0};
        int middle = low + (high - low + 1) / 2;
        plan_comparison(&plan, set, undo->number, middle);
        TRY(plan_run(&plan, task));
        if (plan_result(&plan, 0) == -ERANGE)
            high = middle - 1;
        else
            low = middle;
    }
    undo->amount = low;
    return 0;
}

static int capture_set(struct process *process, const struct sysv_object *set, struct sysv *sysv)
{
    enum { AT_ONCE = 1024 };
    for (unsigned first = 0; first < set->size; first += AT_ONCE) {
        auto_plan struct plan plan = {0};
        for (unsigned i = first; i < set->size && i < first + AT_ONCE; i++) {
            plan_comparison(&plan, set, i, 0);
            plan_comparison(&plan, set, i, 1);
        }
        TRY(plan_run(&plan, process->tasks.at));
        for (unsigned i = 0; i < plan.calls.count / 2; i++) {
            struct sysv_undo undo = {process->status.pid, set->id, first + i, 0};
            /* Who may not change the set has nothing to undo in it. */
            if (plan_result(&plan, 2 * i) != -ERANGE && plan_result(&plan, 2 * i + 1) != -EAGAIN)
                continue;
            TRY(search(process->tasks.at, set, &undo));
            vec_push(&sysv->undos, undo);
        }
    }
    return 0;
}

int sysv_capture_undo(const struct processes *processes, struct sysv *sysv)
{
    vec_each(set, &sysv->objects) {
        struct semid_ds status;
        if (set->is_memory || (semctl(set->id, 0, IPC_STAT, &status) == 0 && !status.sem_otime))
            continue;
        vec_each(process, &processes->all)
            if (!process_is_zombie(*process))
                TRY(fail_in_process(*process, capture_set(*process, set, sysv)));
    }
    return 0;
}

int sysv_restore_undo(struct process *process, const struct sysv *sysv)
{
    auto_plan struct plan plan = {0};
    vec_each(undo, &sysv->undos) {
        if (undo->pid != process->status.pid)
            continue;
        auto_vec operation_list list = {0};
        int value = semctl(undo->set, (int)undo->number, GETVAL);
        add(&list, undo->number, -value, 0);
        add_adjusting(&list, undo->number, undo->amount);
        add(&list, undo->number, value, 0);
        plan_operations(&plan, 0, undo->set, &list);
    }
    return plan_run(&plan, process->tasks.at);
}
