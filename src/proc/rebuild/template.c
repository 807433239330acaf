#include "proc/rebuild/template.h"

#include <poll.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/ptrace.h>
#include <sys/stat.h>
#include <sys/wait.h>

#include "base/host.h"
#include "base/io.h"
#include "proc/memory/advice.h"

/* A range that keeps its offset within this size moves by whole page tables. */
#define TABLE_SPAN ((uint64_t)2 << 20)
/* The kernel keeps this much free below a stack. */
#define STACK_GAP ((uint64_t)1 << 20)
#define KERNEL_AREAS_MAX TABLE_SPAN

enum { TURN_SECONDS = 30 };

/* Forks can share what a program has written to its data, if the template can map the very file. */
static bool is_hosts_data(const struct process_image *process, const struct area *area)
{
    enum { LEAST = 64 << 10 };
    if (area->kind != AREA_FILE || area->shared || !(area->protection & PROT_WRITE) ||
        area->end - area->start < LEAST || area == process->layout->areas.at ||
        !area_continues(area - 1, area) || area[-1].protection & PROT_WRITE)
        return false;
    struct stat status;
    struct file_stamp stamp = file_stamp_at(AT_FDCWD, area->path);
    return stat(area->path, &status) == 0 && status.st_ino == area->inode &&
           memcmp(&stamp, &area->stamp, sizeof stamp) == 0;
}

static bool is_held(const struct process_image *process, const struct area *area)
{
    return !(area->advice & ADVICE_GROWS_DOWN) &&
           pages_any(process->pages, area->start, area->end) &&
           (area_is_anonymous(area) || is_hosts_data(process, area));
}

/* Lays the areas out from `start`, with gaps so that they do not merge. */
static void stage(struct template *template, const struct image *image, remote_address start)
{
    template->vdso = template->start = start;
    template->staged.count = 0;
    remote_address at = start + KERNEL_AREAS_MAX;
    vec_each(process, &image->processes) {
        for (size_t i = 0; process->layout && i < process->layout->areas.count; i++) {
            const struct area *area = &process->layout->areas.at[i];
            if (!is_held(process, area))
                continue;
            if (area->kind == AREA_STACK)
                at += STACK_GAP;
            if (area->end - area->start >= TABLE_SPAN)
                at += (area->start - at) & (TABLE_SPAN - 1);
            vec_push(&template->staged, (struct staged_area){process, area, at});
            at += area->end - area->start + PAGE_BYTES;
        }
    }
    template->end = at;
}

/* The end of an area in the staging range, or 0. */
static remote_address obstacle(const struct template *template, const struct layout *layout)
{
    for (size_t i = 0; layout && i < layout->areas.count; i++)
        if (layout->areas.at[i].start < template->end && layout->areas.at[i].end > template->start)
            return layout->areas.at[i].end;
    return 0;
}

static int choose_range(struct template *template, const struct image *image,
                        const struct layout *own)
{
    for (remote_address start = (remote_address)1 << 44;;) {
        stage(template, image, start);
        if (template->end > USER_SPACE_END)
            return fail(-ENOMEM, "the processes leave no address range free for their template");
        remote_address next = obstacle(template, own);
        for (size_t i = 0; !next && i < image->processes.count; i++)
            next = obstacle(template, image->processes.at[i].layout);
        if (!next)
            return 0;
        start = (next + TABLE_SPAN) & ~(TABLE_SPAN - 1);
    }
}

/* The child executes our own program for a fresh address space, and never runs any of it. */
static _Noreturn void become_template(int lifeline)
{
    char go;
    dup2(lifeline, 0);
    close_range(1, UINT_MAX, 0);
    signal(SIGCHLD, SIG_IGN); /* helpers are reaped as they end */
    if (read(0, &go, 1) == 1)
        execve("/proc/self/exe", (char *[]){"deltabox-template", NULL}, (char *[]){NULL});
    _exit(1);
}

