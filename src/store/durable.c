#include "store/durable.h"

#include <sys/stat.h>

#include "base/fault.h"
#include "base/home.h"
#include "base/io.h"
#include "base/worker.h"
#include "store/digest.h"
#include "store/manifest.h"
#include "store/store.h"

/* Past this, syncing the whole filesystem is quicker. */
enum { SYNCED_ONE_BY_ONE = 24 };

void durable_init(struct durable *durable)
{
    durable->first_pack = 1;
}

void durable_become_fork(struct durable *durable)
{
    durable->is_rooted = false;
}

void durable_free(struct durable *durable)
{
    worker_stop(&durable->syncer);
    vec_free(&durable->manifest);
}

static int sync_name(int dir, const char *name)
{
    auto_fd int fd = open_at(dir, name, O_RDONLY);
    return fd == -ENOENT ? 0 : fd < 0 ? fd : fsync(fd) < 0 ? fail_errno("sync %s", name) : 0;
}

/* A hold gets its blob directory's checksum only once the blob directory is on the disk. */
static int sum_blob_dir(void *context, int dir, const struct dirent64 *entry)
{
    const struct store *store = context;
    const char *hold = entry->d_name, *suffix = strstr(hold, HOLD_SUFFIX);
    struct stat status;
    if (!suffix || fstatat(dir, hold, &status, 0) < 0 || status.st_size)
        return 0;
    struct digest digest = {.sync_first = SYNCED_ONE_BY_ONE};
    auto_fd int blob_dir =
        blob_dir_find(store->volumes_dir, SHORT_TEXT("%.*s", (int)(suffix - hold), hold));
    TRY(blob_dir);
    TRY(digest_dir(blob_dir, &digest));
    if ((digest.entries > SYNCED_ONE_BY_ONE ? syncfs(blob_dir) : fsync(blob_dir)) < 0 ||
        fsync(store->volumes_dir) < 0)
        return fail_errno("sync the store");
    auto_fd int fd = open_at(dir, hold, O_WRONLY);
    TRY(fd);
    TRY(write_all(fd, &digest.sum, sizeof digest.sum));
    return fsync(fd) < 0 ? fail_errno("sync the store") : 0;
}

static int make_durable(void *context)
{
    static const char *const roots[] = {SANDBOX_WORKSPACE, SANDBOX_VOLUMES,
                                        SANDBOX_LEASE,     "..",
                                        "../..",           ("../../" HOME_VOLUME_SETS)};
    const struct store *store = context;
    const struct durable *durable = &store->durable;
    auto_fd int sandbox_dir = open_dir(store->sandbox_dir, ".");
    TRY(sandbox_dir);
    TRY(each_name(sandbox_dir, sum_blob_dir, context));
    for (uint64_t number = durable->first_pack; number <= durable->last_pack; number++)
        TRY(sync_name(sandbox_dir, PACK_NAME(number)));
    for (size_t i = 0; !durable->is_rooted && i < COUNT(roots); i++)
        TRY(sync_name(sandbox_dir, roots[i]));
    if (!durable->is_rooted)
        TRY(sync_name(store->volumes_dir, "."));
    fault_point("after-sync");
    return manifest_publish(store, MANIFEST_DURABLE, &durable->manifest, true);
}

int durable_start(struct store *store, const buffer *written)
{
    struct durable *durable = &store->durable;
    durable->manifest.count = 0;
    buffer_add(&durable->manifest, written->at, written->count);
    durable->last_pack = store->packs.last;
    durable->next_first_pack = packs_first_growing(store);
    return worker_start(&durable->syncer, make_durable, store);
}

int durable_event(struct store *store)
{
    return worker_event(&store->durable.syncer);
}

int durable_finish(struct store *store)
{
    struct durable *durable = &store->durable;
    TRY(worker_finish(&durable->syncer));
    durable->first_pack = durable->next_first_pack;
    durable->is_rooted = true;
    return 0;
}
