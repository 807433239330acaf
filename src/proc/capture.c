#include "proc/capture.h"

#include <linux/kcmp.h>

#include "base/error.h"
#include "base/host.h"
#include "proc/memory/advice.h"
#include "proc/rebuild/ancestry.h"
#include "proc/state/state.h"

enum { SMALL_KILOBYTES = 128 << 10 };

static int check_against_parent(const struct process *process, const struct process *parent)
{
    if (process_is_zombie(process))
        return 0;
    static const int shareable[] = {KCMP_VM, KCMP_FILES, KCMP_FS};
    for (size_t i = 0; i < COUNT(shareable); i++)
        if (syscall(SYS_kcmp, process->host, parent->host, shareable[i], 0, 0) == 0)
            return fail(-ENOTSUP, "it shares memory or descriptors with its parent by clone");
    return 0;
}

static int prepare(const struct processes *processes, struct process *process)
{
    const struct process *parent = processes_find(processes, process->parent);
    if (parent)
        TRY(check_against_parent(process, parent));
    if (process_is_zombie(process))
        return 0;
    TRY(process_check_callable(processes, process));
    TRY(layout_check_savable(process->memory.layout));
    return process_attach(process);
}

/* A subreaper would hear of the holder. */
static bool wants_holder(const struct image *image, int written)
{
    enum { MANY_PAGES = 8192 };
    vec_each(each, &image->processes)
        if (each->answers.subreaper)
            return false;
    return written >= MANY_PAGES;
}

static int capture_memory(struct process *process, struct process_image *own,
                          const struct image *image, holder_list *holders)
{
    struct memory *memory = &process->memory;
    int written = memory_scan(memory);
    TRY(written);
    if (host_check_room((uint64_t)written * PAGE_BYTES) < 0)
        return fail_context(-ENOTSUP, "a copy of its memory");
    own->layout = layout_hold(memory->layout);
    int held = holders && wants_holder(image, written)
                   ? holder_start(process, own, (uint64_t)written, holders)
                   : 0;
    if (held)
        return held;
    /* At first, much of its memory may still be its parent's or a child's too. */
    bool may_share = !memory->known && image->processes.count > 1;
    TRY(memory_save(memory, memory->bytes, may_share, &(remote_address){0}, PAGES_END, SIZE_MAX));
    own->pages = memory_finish_save(memory);
    memory->is_current = true;
    return 0;
}

static int start_capture(struct processes *processes, struct process *process,
                         struct process_image *image, struct questions *questions)
{
    image->status = process->status;
    image->parent = process->parent;
    image->is_zombie = process_is_zombie(process);
    image->exit_signal = SIGCHLD;
    if (image->is_zombie)
        return 0;
    image->generation = process->generation;
    TRY(aio_capture(&processes->aio, process, &image->rings));
    TRY(advice_read(process->dir, process->status.resident_kilobytes <= SMALL_KILOBYTES,
                    process->memory.layout));
    return state_start_capture(process, image, questions);
}

/* Parents come first, so a zombie's has answered by its turn. */
static int finish_capture(const struct processes *processes, size_t index, struct image *image,
                          struct questions *questions, holder_list *holders)
{
    struct process *process = processes->all.at[index];
    struct process_image *own = &image->processes.at[index];
    if (own->is_zombie)
        return process_wait_status(processes, process, &own->wait_status);
    TRY(state_finish_capture(process, own, questions));
    if (own->stop_signal)
        TRY(process_wait_status(processes, process, &own->wait_status));
    return capture_memory(process, own, image, holders);
}

static int capture_all(struct processes *processes, struct image *image, holder_list *holders)
{
    const process_list *all = &processes->all;
    auto_free struct questions *questions = allocate(all->count, sizeof *questions);
    image->processes.at = allocate(all->count, sizeof(struct process_image));
    image->processes.count = image->processes.capacity = all->count;
    int result = 0;
    for (size_t i = 0; i < all->count && result >= 0; i++)
        result = fail_in_process(all->at[i], start_capture(processes, all->at[i],
                                                           &image->processes.at[i], &questions[i]));
    for (size_t i = 0; i < all->count && result >= 0; i++)
        result = fail_in_process(all->at[i],
                                 finish_capture(processes, i, image, &questions[i], holders));
    for (size_t i = 0; i < all->count; i++)
        questions_free(&questions[i]);
    return result;
}

static int check_ancestry(const struct image *image)
{
    auto_free struct descent *descents = allocate(image->processes.count, sizeof *descents);
    return ancestry_plan(image, descents);
}

int processes_capture(struct processes *processes, const stream_list *streams,
                      const struct image *earlier, struct image *image, holder_list *holders)
{
    vec_each(process, &processes->all)
        TRY(fail_in_process(*process, prepare(processes, *process)));
    struct fd_context context = {.jail = processes->jail,
                                 .processes = processes,
                                 .earlier = earlier ? &earlier->fds : NULL,
                                 .streams = streams};
    TRY(fd_table_capture(&context, &image->fds));
    TRY(sysv_capture(processes, earlier ? &earlier->sysv : NULL, &image->sysv));
    TRY(capture_all(processes, image, holders));
    vec_each(mapping, &image->fds.mappings)
        TRY(fail_in_process(mapping->holder, mapping_capture(&context, &image->fds, mapping)));
    TRY(check_ancestry(image));
    image_find_groups(image);
    image->usage = processes->usage;
    image->machine = *arch_machine();
    return 0;
}
