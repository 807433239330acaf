/* Makes an archive's checkpoint one of a new sandbox. */
#include "base/fields.h"
#include "base/io.h"
#include "base/text.h"
#include "engine/archive/unpack.h"
#include "engine/history/host_files.h"
#include "engine/ops/ops.h"
#include "engine/policy/confinement.h"
#include "fs/hide/mask.h"
#include "fs/tree/walk.h"
#include "fs/volume/skeleton.h"
#include "fs/volume/snapshot.h"

static int begin_volumes(struct sandbox *sandbox, const char *name,
                         const struct archive_summary *summary)
{
    if (summary->privileged != host.privileged)
        return fail(-EPERM, "the archive was made %s, and must be imported so",
                    summary->privileged ? "by root" : "rootless");
    TRY(sandbox_check_paths(summary->workspace, summary->repository));
    json_object_set_new(sandbox->confinement.policy, "image", printable_json(summary->image));
    json_object_del(sandbox->confinement.policy, "image_workspace");
    if (summary->has_image_workspace &&
        (!*summary->image || *summary->repository ||
         json_object_set_new(sandbox->confinement.policy, "image_workspace",
                             json_string(summary->workspace)) < 0))
        return fail(-EBADMSG, "the archive is damaged");
    if (!summary->nests_volumes)
        json_object_set_new(sandbox->confinement.policy, "flat", json_true());
    TRY(confinement_start(&sandbox->confinement, &sandbox->volumes));
    if (strcmp(field_text(json_object_get(sandbox->confinement.policy, "from"), "fingerprint"),
               summary->fingerprint) != 0)
        return fail(-ESTALE, "the image %s here is not the one that it was made on",
                    summary->image);
    TRY(location_claim(&sandbox->location, name, strrchr(summary->workspace, '/') + 1));
    sandbox_start_store(sandbox);
    TRY(volumes_begin(&sandbox->volumes, sandbox->location.dir, summary->home, summary->repository,
                      summary->workspace));
    if (sandbox->volumes.count + 1 + (*summary->repository != 0) != summary->volumes)
        return fail(-ENOTSUP, "it needs %s to be a home as on the machine that it came from",
                    summary->home);
    return 0;
}

static int add_snapshots(struct sandbox *sandbox, const struct archive_summary *summary,
                         const struct archive_contents *contents)
{
    scoped(file_state_release) struct file_state ground = {0};
    if (!contents->snapshots[0] != !*summary->repository)
        return fail(-EBADMSG, "the archive is damaged");
    if (summary->has_image_workspace)
        TRY(snapshot_take_from_image(&sandbox->volumes, &ground));
    for (int i = !contents->snapshots[0]; i < 2 && !summary->has_image_workspace; i++)
        TRY(snapshot_add(&sandbox->volumes, i ? summary->workspace : summary->repository,
                         contents->snapshots[i], &ground));
    TRY(skeleton_complete(&sandbox->volumes, contents->checkpoint->files.trees[0]));
    file_state_assign(&sandbox->commits.base, &contents->base);
    file_state_ground(&sandbox->commits.base, &ground);
    return mask_volumes(&sandbox->volumes);
}

/* A file with the same content is as good, whatever its time. */
static int adopt_host_file(void *context, struct area *area)
{
    struct archive_summary *summary = context;
    vec_each(file, &summary->host_files) {
        if (strcmp(file->path, area->path) != 0)
            continue;
        uint64_t sum = file->sum;
        if (!file->is_checked)
            TRY(host_file_sum(file->path, &sum));
        if (sum != file->sum)
            return fail(-ESTALE, "its processes use %s, which differs on this host", file->path);
        file->is_checked = true;
        area->stamp = file_stamp_at(AT_FDCWD, file->path);
        return 0;
    }
    return fail(-EBADMSG, "the archive is damaged");
}

/* Templates have the clocks of the keeper that made them. */
static int adopt_clocks(struct history *history, struct clocks clocks)
{
    int moved = clocks_reach(clocks);
    for (; moved > 0 && history->warm.count; history->warm.count--)
        template_release(&(*vec_last(&history->warm))->template);
    return moved;
}

static int adopt_labels(struct history *history, struct checkpoint *checkpoint)
{
    auto_strings string_list tags = checkpoint->tags;
    char *given = checkpoint->message;
    json_auto_t *text = json_string(given);
    checkpoint->tags = (string_list){0};
    checkpoint->message = text ? copy_string(given) : printable(given);
    free(given);
    history_add(history, checkpoint);
    vec_each(tag, &tags) {
        json_auto_t *valid = json_string(*tag);
        TRY(valid ? tag_check(*tag) : fail(-EBADMSG, "the archive is damaged"));
        history_tag(history, checkpoint, *tag);
    }
    return 0;
}

static int adopt(struct sandbox *sandbox, struct archive_summary *summary,
                 struct checkpoint *checkpoint)
{
    const struct image *image = &checkpoint->image;
    pid_t last_pid = image_last_pid(image);
    uint64_t last_job = checkpoint->jobs.count ? vec_last(&checkpoint->jobs)->facts.id : 0;
    sandbox->history.last_pid =
        last_pid > sandbox->history.last_pid ? last_pid : sandbox->history.last_pid;
    sandbox->jobs.last_id = last_job > sandbox->jobs.last_id ? last_job : sandbox->jobs.last_id;
    TRY(adopt_labels(&sandbox->history, checkpoint));
    if (!image->processes.count)
        return 0;
    TRY(machine_check(&image->machine));
    TRY(host_files_adopt(&sandbox->volumes, checkpoint));
    TRY(host_files_each_uncopied(&sandbox->volumes, checkpoint, adopt_host_file, summary));
    return adopt_clocks(&sandbox->history, summary->clocks);
}

int sandbox_import(struct sandbox *sandbox, const char *name, struct checkpoint *since, int fd,
                   struct checkpoint **ret)
{
    scoped(stream_free) struct stream_end *stream = stream_reader(fd);
    scoped(summary_free) struct archive_summary summary = {0};
    TRY(unpack_summary(stream, &summary));
    if (!since)
        TRY(begin_volumes(sandbox, name, &summary));
    uint64_t before = history_bytes_loaded(sandbox->store);
    struct checkpoint *checkpoint = allocate(1, sizeof *checkpoint);
    scoped(contents_free) struct archive_contents contents = {.is_whole = !since,
                                                              .checkpoint = checkpoint};
    int result = unpack_contents(stream, &summary, since, sandbox->store,
                                 sandbox->history.size_limit, &contents);
    if (result == 0 && !since)
        result = add_snapshots(sandbox, &summary, &contents);
    if (result < 0 || history_find(&sandbox->history, checkpoint->id, ret) == 0)
        return checkpoint_free(checkpoint),
               result < 0 ? result : history_load(&sandbox->history, *ret);
    contents_free(&contents);
    file_state_ground(&checkpoint->files, since ? &since->files : &sandbox->commits.base);
    checkpoint->size = history_growth(sandbox->store, before);
    checkpoint->loaded = true;
    sandbox->history.head = since;
    return adopt(sandbox, &summary, *ret = checkpoint);
}
