#include "engine/persist/saver.h"

#include <poll.h>

#include "base/fault.h"
#include "base/io.h"
#include "base/text.h"
#include "engine/persist/cache.h"
#include "engine/persist/catalog.h"
#include "engine/persist/journal.h"
#include "store/dump.h"
#include "store/durable.h"
#include "store/prealloc.h"
#include "store/reserve.h"

enum { GARBAGE_LEAST = 64 << 20, GARBAGE_OVERDUE = 128 << 20, RETRY = 5000, BATCH = 4 << 20 };

static void set_earlier(int64_t *due, int delay)
{
    int64_t then = monotonic_ns() + delay * 1000000LL;
    *due = *due && *due < then ? *due : then;
}

void saver_note(struct saver *saver, int delay)
{
    if (saver->retry_at > monotonic_ns())
        delay = RETRY;
    saver->is_stale = true;
    set_earlier(&saver->dump_at, delay);
    set_earlier(&saver->sync_at, delay > SAVE_SOON ? delay : SAVE_SOON);
}

static void start_dump(struct sandbox *sandbox, bool partial)
{
    struct saver *saver = &sandbox->saver;
    drain_finish(&sandbox->deferred.drain, &sandbox->history);
    saver->is_dumping = true;
    saver->is_stale = saver->is_partial = partial;
    saver->dump_at = partial ? saver->dump_at : 0;
    saver->dumping_number = partial ? sandbox->history.stored_number : sandbox->history.last_number;
    dump_start(sandbox->store, catalog_visit,
               &(struct catalog){.sandbox = sandbox, .stored_only = partial});
}

static uint64_t bytes_owed(const struct sandbox *sandbox)
{
    return dump_bytes_owed(sandbox->store) +
           dump_bytes_for(drain_pages_left(&sandbox->deferred.drain));
}

static int finish_dump(struct sandbox *sandbox)
{
    struct saver *saver = &sandbox->saver;
    struct history *history = &sandbox->history;
    if (!saver->is_dumping)
        return 0;
    saver->is_dumping = false;
    int result = dump_finish(sandbox->store, &saver->manifest);
    if (result == 0) {
        history->stored_number = saver->dumping_number;
        cache_offer(sandbox->store);
        prealloc_trim(sandbox->store,
                      history->last_number > history->stored_number ? bytes_owed(sandbox) : 0);
        return 0;
    }
    vec_each(each, &history->loaded)
        if ((*each)->number > history->stored_number)
            (*each)->place = 0;
    saver->retry_at = monotonic_ns() + RETRY * 1000000LL;
    saver_note(&sandbox->saver, RETRY);
    return result;
}

static int start_sync(struct sandbox *sandbox)
{
    struct saver *saver = &sandbox->saver;
    saver->sync_at =
        saver->is_stale || saver->is_dumping ? monotonic_ns() + SAVE_SOON * 1000000LL : 0;
    saver->syncing_number = sandbox->history.stored_number;
    TRY(durable_start(sandbox->store, &saver->manifest));
    saver->is_syncing = true;
    return 0;
}

static int finish_sync(struct sandbox *sandbox)
{
    if (!sandbox->saver.is_syncing)
        return 0;
    sandbox->saver.is_syncing = false;
    int result = durable_finish(sandbox->store);
    /* The kernel frees the files of an old mount some time after they are deleted. */
    reserve_fill();
    if (result < 0)
        set_earlier(&sandbox->saver.sync_at, RETRY);
    else
        sandbox->history.durable_number = sandbox->saver.syncing_number;
    return result;
}

int saver_accept(struct sandbox *sandbox, struct checkpoint *checkpoint)
{
    auto_vec place_list entries = {0};
    TRY(fault_error("write-journal"));
    int result = journal_write(&sandbox->history, checkpoint);
    if (result == -EINPROGRESS) {
        finish_dump(sandbox);
        result = journal_write(&sandbox->history, checkpoint);
    }
    TRY(result);
    TRY(prealloc_cover(sandbox->store,
                       checkpoint->image.processes.count ? bytes_owed(sandbox) : 0));
    fault_point("before-journal");
    return journal_publish(&sandbox->history, checkpoint, &entries);
}

int saver_withdraw(struct sandbox *sandbox, struct checkpoint *checkpoint)
{
    auto_vec place_list entries = {0};
    checkpoint->journal_place = 0;
    return journal_publish(&sandbox->history, NULL, &entries);
}

void saver_hurry(struct sandbox *sandbox)
{
    if (sandbox->saver.is_stale && !sandbox->saver.is_dumping)
        start_dump(sandbox, false);
}

int saver_write(struct sandbox *sandbox)
{
    int result = finish_dump(sandbox);
    if (!sandbox->saver.is_stale)
        return cache_offer(sandbox->store), result;
    start_dump(sandbox, false);
    return finish_dump(sandbox);
}

static int sync_written(struct sandbox *sandbox)
{
    finish_sync(sandbox);
    if (!sandbox->saver.sync_at)
        return 0;
    TRY(start_sync(sandbox));
    return finish_sync(sandbox);
}

int saver_sync(struct sandbox *sandbox)
{
    TRY(saver_write(sandbox));
    return sync_written(sandbox);
}

void saver_quiesce(struct sandbox *sandbox)
{
    finish_dump(sandbox);
    finish_sync(sandbox);
}

