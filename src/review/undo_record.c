#include "review/undo_record.h"

#include <stdio.h>
#include <sys/mman.h>

#include "base/io.h"
#include "base/text.h"
#include "fs/compare/apply.h"
#include "fs/compare/change_files.h"

#define REPOSITORIES "repositories"
#define REACHED "reached"

int undo_record_begin(struct undo_record *record, const struct session *session)
{
    TRY(record->all = session_lock(session));
    record->dir = open_dir(record->all, session->name);
    if (record->dir >= 0)
        TRY(list_dir(record->dir, &record->names));
    string_list_sort(&record->names);
    return record->dir == -ENOENT ? 0 : record->dir < 0 ? record->dir : 0;
}

void undo_record_end(struct undo_record *record)
{
    if (record->reached)
        munmap(record->reached, record->actions);
    string_list_free(&record->names);
    close_fd(&record->dir);
    close_fd(&record->all);
}

static void pack_repository(buffer *words, const struct repository *repository)
{
    pack_strings(words, GIT_ARGS("R", repository->path));
    vec_each(commit, &repository->footings)
        pack_strings(words, GIT_ARGS("f", *commit));
    vec_each(step, &repository->steps)
        if (step->target)
            pack_strings(words, GIT_ARGS("r", step->target, step->old, step->new));
    vec_each(each, &repository->checkouts) {
        pack_strings(words, GIT_ARGS("c", each->name, each->work_tree ? each->work_tree : "",
                                     each->before.name, each->before.commit, each->after.name,
                                     each->after.commit));
        vec_each(edit, &each->edits)
            pack_strings(words, GIT_ARGS("e", edit->path, edit->old, edit->new));
    }
}

static int write_new(int dir, const char *name, const void *data, size_t size)
{
    auto_fd int fd = open_at(dir, name, O_WRONLY | O_CREAT);
    TRY(fd);
    return write_all(fd, data, size);
}

static int fill(int dir, const struct review *review)
{
    scoped(changes_free) change_list reverse = {0};
    auto_vec buffer words = {0};
    auto_free char *zeros = allocate(review->files.actions.count, 1);
    vec_each(action, &review->files.actions)
        changes_add(&reverse, action->path, action->new, action->old, action->parent);
    buffer_add_string(&words, review->session.workspace);
    vec_each(repository, &review->repositories)
        if (repository_acts(repository))
            pack_repository(&words, repository);
    TRY(changes_write(&reverse, dir));
    TRY(write_new(dir, REPOSITORIES, words.at, words.count));
    TRY(write_new(dir, REACHED, zeros, reverse.count));
    auto_strings string_list names = {0};
    TRY(list_dir(dir, &names));
    vec_push(&names, copy_string("."));
    return sync_all(dir, &names);
}

static int map_reached(struct undo_record *record, int dir, size_t actions)
{
    auto_fd int fd = open_at(dir, REACHED, O_RDWR);
    TRY(fd);
    void *mapped = actions ? mmap(NULL, actions, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0) : NULL;
    if (mapped == MAP_FAILED)
        return fail_errno("map the record");
    record->reached = mapped;
    record->actions = actions;
    return 0;
}

int undo_record_write(struct undo_record *record, const struct review *review)
{
    const struct session *session = &review->session;
    auto_fd int draft = make_dir(session->scratch->dir, "record");
    TRY(draft);
    TRY(fill(draft, review));
    TRY(map_reached(record, draft, review->files.actions.count));
    bool is_first = record->dir < 0;
    if (is_first)
        TRY(record->dir = make_dir(record->all, session->name));
    unsigned long last = record->names.count ? strtoul(*vec_last(&record->names), NULL, 10) : 0;
    format_into(record->name, sizeof record->name, "%010lu", last + 1);
    if (renameat(session->scratch->dir, "record", record->dir, record->name) < 0 ||
        fsync(record->dir) < 0 || (is_first && fsync(record->all) < 0))
        return fail_errno("keep what the commit overwrites");
    for (size_t i = 0; i + COMMITS_KEPT <= record->names.count; i++)
        remove_tree(record->dir, record->names.at[i]);
    return 0;
}

static struct head head_of(const char *name, const char *commit)
{
    struct head head = {copy_string(name), ""};
    format_into(head.commit, OID_SIZE, "%s", commit);
    return head;
}

/* Returns how many words it took, or 0 if they make no sense. */
static size_t unpack_row(repository_list *repositories, char *const *word, size_t left)
{
    struct repository *last = repositories->count ? vec_last(repositories) : NULL;
    if (*word[0] == 'R' && left >= 2) {
        char *path = copy_string(word[1]);
        vec_push(repositories,
                 (struct repository){path, NO_PARENT, .ours = {path, .is_hosts = true}});
        return 2;
    }
    if (*word[0] == 'f' && left >= 2 && last)
        return vec_push(&last->footings, copy_string(word[1])), 2;
    if (*word[0] == 'r' && left >= 4 && last) {
        struct ref_step *step = repository_add_step(last, REF_MOVED, word[1], NULL);
        step_write(last, step, word[1], word[3]);
        format_into(step->old, OID_SIZE, "%s", word[2]);
        return 4;
    }
    if (*word[0] == 'c' && left >= 7 && last) {
        vec_push(&last->checkouts, (struct checkout){copy_string(word[1]),
                                                     *word[2] ? copy_string(word[2]) : NULL,
                                                     head_of(word[3], word[4]),
                                                     head_of(word[5], word[6]),
                                                     {0}});
        return 7;
    }
    if (*word[0] != 'e' || left < 4 || !last || !last->checkouts.count)
        return 0;
    edits_add(&vec_last(&last->checkouts)->edits, word[1], word[2], word[3]);
    return 4;
}

static int read_repositories(int dir, struct review *review)
{
    auto_vec buffer text = {0};
    auto_vec string_list words = {0};
    TRY(read_file(dir, REPOSITORIES, &text));
    unpack_strings(&text, &words);
    review->session.workspace = copy_string(text.at);
    for (size_t at = 1, taken; at < words.count; at += taken)
        if (!(taken = unpack_row(&review->repositories, words.at + at, words.count - at)))
            return fail(-EBADMSG, "the record of the commit is damaged");
    return 0;
}

int undo_record_read(struct undo_record *record, struct review *review, buffer *reached)
{
    struct session *session = &review->session;
    if (!record->names.count)
        return fail(-ENOENT, "\"%s\" has no commit to undo", session->name);
    format_into(record->name, sizeof record->name, "%s", *vec_last(&record->names));
    int dir = open_dir(record->dir, record->name), version;
    TRY(dir);
    auto_blob_dir struct blob_dir *blobs = blob_dir_adopt(NULL, dir);
    TRY(version = changes_read(&session->changes, blobs));
    if (version == 1) {
        session->workspace = copy_string(session->changes.count ? session->changes.at->path : "/");
        return version;
    }
    TRY(read_file(dir, REACHED, reached));
    TRY(read_repositories(dir, review));
    return version;
}

int undo_record_remove(const struct undo_record *record, const struct session *session)
{
    if (renameat(record->dir, record->name, session->scratch->dir, "undone") < 0)
        return fail_errno("remove the record of the commit");
    unlinkat(record->all, session->name, AT_REMOVEDIR);
    return 0;
}
