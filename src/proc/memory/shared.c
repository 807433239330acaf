#include "proc/memory/shared.h"

#include <sys/mman.h>
#include <sys/sysinfo.h>

#include "base/io.h"
#include "proc/memory/transfer.h"
#include "store/page_io.h"

enum { ASKED_AT_ONCE = 65536, READ_AT_ONCE = 64 };

/* All of those lie in one mount of the kernel's own. */
bool area_is_shared_memory(const struct area *area)
{
    static struct stat sample;
    if (!sample.st_dev) {
        auto_fd int fd = memfd_create("sample", MFD_CLOEXEC);
        fstat(fd, &sample);
    }
    return area->shared && area->protection & PROT_READ && sample.st_dev &&
           area->device == sample.st_dev;
}

static pid_t pid_of(const struct shared_range *range)
{
    return range->task ? range->task->host : getpid();
}

static int ask_resident(struct task *task, remote_address start, size_t count, uint8_t *resident)
{
    if (!task)
        return mincore((void *)start, count * PAGE_BYTES, resident) < 0 ? fail_errno("mincore") : 0;
    auto_plan struct plan plan = {0};
    remote_address answer = plan_data(&plan, NULL, count);
    plan_add(&plan, mincore, start, count * PAGE_BYTES, answer);
    TRY(plan_run(&plan, task));
    memcpy(resident, plan_local(&plan, answer), count);
    return 0;
}

static bool is_anything_swapped(void)
{
    struct sysinfo machine;
    return sysinfo(&machine) < 0 || machine.freeswap != machine.totalswap;
}

/* Gets a run of pages, at its offset in the object. `bytes` is NULL if they do not exist. */
typedef int run_visitor(void *context, uint64_t offset, const char *bytes, uint64_t size);

static int visit_part(const struct shared_range *range, uint64_t skip, size_t count,
                      run_visitor *visit, void *context)
{
    static uint8_t resident[ASKED_AT_ONCE];
    static char bytes[READ_AT_ONCE * PAGE_BYTES];
    TRY(ask_resident(range->task, range->start + skip, count, resident));
    if (is_anything_swapped())
        memset(resident, 1, count);
    for (size_t first = 0, end = 0; first < count; first = end) {
        bool exists = resident[first] & 1;
        while (end < count && (resident[end] & 1) == exists &&
               (!exists || end - first < READ_AT_ONCE))
            end++;
        uint64_t at = skip + first * PAGE_BYTES, size = (end - first) * PAGE_BYTES;
        if (exists && !read_remote(pid_of(range), range->start + at, bytes, size))
            return fail(-EFAULT, "cannot read shared memory at %#lx", range->start + at);
        TRY(visit(context, range->offset + at, exists ? bytes : NULL, size));
    }
    return 0;
}

static int each_run(const struct shared_range *range, run_visitor *visit, void *context)
{
    for (uint64_t done = 0; done < range->size; done += ASKED_AT_ONCE * PAGE_BYTES) {
        size_t left = (range->size - done + PAGE_BYTES - 1) / PAGE_BYTES;
        TRY(visit_part(range, done, left < ASKED_AT_ONCE ? left : ASKED_AT_ONCE, visit, context));
    }
    return 0;
}

struct saving {
    struct store *store;
    struct pages **content;
};

static int save_run(void *context, uint64_t offset, const char *bytes, uint64_t size)
{
    const struct saving *saving = context;
    if (bytes)
        return pages_keep_all(saving->store, saving->content, offset, bytes, size);
    pages_clear(saving->content, offset, offset + size);
    return 0;
}

int shared_save(const struct shared_range *range, struct pages **content)
{
    return each_run(range, save_run, &(struct saving){range->store, content});
}

struct rewinding {
    page_list writes;
    const struct shared_range *range;
    const struct pages *content;
    page_id zeros;
};

static int add_write(void *context, uint64_t offset, page_id id)
{
    struct rewinding *rewinding = context;
    const struct shared_range *range = rewinding->range;
    return page_list_add(&rewinding->writes, range->start + (offset - range->offset), id);
}

static int compare_run(void *context, uint64_t offset, const char *bytes, uint64_t size)
{
    struct rewinding *rewinding = context;
    if (!bytes)
        return pages_diff(NULL, rewinding->content, offset, offset + size, add_write, rewinding);
    for (uint64_t at = 0; at < size; at += PAGE_BYTES) {
        page_id id = pages_get(rewinding->content, offset + at);
        id = id == PAGE_NONE ? rewinding->zeros : id;
        if (memcmp(page_bytes(rewinding->range->store, id), bytes + at, PAGE_BYTES) != 0)
            add_write(rewinding, offset + at, id);
    }
    return 0;
}

int shared_rewind(const struct shared_range *range, const struct pages *content)
{
    auto_vec struct rewinding rewinding = {.range = range, .content = content};
    TRY(page_new(range->store, &rewinding.zeros));
    memset(page_bytes(range->store, rewinding.zeros), 0, PAGE_BYTES);
    int result = each_run(range, compare_run, &rewinding);
    if (result == 0)
        result = pages_write(range->store, pid_of(range), -1, &rewinding.writes);
    page_drop(range->store, rewinding.zeros);
    return result;
}
