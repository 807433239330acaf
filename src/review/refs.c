#include "review/refs.h"

#include "base/io.h"
#include "fs/tree/paths.h"

static int by_name(const void *a, const void *b)
{
    return strcmp(((const struct ref *)a)->name, ((const struct ref *)b)->name);
}

int refs_read(const struct git *git, struct refs *refs)
{
    static const char format[] = "--format=%(objectname) %(refname) %(symref)";
    TRY(git_run(git, GIT_ARGS("for-each-ref", format), NULL, &refs->text));
    size_t at = 0;
    for (char *line; (line = next_piece(&refs->text, &at, '\n'));) {
        const char *oid = strsep(&line, " "), *name = strsep(&line, " ");
        if (line && !*line)
            vec_push(&refs->all, (struct ref){name, oid});
    }
    if (refs->all.count)
        qsort(refs->all.at, refs->all.count, sizeof *refs->all.at, by_name);
    return 0;
}

void refs_free(struct refs *refs)
{
    vec_free(&refs->all);
    vec_free(&refs->text);
}

const struct ref *refs_find(const struct refs *refs, const char *name)
{
    return refs->all.count ? bsearch(&(struct ref){.name = name}, refs->all.at, refs->all.count,
                                     sizeof *refs->all.at, by_name)
                           : NULL;
}

const char *refs_value(const struct refs *refs, const char *name)
{
    const struct ref *ref = refs_find(refs, name);
    return ref ? ref->oid : "";
}

bool ref_names_clash(const char *a, const char *b)
{
    return strcmp(a, b) != 0 && (path_below(a, b) || path_below(b, a));
}

bool is_branch(const char *name)
{
    return path_below(name, "refs/heads");
}

bool is_oid(const char *text)
{
    size_t length = strspn(text, "0123456789abcdef");
    return !text[length] && (length == 40 || length == 64);
}

char *read_line(const char *dir, const char *name)
{
    auto_free char *path = format_string("%s/%s", dir, name);
    char line[PATH_MAX] = "";
    auto_fd int fd = open_at(AT_FDCWD, path, O_RDONLY | O_NONBLOCK);
    return read(fd, line, sizeof line - 1) < 0 ? NULL : must(strndup(line, strcspn(line, "\r\n")));
}

/* With a reftable, the file only says that it is not to be read. */
static int ask_for_head(const struct git *checkout, char **name)
{
    auto_vec buffer text = {0};
    int code = git_ask(checkout, GIT_ARGS("symbolic-ref", "-q", "HEAD"), NULL, &text);
    TRY(code == 1 ? git_run(checkout, GIT_ARGS("rev-parse", "HEAD"), NULL, &text)
                  : git_checked(code));
    *name = must(strndup(text.at, strcspn(text.at, "\n")));
    return 0;
}

int head_read(const struct git *checkout, const struct refs *refs, struct head *head)
{
    auto_free char *line = read_line(checkout->dir, "HEAD");
    if (line && strcmp(line, "ref: refs/heads/.invalid") == 0)
        TRY(ask_for_head(checkout, &head->name));
    else
        head->name = copy_string(!line ? "" : strncmp(line, "ref: ", 5) == 0 ? line + 5 : line);
    if (!is_branch(head->name) && !is_oid(head->name))
        *head->name = 0;
    format_into(head->commit, OID_SIZE, "%s",
                is_oid(head->name) ? head->name : refs_value(refs, head->name));
    return 0;
}

void head_free(struct head *head)
{
    free(head->name);
}

char *checkout_rebases(const char *git_dir)
{
    char *branch = read_line(git_dir, "rebase-merge/head-name");
    return branch ? branch : read_line(git_dir, "rebase-apply/head-name");
}

bool checkout_is_busy(const char *git_dir)
{
    static const char *const signs[] = {"rebase-merge",     "rebase-apply", "MERGE_HEAD",
                                        "CHERRY_PICK_HEAD", "REVERT_HEAD",  "BISECT_LOG"};
    auto_fd int dir = open_at(AT_FDCWD, git_dir, O_PATH);
    for (size_t i = 0; i < COUNT(signs); i++)
        if (faccessat(dir, signs[i], F_OK, 0) == 0)
            return true;
    return false;
}

void checkouts_list(const char *git_dir, string_list *names)
{
    auto_free char *path = path_resolve(git_dir, "worktrees");
    auto_fd int dir = open_dir(AT_FDCWD, path);
    auto_strings string_list found = {0};
    vec_push(names, copy_string(""));
    if (dir >= 0)
        list_subdirs(dir, &found);
    string_list_sort(&found);
    vec_each(name, &found)
        vec_push(names, format_string("/worktrees/%s", *name));
}

int is_ancestor(const struct git *git, const char *older, const char *newer)
{
    if (strcmp(older, newer) == 0)
        return 1;
    /* An object that is missing or no commit is nobody's ancestor. */
    int code = git_ask(git, GIT_ARGS("merge-base", "--is-ancestor", older, newer), NULL, NULL);
    return code < 0 ? code : code == 0;
}

int is_reachable(const struct git *git, const char *commit, const struct refs *from,
                 const char *prefix)
{
    auto_vec buffer tips = {0};
    auto_vec buffer beyond = {0};
    vec_each(ref, &from->all)
        if (strncmp(ref->name, prefix, strlen(prefix)) == 0)
            buffer_print(&tips, "^%s\n", ref->oid);
    if (!tips.count)
        return 0;
    int code = git_ask(git, GIT_ARGS("rev-list", "-1", commit, "--ignore-missing", "--stdin"),
                       &tips, &beyond);
    return code < 0 ? code : code == 0 && !beyond.count;
}
