#include "store/durable.h"

#include <sys/stat.h>

#include "base/fault.h"
#include "base/home.h"
#include "base/io.h"
#include "base/worker.h"
#include "store/blob_dir.h"
#include "store/digest.h"
#include "store/manifest.h"
#include "store/packs.h"

/* Past this, syncing the whole filesystem is quicker. */
enum { SYNCED_ONE_BY_ONE = 24 };

static struct worker syncer;
static buffer manifest;
static uint64_t first_pack = 1, last_pack; /* those that may have grown */
static uint64_t next_first_pack;
static pid_t rooted_by; /* the keeper that has synced the directories that lead to its sandbox */

static int sync_name(int dir, const char *name)
{
    auto_fd int fd = open_at(dir, name, O_RDONLY);
    return fd == -ENOENT ? 0 : fd < 0 ? fd : fsync(fd) < 0 ? fail_errno("sync %s", name) : 0;
}

/* A hold gets its blob directory's checksum only once the blob directory is on the disk. */
static int sum_blob_dir(void *context, int dir, const struct dirent64 *entry)
{
    (void)context;
    const char *hold = entry->d_name, *suffix = strstr(hold, HOLD_SUFFIX);
    struct stat status;
    if (!suffix || fstatat(dir, hold, &status, 0) < 0 || status.st_size)
        return 0;
    struct digest digest = {.sync_first = SYNCED_ONE_BY_ONE};
    auto_fd int blob_dir = open_dir(depot.volumes, SHORT_TEXT("%.*s", (int)(suffix - hold), hold));
    TRY(blob_dir);
    TRY(digest_dir(blob_dir, &digest));
    if ((digest.entries > SYNCED_ONE_BY_ONE ? syncfs(blob_dir) : fsync(blob_dir)) < 0 ||
        fsync(depot.volumes) < 0)
        return fail_errno("sync the store");
    auto_fd int fd = open_at(dir, hold, O_WRONLY);
    TRY(fd);
    TRY(write_all(fd, &digest.sum, sizeof digest.sum));
    return fsync(fd) < 0 ? fail_errno("sync the store") : 0;
}

static int make_durable(void)
{
    static const char *const roots[] = {SANDBOX_WORKSPACE, SANDBOX_VOLUMES, "..", "../..",
                                        ("../../" HOME_VOLUME_SETS)};
    bool is_rooted = rooted_by == getpid();
    auto_fd int sandbox_dir = open_dir(depot.sandbox_dir, ".");
    TRY(sandbox_dir);
    TRY(each_name(sandbox_dir, sum_blob_dir, NULL));
    for (uint64_t number = first_pack; number <= last_pack; number++)
        TRY(sync_name(sandbox_dir, PACK_NAME(number)));
    for (size_t i = 0; !is_rooted && i < COUNT(roots); i++)
        TRY(sync_name(sandbox_dir, roots[i]));
    if (!is_rooted)
        TRY(sync_name(depot.volumes, "."));
    fault_point("after-sync");
    return manifest_publish(MANIFEST_DURABLE, &manifest, true);
}

int durable_start(const buffer *written)
{
    manifest.count = 0;
    buffer_add(&manifest, written->at, written->count);
    last_pack = packs_last();
    next_first_pack = packs_first_growing();
    return worker_start(&syncer, make_durable);
}

int durable_event(void)
{
    return worker_event(&syncer);
}

int durable_finish(void)
{
    TRY(worker_finish(&syncer));
    first_pack = next_first_pack;
    rooted_by = getpid();
    return 0;
}
