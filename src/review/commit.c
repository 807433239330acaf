#include "review/commit.h"

#include <stdio.h>
#include <sys/file.h>

#include "base/fault.h"
#include "base/home.h"
#include "base/io.h"
#include "base/text.h"

/* A record is the changes that undo one commit, in commits/SANDBOX/NUMBER. It outlives the
 * sandbox. The lock on "commits" lets one commit run at a time. */
struct records {
    int all, dir;
    string_list names; /* oldest first */
};

static void records_close(struct records *records)
{
    string_list_free(&records->names);
    close_fd(&records->dir);
    close_fd(&records->all);
}

static int records_open(struct records *records, const struct session *session, const char *name)
{
    auto_fd int store = open_dir(AT_FDCWD, session->store);
    TRY(store);
    TRY(sandbox_name_check(name));
    TRY(records->all = make_dir(store, "commits"));
    if (flock(records->all, LOCK_EX) < 0)
        return fail_errno("wait for another commit");
    records->dir = open_dir(records->all, name);
    if (records->dir >= 0)
        TRY(list_dir(records->dir, &records->names));
    string_list_sort(&records->names);
    return records->dir == -ENOENT ? 0 : records->dir < 0 ? records->dir : 0;
}

static int record(struct records *records, const struct session *session, const char *sandbox,
                  const change_list *actions, char name[2 * ID_LENGTH])
{
    scoped(changes_free) change_list reverse = {0};
    vec_each(action, actions)
        changes_add(&reverse, action->path, action->new, action->old, action->parent);
    auto_fd int draft = make_dir(session->scratch->dir, "record");
    TRY(draft);
    TRY(changes_write(&reverse, draft));
    if (records->dir < 0)
        TRY(records->dir = make_dir(records->all, sandbox));
    unsigned long last = records->names.count ? strtoul(*vec_last(&records->names), NULL, 10) : 0;
    format_into(name, 2 * ID_LENGTH, "%010lu", last + 1);
    if (renameat(session->scratch->dir, "record", records->dir, name) < 0)
        return fail_errno("keep what the commit overwrites");
    for (size_t i = 0; i + COMMITS_KEPT <= records->names.count; i++)
        remove_tree(records->dir, records->names.at[i]);
    return 0;
}

/* A relative path starts from the current directory if that is in the workspace, else from the
 * workspace. Dots are resolved as text, since the path may exist only in the sandbox. */
static char *resolve_path(const char *workspace, const char *given)
{
    auto_free char *here = getcwd(NULL, 0);
    const char *start = *given == '/' ? "" : here && path_below(here, workspace) ? here : workspace;
    auto_free char *joined = format_string("%s/%s", start, given);
    char *path = allocate(strlen(joined) + 2, 1), *end = path;
    for (char *rest = joined, *part; (part = strsep(&rest, "/"));) {
        if (strcmp(part, "..") == 0)
            *(end = end > path ? strrchr(path, '/') : path) = 0;
        else if (*part && strcmp(part, ".") != 0)
            end = stpcpy(stpcpy(end, "/"), part);
    }
    if (end == path)
        *end = '/';
    return path;
}

static int tell_keeper(deltabox *sandbox, const char *name, bool undone, const buffer *accepted)
{
    auto_message struct message request = {
        .body = json_pack("{ss ss sb}", "verb", "committed", "commit", name, "undone", undone)};
    buffer_add(&request.bytes, accepted->at, accepted->count);
    return handle_exchange(sandbox, &request, NULL);
}

static int commit(const struct commit_request *request, struct session *session,
                  struct records *records, struct commit_plan *plan)
{
    auto_strings string_list chosen = {0};
    char name[2 * ID_LENGTH] = "";
    TRY(session_fetch(session, request->sandbox, json_pack("{sb}", "commit", true)));
    vec_each(path, &request->paths)
        vec_push(&chosen, resolve_path(session->workspace, *path));
    TRY(commit_plan(session, &chosen, false, plan));
    if (plan->conflicts.count || request->dry_run)
        return 0;
    if (plan->written.count || plan->merged.count)
        TRY(record(records, session, request->name, &plan->actions, name));
    fault_point("commit-recorded");
    int result = commit_apply(&plan->actions);
    if (result < 0)
        return fail_context(result,
                            "the commit stopped part-way; repeat it, or take it back with --undo");
    return tell_keeper(request->sandbox, name, false, &plan->accepted);
}

static int undo(const struct commit_request *request, struct session *session,
                struct records *records, struct commit_plan *plan)
{
    if (!records->names.count)
        return fail(-ENOENT, "\"%s\" has no commit to undo", request->name);
    const char *name = *vec_last(&records->names);
    int dir = open_dir(records->dir, name);
    TRY(dir);
    auto_stash struct stash *stash = stash_adopt(dir);
    TRY(changes_read(&session->changes, stash));
    if (session->changes.count)
        session->workspace = copy_string(session->changes.at[0].path);
    TRY(commit_plan(session, &(string_list){0}, true, plan));
    if (plan->conflicts.count || request->dry_run)
        return 0;
    TRY(commit_apply(&plan->actions));
    if (request->sandbox)
        TRY(tell_keeper(request->sandbox, name, true, &plan->accepted));
    TRY(remove_tree(records->dir, name));
    unlinkat(records->all, request->name, AT_REMOVEDIR);
    return 0;
}

int commit_run(const struct commit_request *request, struct commit_plan *plan)
{
    scoped(session_close) struct session session;
    scoped(records_close) struct records records = {-1, -1, {0}};
    TRY(session_open(&session));
    TRY(records_open(&records, &session, request->name));
    return (request->undo ? undo : commit)(request, &session, &records, plan);
}

static json_t *paths_json(const string_list *paths, size_t most)
{
    json_t *list = json_array();
    for (size_t i = 0; i < paths->count && i < most; i++)
        json_array_append_new(list, bytes_json(paths->at[i], strlen(paths->at[i])));
    return list;
}

json_t *commit_json(const struct commit_plan *plan, size_t most)
{
    size_t done = plan->conflicts.count ? 0 : most;
    return json_pack("{so so so so}", "written", paths_json(&plan->written, done), "merged",
                     paths_json(&plan->merged, done), "conflicts",
                     paths_json(&plan->conflicts, most), "withheld",
                     paths_json(&plan->withheld, most));
}