static int collect(struct sandbox *sandbox, enum unsharing unsharing)
{
    auto_vec place_list entries = {0};
    sandbox->history.garbage = sandbox->history.earlier_garbage = 0;
    TRY(journal_publish(&sandbox->history, NULL, &entries));
    TRY(store_collect(sandbox->store, &entries, unsharing));
    history_write_off(&sandbox->history);
    return 0;
}

void saver_start_sync(struct sandbox *sandbox)
{
    reserve_release_if_full(sandbox->location.dir);
    saver_note(&sandbox->saver, SAVE_SOON);
    saver_hurry(sandbox);
    set_earlier(&sandbox->saver.sync_at, SAVE_AT_ONCE);
}

int saver_collect(struct sandbox *sandbox, enum unsharing unsharing)
{
    /* A full disk may have room for a manifest, if not for the newest checkpoints. */
    if (saver_write(sandbox) < 0) {
        start_dump(sandbox, true);
        finish_dump(sandbox);
    }
    sync_written(sandbox);
    return collect(sandbox, unsharing);
}

void saver_collect_if_overdue(struct sandbox *sandbox)
{
    const struct history *history = &sandbox->history;
    if (history->garbage + history->earlier_garbage > GARBAGE_OVERDUE + history->size / 2)
        saver_collect(sandbox, UNSHARE_OWN);
}

/* The dump that is under way is often enough. */
static int catch_up(struct sandbox *sandbox)
{
    struct history *history = &sandbox->history;
    if (!cache_is_overdrawn(history))
        return 0;
    finish_dump(sandbox);
    if (cache_trim(history) || !cache_is_overdrawn(history))
        return saver_hurry(sandbox), 0;
    TRY(saver_write(sandbox));
    cache_trim(history);
    return 0;
}

int saver_make_room(struct sandbox *sandbox)
{
    struct history *history = &sandbox->history;
    /* Laying a dump out holds requests up, so checkpoints that come fast go in small ones. */
    uint64_t unstored = 0;
    for (size_t i = history->all.count; i-- > 0 && !history->all.at[i]->place && unstored < BATCH;)
        unstored += history->all.at[i]->size + PAGE_BYTES;
    if (unstored >= BATCH)
        saver_note(&sandbox->saver, SAVE_AT_ONCE);
    if (cache_trim(history))
        return 0;
    saver_note(&sandbox->saver, SAVE_AT_ONCE);
    TRY(catch_up(sandbox));
    /* A keeper that ran out of memory would be killed. */
    if (cache_bytes(history->store) > host.memory / 2)
        return fail(-EDQUOT,
                    "its newest checkpoints take %s of memory, which is more than half of all",
                    SIZE_TEXT(cache_bytes(history->store)));
    return 0;
}

void saver_events(const struct sandbox *sandbox, int events[2])
{
    const struct saver *saver = &sandbox->saver;
    events[0] = saver->is_dumping ? dump_event(sandbox->store) : -1;
    events[1] = saver->is_syncing ? durable_event(sandbox->store) : -1;
}

static bool has_ended(int event)
{
    return event < 0 || poll(&(struct pollfd){.fd = event, .events = POLLIN}, 1, 0) > 0;
}

static void start_what_is_due(struct sandbox *sandbox)
{
    struct saver *saver = &sandbox->saver;
    int64_t now = monotonic_ns();
    if (!saver->is_dumping && saver->dump_at && saver->dump_at <= now) {
        if (saver->sync_at <= now)
            history_measure(&sandbox->history);
        start_dump(sandbox, false);
    }
    if (saver->is_dumping && has_ended(dump_event(sandbox->store)))
        finish_dump(sandbox);
    if (!saver->is_dumping && !saver->is_syncing && saver->sync_at && saver->sync_at <= now &&
        start_sync(sandbox) < 0)
        set_earlier(&saver->sync_at, RETRY);
}

int64_t saver_step(struct sandbox *sandbox)
{
    struct saver *saver = &sandbox->saver;
    struct history *history = &sandbox->history;
    if (saver->refusals != sandbox->confinement.refusals.serial)
        saver_note(saver, SAVE_SOON);
    saver->refusals = sandbox->confinement.refusals.serial;
    if (saver->is_syncing && has_ended(durable_event(sandbox->store)) &&
        finish_sync(sandbox) == 0 && history->garbage > GARBAGE_LEAST + history->size / 2) {
        finish_dump(sandbox);
        collect(sandbox, UNSHARE_OWN);
    }
    start_what_is_due(sandbox);
    cache_trim(history);
    int64_t sync_at = saver->is_syncing ? 0 : saver->sync_at;
    int64_t offer_at = cache_step(&saver->cache, sandbox->store);
    return saver->is_dumping
               ? 0
               : earlier_deadline(earlier_deadline(saver->dump_at, sync_at), offer_at);
}

struct saver saver_for_fork(struct saver *parent)
{
    struct saver saver = SAVER_NONE;
    close_fd(&parent->recorder.fd);
    saver.manifest = parent->manifest;
    saver.refusals = parent->refusals;
    saver.cache.handed_out = parent->cache.handed_out;
    saver.recorder.instances = parent->recorder.instances;
    saver_note(&saver, SAVE_IDLE);
    return saver;
}