static int start_blank(struct template *template, struct task *task)
{
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) < 0)
        return fail_errno("make a pipe");
    auto_fd int theirs = ends[0];
    template->lifeline = ends[1];
    pages_inherit(template->store, false);
    pid_t pid = fork();
    if (pid == 0)
        become_template(theirs);
    pages_inherit(template->store, true);
    if (pid < 0)
        return close_fd(&template->lifeline), fail_errno("fork");
    task->host = template->pid = pid;
    TRY(task_seize(task, true));
    TRY(task_await(task));
    ptrace(PTRACE_CONT, pid, 0, 0);
    TRY(write_all(template->lifeline, "", 1));
    int status = task_wait(task);
    TRY(status);
    if (status >> 16 != PTRACE_EVENT_EXEC)
        return fail(-ENOEXEC, "it did not start");
    task->state = TASK_STOPPING;
    TRY(task_note(task, status));
    return task_await(task);
}

/* Moves the kernel's mappings, which keep their distances, between their places and staging. */
static void plan_move_vdso(struct plan *plan, const struct layout *layout, remote_address staging,
                           bool into_place)
{
    remote_address first = 0;
    vec_each(area, &layout->areas) {
        if (area->kind != AREA_KERNEL)
            continue;
        first = first ? first : area->start;
        remote_address staged = staging + (area->start - first);
        uint64_t size = area->end - area->start;
        plan_add(plan, mremap, into_place ? staged : area->start, size, size,
                 MREMAP_MAYMOVE | MREMAP_FIXED, into_place ? area->start : staged);
    }
}

static int map_staging(const struct template *template, const struct layout *own, struct task *task)
{
    auto_plan struct plan plan = {0};
    plan_move_vdso(&plan, own, template->vdso, false);
    plan_add(&plan, munmap, STUB_END, template->start - STUB_END);
    plan_add(&plan, munmap, template->end, USER_SPACE_END - template->end);
    remote_address name = plan_string(&plan, "deltabox-tmpl");
    plan_add(&plan, prctl, PR_SET_NAME, name);
    vec_each(staged, &template->staged)
        area_plan_map(&plan, staged->area, staged->at, PROT_READ | PROT_WRITE);
    return plan_run(&plan, task);
}

/* A huge page is forked and write-protected as one entry, and is split when a fork writes to it.
 * Collapsing a range that has just its first page leaves no advice on the mapping. */
static int make_huge(const struct template *template, struct task *task, const page_list *pages)
{
    enum { COLLAPSE = 25, PAGES = TABLE_SPAN / PAGE_BYTES };
    auto_plan struct plan plan = {0};
    auto_vec page_list firsts = {0};
    for (size_t i = 0; i + PAGES <= pages->count; i++) {
        remote_address start = pages->at[i].address;
        if (start % TABLE_SPAN ||
            pages->at[i + PAGES - 1].address != start + TABLE_SPAN - PAGE_BYTES)
            continue;
        vec_push(&firsts, pages->at[i]);
        plan_add_with(&plan, CALL_MAY_FAIL, madvise, start, TABLE_SPAN, COLLAPSE);
    }
    TRY(pages_write(template->store, template->pid, -1, &firsts));
    return plan_run(&plan, task);
}

static int fill_staging(const struct template *template, struct task *task)
{
    auto_vec page_list pages = {0};
    vec_each(staged, &template->staged) {
        const struct area *area = staged->area;
        size_t first = pages.count;
        pages_diff(NULL, staged->process->pages, area->start, area->end, page_list_add, &pages);
        for (size_t i = first; i < pages.count; i++)
            pages.at[i].address += staged->at - area->start;
    }
    TRY(make_huge(template, task, &pages));
    return pages_write(template->store, template->pid, -1, &pages);
}

static int build(struct template *template, const struct image *image, struct task *task,
                 struct layout **own)
{
    TRY(host_check_room(image_bytes(image)));
    TRY(start_blank(template, task));
    auto_fd int maps = open_at(AT_FDCWD, SHORT_TEXT("/proc/%d/maps", task->host), O_RDONLY);
    TRY(maps);
    TRY(layout_read(-1, maps, false, own));
    TRY(stub_install(task, (*own)->vdso, false));
    TRY(choose_range(template, image, *own));
    TRY(map_staging(template, *own, task));
    return fill_staging(template, task);
}

