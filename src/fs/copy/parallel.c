#include "fs/copy/parallel.h"

#include "base/io.h"

#include <sched.h>
#include <signal.h>
#include <stdatomic.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>

enum { WORTH_WORKERS = 500 };

int workers_wanted(void)
{
    cpu_set_t cpus;
    int count = sched_getaffinity(0, sizeof cpus, &cpus) < 0 ? 1 : CPU_COUNT(&cpus);
    return count < WORKERS_MAX ? count : WORKERS_MAX;
}

static void work(struct copy *copy, const struct node *to)
{
    int result = copy_into_empty(copy, to), none = 0;
    if (result < 0 && atomic_compare_exchange_strong(&copy->workers->result, &none, result))
        format_into(copy->workers->error, ERROR_MAX, "%s", error_text());
    copy->workers->linked |= copy->linked;
}

static _Noreturn void help(struct copy *copy, const struct node *to)
{
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    copy->is_helper = true;
    copy->progress = NULL;
    work(copy, to);
    _exit(0);
}

static void call_witness(const struct copy *copy)
{
    if (copy->witness)
        copy->witness->meanwhile(copy->witness);
}

static int run(struct copy *copy, const struct node *to)
{
    int workers = workers_wanted();
    pid_t helpers[WORKERS_MAX];
    int started = 0, status = 0;
    while (started + 1 < workers && (helpers[started] = fork()) >= 0)
        if (helpers[started++] == 0)
            help(copy, to);
    call_witness(copy);
    work(copy, to);
    bool all_ended = true;
    while (started--)
        all_ended &= TEMP_FAILURE_RETRY(waitpid(helpers[started], &status, 0)) > 0 && status == 0;
    copy->linked = copy->workers->linked;
    if (copy->workers->result < 0)
        return fail(copy->workers->result, "%s", copy->workers->error);
    return all_ended ? 0 : fail(-EIO, "a process that copied was killed");
}

int parallel_copy(struct copy *copy, const struct node *to, int scratch)
{
    uint64_t cost = to ? change_cost(NULL, NULL, to, WORTH_WORKERS)
                       : dir_cost(copy->walk.base->dir, progress_hook ? 1 << 24 : WORTH_WORKERS);
    if (copy->progress)
        copy->progress->total = cost;
    if (cost <= WORTH_WORKERS)
        return call_witness(copy), copy_into_empty(copy, to);
    auto_blob_dir struct blob_dir *groups = NULL;
    TRY(blob_dir_create_scratch(scratch, &groups));
    copy->groups = groups->dir;
    copy->workers = allocate_shared(sizeof *copy->workers);
    int result = run(copy, to);
    munmap(copy->workers, sizeof *copy->workers);
    copy->workers = NULL;
    return result < 0 ? result : remove_tree(scratch, groups->name);
}
