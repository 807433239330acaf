/* Makes an archive's checkpoint one of a new sandbox. */
#include "base/fields.h"
#include "base/io.h"
#include "base/text.h"
#include "engine/confinement.h"
#include "engine/host_files.h"
#include "engine/unpack.h"
#include "fs/mask.h"
#include "fs/snapshot.h"
#include "fs/walk.h"

static int begin_family(struct sandbox *sandbox, const char *name, const struct preface *preface)
{
    if (preface->privileged != host.privileged)
        return fail(-EPERM, "the archive was made %s, and must be imported so",
                    preface->privileged ? "by root" : "rootless");
    TRY(sandbox_check_paths(preface->workspace, preface->repository));
    json_object_set_new(sandbox->policy, "image", printable_json(preface->image));
    if (!preface->nests_volumes)
        json_object_set_new(sandbox->policy, "flat", json_true());
    TRY(confinement_adopt(sandbox));
    if (strcmp(field_text(json_object_get(sandbox->policy, "from"), "fingerprint"),
               preface->fingerprint) != 0)
        return fail(-ESTALE, "the image %s here is not the one that it was made on",
                    preface->image);
    TRY(sandbox_claim_name(sandbox, name, strrchr(preface->workspace, '/') + 1));
    TRY(family_begin(&sandbox->family, sandbox->dir, preface->home, preface->repository,
                     preface->workspace));
    if (sandbox->family.count + 1 + (*preface->repository != 0) != preface->volumes)
        return fail(-ENOTSUP, "it needs %s to be a home as on the machine that it came from",
                    preface->home);
    return 0;
}

static int add_snapshots(struct sandbox *sandbox, const struct preface *preface,
                         const struct cargo *cargo)
{
    scoped(file_state_release) struct file_state ground = {0};
    if (!cargo->snapshots[0] != !*preface->repository)
        return fail(-EBADMSG, "the archive is damaged");
    for (int i = !cargo->snapshots[0]; i < 2; i++)
        TRY(snapshot_add(&sandbox->family, i ? preface->workspace : preface->repository,
                         cargo->snapshots[i], &ground));
    file_state_assign(&sandbox->commits.base, &cargo->base);
    file_state_ground(&sandbox->commits.base, &ground);
    return mask_family(&sandbox->family);
}

/* A file with the same content is as good, whatever its time. */
static int adopt_host_file(void *context, struct area *area)
{
    struct preface *preface = context;
    vec_each(file, &preface->host_files) {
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

static int adopt(struct sandbox *sandbox, struct preface *preface, struct checkpoint *checkpoint)
{
    const struct image *image = &checkpoint->image;
    pid_t last_pid = image_last_pid(image);
    uint64_t last_job = checkpoint->jobs.count ? vec_last(&checkpoint->jobs)->facts.id : 0;
    sandbox->last_pid = last_pid > sandbox->last_pid ? last_pid : sandbox->last_pid;
    sandbox->jobs.last_id = last_job > sandbox->jobs.last_id ? last_job : sandbox->jobs.last_id;
    TRY(adopt_labels(&sandbox->history, checkpoint));
    if (!image->processes.count)
        return 0;
    TRY(arch_check_machine(&image->machine));
    TRY(host_files_adopt(&sandbox->family, checkpoint));
    TRY(host_files_each_uncopied(&sandbox->family, checkpoint, adopt_host_file, preface));
    return adopt_clocks(&sandbox->history, preface->clocks);
}

int sandbox_import(struct sandbox *sandbox, const char *name, struct checkpoint *since, int fd,
                   struct checkpoint **ret)
{
    scoped(stream_free) struct stream_end *stream = stream_reader(fd);
    scoped(preface_free) struct preface preface = {0};
    TRY(unpack_preface(stream, &preface));
    if (!since)
        TRY(begin_family(sandbox, name, &preface));
    uint64_t before = sandbox_size();
    struct checkpoint *checkpoint = allocate(1, sizeof *checkpoint);
    scoped(cargo_free) struct cargo cargo = {.is_whole = !since, .checkpoint = checkpoint};
    int result =
        unpack_cargo(stream, &preface, since, sandbox->family.dir, sandbox->size_limit, &cargo);
    if (result == 0 && !since)
        result = add_snapshots(sandbox, &preface, &cargo);
    if (result < 0 || history_find(&sandbox->history, checkpoint->id, ret) == 0)
        return checkpoint_free(checkpoint),
               result < 0 ? result : history_load(&sandbox->history, *ret);
    cargo_free(&cargo);
    file_state_ground(&checkpoint->files, since ? &since->files : &sandbox->commits.base);
    checkpoint->size = sandbox_growth(before);
    checkpoint->loaded = true;
    sandbox->history.head = since;
    return adopt(sandbox, &preface, *ret = checkpoint);
}