static bool template_is_alive(const struct template *template)
{
    /* While the lifeline has a reader, the pid is the template's. */
    return template->pid && poll(&(struct pollfd){.fd = template->lifeline}, 1, 0) == 0;
}

int template_ensure(struct store *store, struct template *template, const struct image *image)
{
    if (template_is_alive(template))
        return 0;
    template_release(template);
    template->store = store;
    struct task task = {0};
    struct layout *own = NULL;
    int result = build(template, image, &task, &own);
    layout_drop(own);
    if (result < 0) {
        task_kill(&task);
        template_release(template);
        return fail_context(result, "build a template");
    }
    template_let_go(&task);
    return 0;
}

void template_release(struct template *template)
{
    if (template->pid)
        close_fd(&template->lifeline);
    vec_free(&template->staged);
    template->pid = 0;
}

int template_await_turn(const struct template *template)
{
    /* A lock belongs to a description, and the keepers share the lifeline's. */
    int turn = reopen(template->lifeline, O_WRONLY | O_NONBLOCK);
    tasks_deadline(TURN_SECONDS);
    flock(turn, LOCK_EX);
    tasks_deadline(0);
    return turn;
}

int template_hold(const struct template *template, struct task *task)
{
    *task = (struct task){.host = template->pid};
    int result;
    for (int64_t end = monotonic_ns() + TURN_SECONDS * 1000000000LL;;) {
        if (!template_is_alive(template))
            return fail(-ESRCH, "the template was killed");
        result = task_seize(task, true);
        if (result != -EPERM || monotonic_ns() > end)
            break;
        usleep(100);
    }
    return result < 0 ? result : task_await(task);
}

void template_let_go(struct task *task)
{
    auto_plan struct plan plan = {0};
    remote_address byte = plan_data(&plan, NULL, 1);
    plan_add(&plan, read, 0, byte, 1);
    plan_add(&plan, exit_group, 0);
    if (task->state == TASK_HELD && plan_leave(&plan, task) < 0)
        task_kill(task);
}

static void plan_advice(const struct template *template, struct plan *plan, int advice)
{
    remote_address first = template->start + KERNEL_AREAS_MAX;
    plan_add_with(plan, CALL_MAY_FAIL, madvise, first, template->end - first, advice);
}

void template_plan_passing_on(const struct template *template, const struct image *image,
                              const bool *wanted, struct plan *plan)
{
    plan_advice(template, plan, MADV_DONTFORK);
    const struct staged_area *all = template->staged.at;
    for (size_t first = 0, last = 0; first < template->staged.count; first = ++last) {
        while (last + 1 < template->staged.count && all[last + 1].process == all[first].process)
            last++;
        remote_address end = all[last].at + all[last].area->end - all[last].area->start;
        if (wanted[all[first].process - image->processes.at])
            plan_add_with(plan, CALL_MAY_FAIL, madvise, all[first].at, end - all[first].at,
                          MADV_DOFORK);
    }
}

void template_plan_unpack(const struct template *template, const struct process_image *process,
                          struct plan *plan, struct pages **pages)
{
    *pages = pages_hold(process->pages);
    plan_advice(template, plan, MADV_DOFORK);
    remote_address done = 0;
    vec_each(staged, &template->staged) {
        uint64_t size = staged->area->end - staged->area->start;
        if (staged->process != process)
            continue;
        plan_add(plan, mremap, staged->at, size, size, MREMAP_MAYMOVE | MREMAP_FIXED,
                 staged->area->start);
        pages_clear(pages, done, staged->area->start);
        done = staged->area->end;
    }
    pages_clear(pages, done, PAGES_END);
    plan_move_vdso(plan, process->layout, template->vdso, true);
    plan_add(plan, munmap, template->start, template->end - template->start);
}
