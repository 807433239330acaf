#include "engine/sandbox.h"

#include <ctype.h>
#include <stdio.h>
#include <sys/file.h>
#include <sys/stat.h>

#include "base/host.h"
#include "base/io.h"
#include "engine/policy/confinement.h"
#include "fs/hide/mask.h"
#include "fs/mount/refresh.h"
#include "store/host_copies.h"

enum { STEM_MAX = 24, SUFFIX_LENGTH = 6, COPIES_KEPT_SECONDS = 3600 };

/* The stem's plain beginning, without the suffix of an earlier such name, and a random suffix. */
static void invent_name(char *name, const char *stem)
{
    size_t length = 0;
    while (length < STEM_MAX &&
           (isalnum(stem[length]) || (length && strchr("_-", stem[length]) && stem[length])))
        length++;
    if (length > SUFFIX_LENGTH + 1 && stem[length - SUFFIX_LENGTH - 1] == '-' &&
        strspn(stem + length - SUFFIX_LENGTH, "0123456789abcdef") == SUFFIX_LENGTH)
        length -= SUFFIX_LENGTH + 1;
    format_into(name, SANDBOX_NAME_MAX, "%.*s-", length ? (int)length : 3, length ? stem : "box");
    random_hex(name + strlen(name), SUFFIX_LENGTH);
}

void sandbox_start_store(struct sandbox *sandbox)
{
    sandbox->store = sandbox->volumes.store = sandbox->history.store = store_new(sandbox->dir);
}

int sandbox_claim_name(struct sandbox *sandbox, const char *name, const char *stem)
{
    if (name)
        TRY(sandbox_name_check(name));
    for (;;) {
        if (name)
            format_into(sandbox->name, sizeof sandbox->name, "%s", name);
        else
            invent_name(sandbox->name, stem);
        if (mkdirat(sandbox->siblings, sandbox->name, 0700) == 0)
            break;
        if (errno != EEXIST)
            return fail_errno("make the sandbox's directory");
        if (name)
            return fail(-EEXIST, "a sandbox named \"%s\" exists already", name);
    }
    TRY(sandbox->dir = open_dir(sandbox->siblings, sandbox->name));
    if (!sandbox->store) /* a fork has its parent's */
        sandbox_start_store(sandbox);
    return flock(sandbox->dir, LOCK_EX) < 0 ? fail_errno("lock the sandbox's directory") : 0;
}

static int check_workspace(const char *workspace)
{
    static const char *const reserved[] = {"/proc", "/sys", "/dev/pts"};
    auto_free char *closed = format_string("%s/", workspace);
    bool taken = *workspace != '/' || strcmp(workspace, "/dev") == 0 || strstr(closed, "//") ||
                 strstr(closed, "/./") || strstr(closed, "/../");
    for (size_t i = 0; i < COUNT(reserved); i++)
        taken |= path_below(workspace, reserved[i]) != NULL;
    if (taken || path_below(workspace, host.store))
        return fail(-EINVAL, "%s cannot be a workspace; choose a project's directory", workspace);
    return 0;
}

int sandbox_check_paths(const char *workspace, const char *repository)
{
    TRY(check_workspace(workspace));
    return *repository ? check_workspace(repository) : 0;
}

static void copy_id(char *to, const struct checkpoint *checkpoint)
{
    format_into(to, ID_LENGTH + 1, "%s", checkpoint ? checkpoint->id : "");
}

void sandbox_note_target(struct sandbox *sandbox, const struct checkpoint *target)
{
    copy_id(sandbox->record.target, target);
    copy_id(sandbox->record.head, sandbox->history.head);
    resume_record_write(sandbox->record_fd, &sandbox->record);
}

