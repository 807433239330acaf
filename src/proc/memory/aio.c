#include "proc/memory/aio.h"

#include <linux/aio_abi.h>
#include <sys/mman.h>

#include "base/io.h"
#include "proc/process.h"

/* The start of a ring, which libaio reads too. The events follow it. */
struct header {
    uint32_t id, size, head, tail, magic, features[2], length;
};

static bool read_header(const struct task *task, remote_address ring, struct header *header)
{
    return task_read(task, ring, header, sizeof *header) && header->size &&
           header->head < header->size && header->tail < header->size;
}

static struct aio_count *find_count(aio_counts *counts, pid_t task, remote_address ring)
{
    vec_each(count, counts)
        if (count->ring == ring && syscall(SYS_tgkill, count->host, task, 0) == 0)
            return count;
    return NULL;
}

static struct aio_count *start_count(aio_counts *counts, const struct task *task,
                                     remote_address ring)
{
    for (size_t i = counts->count; i-- > 0;)
        if (kill(counts->at[i].host, 0) < 0)
            vec_remove(counts, i);
    struct header header;
    auto_vec buffer status = {0};
    if (!read_header(task, ring, &header) ||
        read_file(AT_FDCWD, SHORT_TEXT("/proc/%d/status", task->host), &status) < 0)
        return NULL;
    const char *leader = strstr(status.at, "\nTgid:") + strlen("\nTgid:");
    vec_push(counts, (struct aio_count){(pid_t)strtol(leader, NULL, 10), ring, header.tail, false});
    return vec_last(counts);
}

static bool submits_poll(const struct task *task, remote_address list, uint64_t count)
{
    remote_address request;
    uint16_t operation;
    for (uint64_t i = 0; i < count && i < UINT16_MAX; i++) {
        if (!task_read(task, list + i * sizeof request, &request, sizeof request) ||
            !task_read(task, request + offsetof(struct iocb, aio_lio_opcode), &operation,
                       sizeof operation))
            return false;
        if (operation == IOCB_CMD_POLL)
            return true;
    }
    return false;
}

void aio_serve_report(aio_counts *counts, struct reported_call *call)
{
    const __u64 *arguments = call->data.args;
    struct task task = {.host = call->task};
    struct aio_count *count = find_count(counts, call->task, arguments[0]);
    bool submits = call->data.nr == SYS_io_submit;
    if (submits && !count)
        count = start_count(counts, &task, arguments[0]);
    if (submits && count)
        count->polls |= submits_poll(&task, arguments[2], arguments[1]);
    if (!call_allow(call) || !count)
        return;
    if (submits)
        count->submitted += (uint32_t)arguments[1];
    else
        vec_remove(counts, (size_t)(count - counts->at));
}

/* A submission that failed is counted too, so a ring that stands still for long is taken as done.
 */
static int await_requests(struct aio_count *count, const struct task *task, struct header *header)
{
    enum { PATIENCE_NS = 1000000000 };
    uint32_t tail = header->tail;
    for (int64_t end = monotonic_ns() + PATIENCE_NS;
         header->tail != count->submitted % header->size && monotonic_ns() < end;) {
        usleep(50);
        if (!read_header(task, count->ring, header))
            return fail(-ENOTSUP, "it has damaged its AIO ring");
        end = header->tail == tail ? end : monotonic_ns() + PATIENCE_NS;
        tail = header->tail;
    }
    if (count->polls && header->tail != count->submitted % header->size)
        return fail(-ENOTSUP, "it waits for a descriptor by Linux AIO");
    count->submitted = header->tail;
    count->polls = false;
    return 0;
}

static remote_address event_at(remote_address ring, uint32_t index)
{
    return ring + sizeof(struct header) + index * sizeof(struct io_event);
}

static int capture_ring(aio_counts *counts, const struct task *task, struct aio_ring *ring)
{
    struct header header;
    struct io_event event;
    if (!read_header(task, ring->address, &header) ||
        event_at(0, header.size) + sizeof event <= ring->size ||
        event_at(0, header.size) > ring->size)
        return fail(-ENOTSUP, "it has damaged its AIO ring");
    struct aio_count *count = find_count(counts, task->host, ring->address);
    if (count)
        TRY(await_requests(count, task, &header));
    ring->head = header.head;
    for (uint32_t i = header.head; i != header.tail; i = (i + 1) % header.size)
        if (task_read(task, event_at(ring->address, i), &event, sizeof event))
            buffer_add(&ring->events, &event, sizeof event);
    return 0;
}

int aio_capture(aio_counts *counts, const struct process *process, aio_rings *rings)
{
    const struct layout *layout = process->memory.layout;
    for (size_t i = 0; layout->has_aio && i < layout->areas.count; i++) {
        const struct area *area = &layout->areas.at[i];
        if (area->kind != AREA_AIO)
            continue;
        vec_push(rings, (struct aio_ring){area->start, area->end - area->start, 0, {0}});
        TRY(capture_ring(counts, process->tasks.at, vec_last(rings)));
    }
    return 0;
}

/* The kernel keeps a tail of its own, which only requests move. These read nothing. */
static void plan_requests(struct plan *plan, const struct aio_ring *ring)
{
    remote_address null = plan_string(plan, "/dev/null");
    remote_address request = plan_data(plan, &(struct iocb){0}, sizeof(struct iocb));
    remote_address list = plan_data(plan, &request, sizeof request);
    remote_address event = plan_data(plan, NULL, sizeof(struct io_event));
    /* The process has no descriptor yet, so this is number 0. */
    plan_add(plan, openat, AT_FDCWD, null, O_RDONLY);
    for (size_t i = 0; i < ring->head + ring->events.count / sizeof(struct io_event); i++) {
        plan_add(plan, io_submit, ring->address, 1, list);
        if (i < ring->head)
            plan_add(plan, io_getevents, ring->address, 1, 1, event, 0);
    }
    plan_add(plan, close, 0);
}

/* The kernel makes a ring for twice the requests that it is asked for, and two more. */
static int restore_ring(struct task *task, const struct aio_ring *ring)
{
    uint64_t slots = (ring->size - sizeof(struct header)) / sizeof(struct io_event);
    auto_plan struct plan make = {0};
    auto_plan struct plan place = {0};
    remote_address made = plan_data(&make, NULL, sizeof(remote_address));
    plan_add(&make, io_setup, (slots - 2) / 2, made);
    int result = plan_run(&make, task);
    if (result < 0)
        return fail_context(result, "make an AIO context (see the sysctl fs.aio-max-nr)");
    plan_add(&place, mremap, *(remote_address *)plan_local(&make, made), ring->size, ring->size,
             MREMAP_MAYMOVE | MREMAP_FIXED, ring->address);
    plan_requests(&place, ring);
    TRY(plan_run(&place, task));
    for (size_t i = 0; i < ring->events.count / sizeof(struct io_event); i++)
        if (!task_write(task, event_at(ring->address, (uint32_t)((ring->head + i) % slots)),
                        ring->events.at + i * sizeof(struct io_event), sizeof(struct io_event)))
            return fail(-EFAULT, "cannot write its AIO ring");
    return 0;
}

int aio_restore(struct process *process, const aio_rings *rings)
{
    vec_each(ring, rings)
        TRY(restore_ring(process->tasks.at, ring));
    return 0;
}

void aio_rings_free(aio_rings *rings)
{
    vec_each(ring, rings)
        vec_free(&ring->events);
    vec_free(rings);
}
