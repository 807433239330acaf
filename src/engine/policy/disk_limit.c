#include "engine/policy/disk_limit.h"

#include <sys/stat.h>
#include <sys/statvfs.h>

#include "base/fields.h"
#include "base/home.h"
#include "base/index.h"
#include "base/io.h"

#define LOOK_NS 10000000LL
#define MEASURE_NS 500000000LL
enum { SLACK = 64 << 10 };

static uint64_t used_without_name(int proc, const char *pid, struct index *seen)
{
    auto_fd int fds = *pid > '0' && *pid <= '9' ? open_dir(proc, SHORT_TEXT("%s/fd", pid)) : -1;
    auto_strings string_list names = {0};
    uint64_t bytes = 0;
    if (fds >= 0)
        list_dir(fds, &names);
    vec_each(name, &names) {
        struct stat status;
        if (fstatat(fds, *name, &status, 0) < 0 || !S_ISREG(status.st_mode) || status.st_nlink ||
            index_get(seen, status.st_ino))
            continue;
        index_put(seen, status.st_ino, true);
        bytes += (uint64_t)status.st_blocks * 512;
    }
    return bytes;
}

uint64_t disk_limit_measure(const struct instance *live, int dir)
{
    uint64_t bytes = disk_used(live->files.uppers, ".") + disk_used(dir, SANDBOX_KEPT);
    vec_each(blob_dir, &live->files.lowers)
        bytes += (*blob_dir)->bytes;
    auto_fd int proc = open_in_root(live->jail.root, "/proc", O_DIRECTORY);
    auto_strings string_list pids = {0};
    scoped(index_free) struct index seen = {0};
    list_dir(proc, &pids);
    vec_each(pid, &pids)
        bytes += used_without_name(proc, *pid, &seen);
    return bytes;
}

static void enforce(const struct disk_limit *of, uint64_t limit)
{
    struct disk_watch *watch = of->watch;
    int64_t start = monotonic_ns();
    uint64_t before = watch->used;
    watch->used = disk_limit_measure(of->live, of->dir);
    watch->measure_at = monotonic_ns() + MEASURE_NS + 20 * (monotonic_ns() - start);
    /* A command that has ended may have crossed the limit, and the present one be cleaning up. */
    bool is_doubtful = watch->was_idle && before <= limit;
    watch->was_idle = false;
    watch->breaches =
        watch->used > limit && watch->used > before && !is_doubtful ? watch->breaches + 1 : 0;
    if (!watch->breaches)
        return;
    refusals_note(of->refusals, "disk", "processes were killed for filling the disk",
                  "a higher --disk", 1);
    jail_kill_unpinned(&of->live->jail, jobs_agent(of->jobs));
    vec_each(job, &of->jobs->all)
        if (job->facts.pinned && watch->breaches > 1)
            job_kill(job, &of->live->jail);
    watch->used = disk_limit_measure(of->live, of->dir);
}

int64_t disk_limit_step(const struct disk_limit *of)
{
    struct disk_watch *watch = of->watch;
    uint64_t limit = (uint64_t)field_number(of->policy, "disk");
    struct statvfs disk;
    if (!limit || !of->live->jail.init)
        return 0;
    bool is_idle = pread(of->live->processes.init_children, &(char){0}, 1, 0) <= 0;
    int64_t now = monotonic_ns();
    if (is_idle ? !watch->look_at : now < watch->look_at)
        return watch->look_at;
    uint64_t free = fstatvfs(of->dir, &disk) == 0 ? disk.f_bfree * disk.f_frsize : 0;
    uint64_t room = watch->used + SLACK < limit ? limit - watch->used : SLACK;
    if (now >= watch->measure_at || free + room < watch->free) {
        enforce(of, limit);
        watch->free = free;
    }
    watch->free = free > watch->free ? free : watch->free;
    watch->was_idle |= is_idle;
    return watch->look_at = is_idle ? 0 : monotonic_ns() + LOOK_NS;
}
