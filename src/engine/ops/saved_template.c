#include "engine/ops/saved_template.h"

#include "base/fields.h"
#include "base/io.h"
#include "engine/live/live.h"
#include "engine/ops/ops.h"

json_t *saved_template_describe(const struct sandbox *source, const struct checkpoint *checkpoint,
                                const char *name, json_t *labels)
{
    return json_pack("{ss sI so ss ss sI sO?}", "name", name, "time", (json_int_t)time(NULL),
                     "labels", labels ? json_incref(labels) : json_object(), "source",
                     source->location.name, "checkpoint", checkpoint->id, "processes",
                     (json_int_t)checkpoint->process_count, "image",
                     json_object_get(source->confinement.policy, "image"));
}

static void keep_only(struct history *history, struct checkpoint *checkpoint)
{
    history->head = checkpoint;
    for (const struct checkpoint *each = checkpoint->parent; each; each = each->parent) {
        history_grow(history, checkpoint, each->size);
        checkpoint->inherited += each->size;
    }
    vec_each(each, &history->all)
        (*each)->reached = *each == checkpoint;
    history_drop_unreached(history);
}

static int write_record(int dir, const json_t *record)
{
    auto_fd int fd = open_at(dir, SAVED_TEMPLATE_RECORD, O_WRONLY | O_CREAT);
    TRY(fd);
    return json_dumpfd(record, fd, 0) < 0 || fsync(fd) < 0 ? fail_errno("record the template") : 0;
}

static int take_name(struct location *location, const char *name)
{
    const char *marked = SHORT_TEXT(SAVED_TEMPLATE_MARK "%s", name);
    if (renameat2(location->siblings, location->name, location->siblings, marked,
                  RENAME_NOREPLACE) < 0)
        return errno == EEXIST ? fail(-EEXIST, "a template named \"%s\" exists already", name)
                               : fail_errno("name the template");
    format_into(location->name, sizeof location->name, "%s", marked);
    return 0;
}

int sandbox_start_as_saved_template(struct sandbox *sandbox, struct checkpoint *checkpoint,
                                    const json_t *record)
{
    TRY(write_record(sandbox->location.dir, record));
    TRY(take_name(&sandbox->location, field_text(record, "name")));
    keep_only(&sandbox->history, checkpoint);
    json_object_del(sandbox->confinement.policy, "publish");
    /* Every keeper has an instance. Nothing ever runs in this one. */
    TRY(sandbox_start_instance(sandbox, &checkpoint->files, &sandbox->live));
    TRY(confinement_enter(&sandbox->confinement, &sandbox->location, sandbox->live));
    TRY(sandbox_note_first_instance(sandbox, checkpoint));
    TRY(write_file(sandbox->location.dir, SANDBOX_WORKSPACE, sandbox->volumes.workspace));
    saver_note(&sandbox->saver, SAVE_AT_ONCE);
    TRY(saver_sync(sandbox));
    return sandbox_gc_collect(sandbox, UNSHARE_ALL);
}
