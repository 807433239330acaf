/* Takes a sandbox up again after a stop, a crash or a power cut.
 *
 * While the page cache is as the last keeper left it, all that it wrote can be believed: its newest
 * manifest, the journal, the resume record and the upper directories. After a reboot only the
 * durable manifest can. Files that cannot be believed are set aside, and never deleted. */
#include <poll.h>
#include <sys/pidfd.h>
#include <sys/stat.h>

#include "base/fault.h"
#include "base/io.h"
#include "engine/live/live.h"
#include "engine/live/pause.h"
#include "engine/live/seal.h"
#include "engine/ops/ops.h"
#include "engine/persist/catalog.h"
#include "engine/persist/journal.h"
#include "engine/policy/confinement.h"
#include "fs/hide/mask.h"
#include "store/dump.h"
#include "store/manifest.h"
#include "store/packs.h"
#include "store/prealloc.h"
#include "store/reserve.h"

struct resumption {
    struct sandbox *sandbox;
    struct catalog catalog;
    bool is_warm; /* the page cache is as the last keeper left it */
    struct resume_record record;
    struct file_state lower;
    struct checkpoint *start; /* what `lower` is from, if that is known */
    bool keeps_upper;
    size_t without_processes; /* checkpoints of which only the journal had heard */
    char *loss;               /* why the newest files are not to be had */
};

static void resumption_free(struct resumption *resumption)
{
    file_state_release(&resumption->lower);
    free(resumption->loss);
}

/* Init ends after all else inside, and takes the old mounts with it. */
static void await_old_init(const struct resume_record *record)
{
    struct stat status;
    auto_fd int pidfd = pidfd_open(record->init, 0);
    if (pidfd >= 0 && fstat(pidfd, &status) == 0 && status.st_ino == record->init_inode)
        poll(&(struct pollfd){.fd = pidfd, .events = POLLIN}, 1, 10000);
}

static int load_catalog(struct resumption *resumption)
{
    struct sandbox *sandbox = resumption->sandbox;
    auto_codec struct codec written = {0};
    sandbox_start_store(sandbox);
    resumption->is_warm = resume_record_read(sandbox->location.dir, &resumption->record);
    if (resumption->is_warm)
        await_old_init(&resumption->record);
    resumption->is_warm &= manifest_read(sandbox->store, MANIFEST_WRITTEN, &written) == 0;
    if (!resumption->is_warm && faccessat(sandbox->location.dir, MANIFEST_DURABLE, F_OK, 0) < 0)
        return fail(-ENODATA, "the machine went down before any of it was durable; remove it");
    TRY(load_manifest(sandbox->store, resumption->is_warm ? MANIFEST_WRITTEN : MANIFEST_DURABLE,
                      catalog_visit, &resumption->catalog));
    sandbox->history.stored_number = sandbox->history.last_number;
    sandbox->history.durable_number = resumption->is_warm ? 0 : sandbox->history.last_number;
    if (resumption->is_warm)
        resumption->without_processes = journal_replay(&sandbox->history);
    else
        unlinkat(sandbox->location.dir, JOURNAL, 0);
    prealloc_trim(sandbox->store, 0);
    sandbox->history.earlier_garbage = history_bytes_uncounted(&sandbox->history);
    return clocks_reach(resumption->catalog.clocks);
}

static bool start_at(struct resumption *resumption, const char *id)
{
    struct checkpoint *found = NULL;
    if (history_open(&resumption->sandbox->history, id, &found) < 0)
        return false;
    file_state_assign(&resumption->lower, &(resumption->start = found)->files);
    return true;
}

/* Returns whether the newest files can be had. */
static bool find_newest(struct resumption *resumption)
{
    const struct resume_record *record = &resumption->record;
    struct history *history = &resumption->sandbox->history;
    struct checkpoint *head = NULL;
    if (!resumption->is_warm)
        return start_at(resumption, resumption->sandbox->saver.stopped_at);
    if (history_find(history, record->head, &head) == 0)
        history->head = head;
    if (start_at(resumption, record->target))
        return history->head = resumption->start, true;
    if (*record->target && !*record->sealing)
        return false;
    if (*record->sealing)
        moving_recover(resumption->sandbox, record);
    resumption->keeps_upper = start_at(resumption, record->lower) ||
                              (strcmp(record->lower, resumption->catalog.lower_id) == 0 &&
                               catalog_load_lower(&resumption->catalog, &resumption->lower) == 0);
    return resumption->keeps_upper;
}

/* Where a checkpoint is damaged, an ancestor serves. */
static void fall_back(struct resumption *resumption)
{
    struct history *history = &resumption->sandbox->history;
    resumption->loss = copy_string(
        *resumption->sandbox->saver.stopped_at && !resumption->is_warm ? error_text()
        : resumption->is_warm ? "its keeper was killed before the last checkpoint was stored"
                              : "the machine went down");
    file_state_assign(&resumption->lower, &resumption->sandbox->commits.base);
    while (history->head && !start_at(resumption, history->head->id))
        history->head = history->head->parent;
}

