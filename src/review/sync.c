/* Brings the host's later edits and commits into a sandbox: a commit with the sides exchanged. Git
 * works on the mirror, and what it changes there becomes file actions like the rest. The keeper
 * makes them all, after a checkpoint. */
#include <time.h>

#include "base/fields.h"
#include "base/io.h"
#include "fs/compare/change_files.h"
#include "fs/tree/paths.h"
#include "review/ref_apply.h"
#include "review/review.h"

struct syncer {
    struct review *review;
    change_list learned; /* git's files as the base is to have them */
};

static void syncer_free(struct syncer *syncer)
{
    changes_free(&syncer->learned);
}

/* Files of the sandbox that belong to git are marked as settings, and get a closer check. */
static int put(struct syncer *syncer, const char *path, const struct node *new)
{
    auto_node struct node *old = NULL;
    TRY(root_entry(syncer->review->session.inside, path, &old));
    changes_add(&syncer->review->files.actions, path, old, new, NO_PARENT)->kind = CHANGE_SETTING;
    return 0;
}

/* Writes a ref or a HEAD as git would, and has the base know it too. */
static int put_ref(struct syncer *syncer, const char *git_dir, const char *name, const char *value)
{
    auto_free char *path = format_string("%s/%s", git_dir, name);
    auto_free char *line = format_string("%s%s\n", is_oid(value) ? "" : "ref: ", value);
    auto_node struct node *file = node_new(strrchr(path, '/') + 1, S_IFREG | 0644);
    file->size = (off_t)strlen(line);
    node_set_bytes(file, line);
    changes_add(&syncer->learned, path, file, file, NO_PARENT);
    return put(syncer, path, file);
}

static int put_from_mirror(struct syncer *syncer, const struct repository *repository,
                           const char *within)
{
    const struct session *session = &syncer->review->session;
    auto_free char *from =
        format_string("%s%s", path_below(repository->mirror, session->scratch_path), within);
    auto_free char *path = format_string("%s%s", repository->path, within);
    auto_node struct node *file = NULL;
    TRY(root_entry(session->scratch, from, &file));
    file->mode |= S_IRUSR | S_IRGRP | S_IROTH;
    return put(syncer, path, file);
}

static int put_checkout(struct syncer *syncer, const struct repository *repository,
                        const struct checkout *checkout)
{
    auto_free char *dir = format_string("%s%s", repository->path, checkout->name);
    auto_free char *index = format_string("%s/index", checkout->name);
    auto_free char *hosts_path = path_resolve(dir, "index");
    auto_node struct node *hosts = NULL;
    if (checkout->edits.count) {
        TRY(put_from_mirror(syncer, repository, index));
        TRY(root_entry(syncer->review->session.host, hosts_path, &hosts));
        changes_add(&syncer->learned, hosts_path, hosts, hosts, NO_PARENT);
    }
    return strcmp(checkout->before.name, checkout->after.name) == 0
               ? 0
               : put_ref(syncer, dir, "HEAD", checkout->after.name);
}

/* Git looks for a pack by its index, so that comes second. */
static int put_repository(struct syncer *syncer, const struct repository *repository)
{
    auto_free char *pack = NULL;
    auto_free char *reftable = path_resolve(repository->mirror, "reftable");
    if (access(reftable, F_OK) == 0)
        return fail(-ENOTSUP, "sync cannot write refs that are kept in a reftable");
    TRY(repository_receive(repository, &syncer->review->session, &pack));
    vec_each(checkout, &repository->checkouts) {
        auto_free char *dir = NULL;
        struct git git = git_of_checkout(&repository->ours, checkout->name, &dir);
        TRY(staging_apply(&git, &checkout->edits));
    }
    for (int i = 0; pack && i < 2; i++)
        TRY(put_from_mirror(syncer, repository,
                            SHORT_TEXT("/objects/pack/%s.%s", pack, i ? "idx" : "pack")));
    vec_each(step, &repository->steps)
        if (step->target)
            TRY(put_ref(syncer, repository->path, step->target, step->new));
    vec_each(checkout, &repository->checkouts)
        TRY(put_checkout(syncer, repository, checkout));
    return 0;
}

static int write_list(const struct session *session, const char *name, const change_list *changes)
{
    auto_fd int dir = make_dir(session->scratch->dir, name);
    TRY(dir);
    return changes_write(changes, dir);
}

/* With the host's times, make could take what it built from the old files for newer. */
static void give_present_time(const change_list *actions)
{
    struct timespec now;
    clock_gettime(CLOCK_REALTIME_COARSE, &now);
    vec_each(action, actions) {
        /* An index must not get newer, or git would trust the entries that it knew to be in doubt.
         */
        bool is_index = action->kind == CHANGE_SETTING && action->old->mode &&
                        strcmp(action->new->name, "index") == 0;
        if (action->new->mode)
            action->new->mtime = is_index ? action->old->mtime : now;
    }
}

static bool has_news(const struct review *review)
{
    const change_list *changes = &review->session.changes;
    for (size_t i = 0; i < changes->count; i++)
        if (review->files.accepted.at[i] && (!node_is_dir(changes->at[i].new) ||
                                             changes->at[i].old->mode != changes->at[i].new->mode))
            return true;
    vec_each(repository, &review->repositories)
        if (repository_acts(repository))
            return true;
    return false;
}

static int hand_over(struct syncer *syncer, deltabox *sandbox)
{
    struct review *review = syncer->review;
    auto_message struct message request = {.body = json_pack("{ss}", "verb", "synced"),
                                           .fd_count = 1};
    auto_message struct message reply = {0};
    TRY(request.fds[0] = open_dir(review->session.scratch->dir, "."));
    give_present_time(&review->files.actions);
    TRY(write_list(&review->session, "actions", &review->files.actions));
    TRY(write_list(&review->session, "learned", &syncer->learned));
    buffer_add(&request.bytes, review->files.accepted.at, review->files.accepted.count);
    TRY(handle_exchange(sandbox, &request, &reply));
    format_into(review->checkpoint, DELTABOX_ID_SIZE, "%s", field_text(reply.body, "checkpoint"));
    review->is_files_only = field_flag(reply.body, "files_only");
    review->is_done = true;
    return 0;
}

int review_sync(const struct review_request *request, struct review *review)
{
    scoped(syncer_free) struct syncer syncer = {review, {0}};
    struct session *session = &review->session;
    TRY(session_begin(session, request->sandbox));
    auto_fd int lock = session_lock(session);
    TRY(lock);
    TRY(session_fetch(session, request->sandbox,
                      &(struct question){FOR_SYNC, .scope = &request->scope}));
    TRY(review_plan(request, &(struct plan_rules){.merger.is_sync = true, .only_asks = true},
                    review));
    if (review->files.counts[FATE_CONFLICT] || request->dry_run)
        return 0;
    vec_each(repository, &review->repositories)
        if (repository_acts(repository))
            review_note_result(review, repository, put_repository(&syncer, repository));
    return has_news(review) ? hand_over(&syncer, request->sandbox) : 0;
}