void sandbox_note_instance(struct sandbox *sandbox, const struct checkpoint *lower)
{
    const struct instance *live = sandbox->live;
    struct stat init = {0};
    fstat(live->jail.pidfd, &init);
    sandbox->record = (struct resume_record){
        .instance = live->number, .init = live->jail.init, .init_inode = init.st_ino};
    sandbox->sealing.lacks_mount = false;
    copy_id(sandbox->record.lower, lower);
    sandbox_note_target(sandbox, NULL);
    /* What is written from now on is of use only with the checkpoint below it. */
    if (lower && lower->number > sandbox->history.stored_number)
        saver_note(sandbox, SAVE_AT_ONCE);
}

int sandbox_begin_record(struct sandbox *sandbox, const struct checkpoint *lower)
{
    TRY(sandbox->record_fd = open_at(sandbox->dir, RESUME_RECORD, O_WRONLY | O_CREAT));
    sandbox_note_instance(sandbox, lower);
    return 0;
}

void sandbox_note_trouble(struct sandbox *sandbox)
{
    free(sandbox->trouble);
    sandbox->trouble = copy_string(error_text());
}

void sandbox_follow_home(struct sandbox *sandbox)
{
    if (mask_refresh(&sandbox->volumes) && sandbox->live)
        files_look_again(&sandbox->live->files, HOME_VOLUME);
}

int sandbox_start_instance(struct sandbox *sandbox, struct file_state *state, struct instance **ret)
{
    sandbox_follow_home(sandbox);
    struct jail_spec spec = confinement_spec(sandbox);
    spec.number = ++sandbox->instances;
    return instance_start(&sandbox->volumes, spec, sandbox->dir, state, ret);
}

int sandbox_create(struct sandbox *sandbox, const struct origin *origin)
{
    TRY(sandbox_check_paths(origin->workspace, origin->repository));
    TRY(confinement_adopt(sandbox));
    TRY(volumes_create(&sandbox->volumes, sandbox->dir, origin, &sandbox->commits.base));
    TRY(sandbox_start_instance(sandbox, &sandbox->commits.base, &sandbox->live));
    TRY(confinement_enter(sandbox, sandbox->live));
    TRY(sandbox_begin_record(sandbox, NULL));
    saver_note(sandbox, SAVE_IDLE);
    return saver_write(sandbox);
}

int sandbox_remove(struct sandbox *sandbox)
{
    if (sandbox->dir < 0)
        return 0;
    char trash[sizeof sandbox->name] = ".removed-";
    random_hex(trash + strlen(trash), ID_LENGTH);
    if (renameat(sandbox->siblings, sandbox->name, sandbox->siblings, trash) < 0 && errno != ENOENT)
        return fail_errno("remove the sandbox's directory");
    memcpy(sandbox->name, trash, sizeof trash);
    holders_release(&sandbox->holders);
    if (sandbox->live)
        jail_stop(&sandbox->live->jail);
    return 0;
}

void sandbox_delete(struct sandbox *sandbox, int keep)
{
    if (sandbox->dir < 0)
        return;
    saver_quiesce(sandbox);
    if (sandbox->live) {
        instance_destroy(sandbox->live, sandbox->dir);
        sandbox->live = NULL;
    }
    if (sandbox->spare)
        instance_destroy(sandbox->spare, sandbox->dir);
    if (sandbox->volumes.count)
        close_others((int[]){sandbox->siblings, sandbox->dir, keep},
                     3); /* unlocks our blob directories */
    else
        instances_clear_mounts(sandbox->dir);
    volumes_leave(sandbox->dir);
    remove_tree(sandbox->siblings, sandbox->name);
    close_fd(&sandbox->dir);
    if (!sandbox->is_fork)
        host_copies_sweep(COPIES_KEPT_SECONDS);
}

void sandbox_lose_processes(struct sandbox *sandbox)
{
    refusals_update(sandbox);
    sandbox->gateway.jail = -1;
    sandbox_drain(sandbox, SIZE_MAX);
    jail_stop(&sandbox->live->jail);
    processes_release(&sandbox->live->processes);
    jobs_free(&sandbox->jobs);
}