/* Returns 1 if it set files aside. */
static int clear_leftovers(const struct resumption *resumption, const char *aside)
{
    int dir = resumption->sandbox->location.dir, kept = 0;
    const char *live = SHORT_TEXT(INSTANCE_PREFIX "%u", resumption->record.instance);
    auto_strings string_list names = {0};
    instances_clear_mounts(dir);
    TRY(list_dir(dir, &names));
    vec_each(name, &names) {
        struct stat status;
        bool is_instance = strncmp(*name, INSTANCE_PREFIX, strlen(INSTANCE_PREFIX)) == 0;
        bool is_torn = !resumption->is_warm && strstr(*name, HOLD_SUFFIX) &&
                       fstatat(dir, *name, &status, 0) == 0 && !status.st_size;
        if (is_instance && (resumption->loss || !resumption->is_warm)) {
            mkdirat(dir, aside, 0700);
            kept |= renameat(dir, SHORT_TEXT("%s/" FILES_UPPERS, *name), dir,
                             SHORT_TEXT("%s/%s", aside, *name)) == 0;
        }
        if (is_torn || strcmp(*name, SEALING_LINK) == 0 ||
            (is_instance && !(resumption->keeps_upper && strcmp(*name, live) == 0)))
            TRY(remove_tree(dir, *name));
    }
    return kept;
}

static char *describe(const struct resumption *resumption, const char *aside)
{
    const struct sandbox *sandbox = resumption->sandbox;
    const struct checkpoint *start = resumption->start;
    auto_free char *where =
        aside ? format_string(". What it wrote later is set aside in %s/" HOME_SANDBOXES "/%s/%s",
                              host.store, sandbox->location.name, aside)
              : copy_string("");
    if (resumption->loss || aside)
        return format_string("\"%s\" resumes from %s%s, with no process, because %s%s",
                             sandbox->location.name, start ? "checkpoint " : "its start",
                             start ? start->id : "",
                             resumption->loss ? resumption->loss : "the machine went down", where);
    if (resumption->without_processes)
        return format_string(
            "\"%s\" had crashed. Its files are kept, and so are those of every "
            "checkpoint, but the last %zu lost their processes; see deltabox log %s",
            sandbox->location.name, resumption->without_processes, sandbox->location.name);
    if (resumption->is_warm)
        return format_string(
            "\"%s\" had crashed. Its files are kept, and a rollback brings back its processes",
            sandbox->location.name);
    if (start && start->process_count)
        return format_string("\"%s\" had been stopped. Its files are kept; for its processes: "
                             "deltabox rollback %s %s",
                             sandbox->location.name, sandbox->location.name, start->id);
    return NULL;
}

int sandbox_resume(struct sandbox *sandbox, char **notice)
{
    scoped(resumption_free) struct resumption resumption = {sandbox, .catalog.sandbox = sandbox};
    TRY(load_catalog(&resumption));
    TRY(mask_volumes(&sandbox->volumes));
    TRY(confinement_open_network(&sandbox->confinement, &sandbox->volumes));
    /* A port that is taken must not keep the user from the files. */
    error_keep(&sandbox->deferred.error, confinement_publish(&sandbox->confinement) < 0 ? -EIO : 0);
    if (!find_newest(&resumption))
        fall_back(&resumption);
    if (sandbox->history.head)
        history_load(&sandbox->history, sandbox->history.head);
    const char *aside = SHORT_TEXT("aside-%lld", (long long)time(NULL));
    int has_aside = clear_leftovers(&resumption, aside);
    TRY(has_aside);
    fault_point("amid-resume");
    sandbox->saver.recorder.instances =
        resumption.is_warm ? resumption.record.instance - resumption.keeps_upper : 0;
    TRY(sandbox_start_instance(sandbox, &resumption.lower, &sandbox->live));
    TRY(confinement_enter(&sandbox->confinement, &sandbox->location, sandbox->live));
    const struct checkpoint *last = resumption.is_warm ? sandbox->history.head : resumption.start;
    sandbox->agent.stopped_at = last && (last->process_count || last->left_out) ? last->number : 0;
    *notice = describe(&resumption, has_aside ? aside : NULL);
    /* The resume record must not vouch for a manifest of the last epoch. */
    struct checkpoint lower = {0};
    format_into(lower.id, sizeof lower.id, "%s",
                resumption.start         ? resumption.start->id
                : resumption.keeps_upper ? resumption.record.lower
                                         : "");
    memcpy(sandbox->saver.recorder.record.lower, lower.id, sizeof lower.id);
    *sandbox->saver.stopped_at = 0;
    saver_note(&sandbox->saver, SAVE_SOON);
    if (!resumption.is_warm && saver_write(sandbox) < 0)
        unlinkat(sandbox->location.dir, MANIFEST_WRITTEN, 0);
    return sandbox_note_first_instance(sandbox, &lower);
}
