#include "review/session.h"

#include <sys/file.h>

#include "base/home.h"
#include "base/io.h"
#include "fs/compare/change_files.h"
#include "fs/tree/paths.h"

#define SCRATCHES "scratch"

int session_open(struct session *session)
{
    *session = (struct session){.scratches = -1};
    TRY(home_find(&session->store));
    auto_fd int store = open_dir(AT_FDCWD, session->store);
    TRY(store);
    TRY(session->scratches = make_dir(store, SCRATCHES));
    TRY(blob_dir_create_scratch(session->scratches, &session->scratch));
    session->scratch_path =
        format_string("%s/" SCRATCHES "/%s", session->store, session->scratch->name);
    session->host = blob_dir_adopt(NULL, open_at(AT_FDCWD, "/", O_PATH));
    return session->host->dir < 0 ? session->host->dir : 0;
}

void session_close(struct session *session)
{
    changes_free(&session->changes);
    if (session->scratch)
        remove_tree(session->scratches, session->scratch->name);
    blob_dir_release(&session->scratch);
    blob_dir_release(&session->host);
    blob_dir_release(&session->inside);
    if (session->scratches >= 0)
        blob_dir_sweep(session->scratches);
    close_fd(&session->scratches);
    host_settings_free(&session->settings);
    string_list_free(&session->paths);
    string_list_free(&session->excluded);
    free(session->scratch_path);
    free(session->store);
    free(session->name);
    free(session->workspace);
}

int session_begin(struct session *session, deltabox *sandbox)
{
    auto_vec buffer workspace = {0};
    TRY(session_open(session));
    session->name = copy_string(sandbox->name);
    auto_fd int dir = handle_open_dir(sandbox);
    if (dir < 0 || read_file(dir, SANDBOX_WORKSPACE, &workspace) < 0)
        return fail(-ENOENT, "there is no sandbox \"%s\"", sandbox->name);
    session->workspace = copy_string(workspace.at);
    session->is_off_host = strcmp(workspace.at, EMPTY_WORKSPACE) == 0 ||
                           faccessat(dir, SANDBOX_IMAGE_WORKSPACE, F_OK, 0) == 0;
    /* Its patch is the same whoever asks for it. */
    if (session->is_off_host)
        return session->settings.global_ignores = copy_string(""), 0;
    return host_ignores_read(&session->settings, session->workspace);
}

/* A relative path starts from the current directory if that is in the workspace, else from the
 * workspace. Dots are resolved as text, since the path may exist only in the sandbox. */
static void add_paths(const struct session *session, const string_list *given, string_list *paths,
                      buffer *packed)
{
    auto_free char *here = session->is_off_host ? NULL : getcwd(NULL, 0);
    const char *start = here && path_below(here, session->workspace) ? here : session->workspace;
    vec_each(path, given) {
        vec_push(paths, path_resolve(start, *path));
        buffer_add_string(packed, *vec_last(paths));
    }
}

/* Rootless, a keeper's ids are those of its namespace, and all that it hands out is the user's. */
static void adopt_owners(const change_list *changes)
{
    uid_t user = geteuid();
    gid_t group = getegid();
    vec_each(change, changes) {
        change->old->uid = change->new->uid = user;
        change->old->gid = change->new->gid = group;
    }
}

int session_fetch(struct session *session, deltabox *sandbox, const struct question *question)
{
    const struct scope *scope = question->scope ? question->scope : &(struct scope){0};
    json_t *body = json_pack("{ss si si sb}", "verb", "changes", "purpose", question->purpose,
                             "paths", (int)scope->paths.count, "ignored", scope->with_ignored);
    body = with_text(body, "from", question->from ? question->from : "base");
    body = with_text(body, "to", question->to ? question->to : "now");
    auto_message struct message request = {.body = body, .fds = {-1, -1}, .fd_count = 2};
    auto_message struct message reply = {0};
    buffer_add_string(&request.bytes, session->settings.global_ignores);
    buffer_add_string(&request.bytes, question->repository ? question->repository : "");
    session->with_ignored = scope->with_ignored;
    add_paths(session, &scope->paths, &session->paths, &request.bytes);
    add_paths(session, &scope->excluded, &session->excluded, &request.bytes);
    TRY(request.fds[0] = open_dir(session->scratch->dir, "."));
    TRY(request.fds[1] = open_at(AT_FDCWD, "/", O_PATH));
    TRY(handle_exchange(sandbox, &request, &reply));
    if (reply.fd_count)
        session->inside = blob_dir_adopt(NULL, take_fd(&reply.fds[0]));
    TRY(changes_read(&session->changes, session->scratch));
    if (geteuid() != 0)
        adopt_owners(&session->changes);
    return 0;
}

int session_compare(struct session *session, deltabox *sandbox, const struct question *question)
{
    TRY(session_begin(session, sandbox));
    return session_fetch(session, sandbox, question);
}

static bool is_scratch(const char *path)
{
    return path_below(path, "/tmp") || path_below(path, "/run") || path_below(path, "/dev");
}

int session_explain_empty_diff(const struct session *session, deltabox *sandbox,
                               const struct question *question)
{
    static const char advice[] = "To compare a directory of the image, create the sandbox with "
                                 "--image-workspace DIR (in a policy: image_workspace)";
    if (session->changes.count || strcmp(session->workspace, EMPTY_WORKSPACE) != 0)
        return 0;
    scoped(session_close) struct session all;
    TRY(session_compare(
        &all, sandbox, &(struct question){FOR_STATUS, .from = question->from, .to = question->to}));
    vec_each(change, &all.changes)
        if (change->kind == CHANGE_OUTSIDE && !is_scratch(change->path))
            return fail(-ENODATA,
                        "\"%s\" has changed %.200s, but was made from an image with no workspace, "
                        "so a diff shows nothing. %s",
                        session->name, change->path, advice);
    notify("\"%s\" was made from an image with no workspace, so a diff shows only " EMPTY_WORKSPACE
           ". %s",
           session->name, advice);
    return 0;
}

const char *session_path(const struct session *session, const char *path)
{
    const char *rest = session->workspace ? path_below(path, session->workspace) : NULL;
    return !rest ? path : *rest ? rest + 1 : ".";
}

int session_make_repository(const struct session *session)
{
    auto_fd int objects = make_dir(session->scratch->dir, "objects");
    auto_fd int refs = make_dir(session->scratch->dir, "refs");
    TRY(objects < 0 ? objects : refs);
    return write_file(session->scratch->dir, "HEAD", "ref: refs/heads/new\n");
}

int session_lock(const struct session *session)
{
    auto_fd int store = open_dir(AT_FDCWD, session->store);
    TRY(store);
    auto_fd int records = make_dir(store, HOME_COMMITS);
    TRY(records);
    return flock(records, LOCK_EX) < 0 ? fail_errno("wait for another commit") : take_fd(&records);
}

int root_entry(struct blob_dir *root, const char *path, struct node **ret)
{
    return tree_entry(root, NULL, path, ret);
}
