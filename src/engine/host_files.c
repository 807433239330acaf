#include "engine/host_files.h"

#include "base/io.h"

static bool is_hosts(const struct family *family, const struct file_state *files, const char *path)
{
    size_t volume = family_volume_of(family, path, &path);
    return !family->bases[volume].is_snapshot && !family->bases[volume].is_image &&
           !node_find(files->trees[volume], path);
}

int host_files_each(const struct family *family, const struct checkpoint *checkpoint,
                    host_file_visitor *visit, void *context)
{
    vec_each(process, &checkpoint->image.processes) {
        const char *last = "";
        bool wanted = false;
        for (size_t i = 0; process->layout && i < process->layout->areas.count; i++) {
            struct area *area = &process->layout->areas.at[i];
            if (area->kind != AREA_FILE)
                continue;
            if (strcmp(last, area->path) != 0)
                wanted = is_hosts(family, &checkpoint->files, last = area->path);
            if (wanted)
                TRY(visit(context, area));
        }
    }
    return 0;
}

struct check {
    int root;
    const char *last;
};

static int check_stamp(void *context, struct area *area)
{
    struct check *check = context;
    if (strcmp(check->last, area->path) == 0)
        return 0;
    struct file_stamp now = file_stamp_at(check->root, (check->last = area->path) + 1);
    if (memcmp(&now, &area->stamp, sizeof now) != 0)
        return fail(-ESTALE, "its processes use %s, which has changed on the host", area->path);
    return 0;
}

int host_files_check(const struct family *family, const struct checkpoint *checkpoint, int root)
{
    if (!checkpoint->image.processes.count)
        return 0;
    int result = arch_check_machine(&checkpoint->image.machine);
    if (result == 0)
        result = host_files_each(family, checkpoint, check_stamp, &(struct check){root, ""});
    auto_free char *why = result < 0 ? copy_string(error_text()) : NULL;
    return result < 0 ? fail(result, "%s; `rollback --files-only` brings back the files", why) : 0;
}
