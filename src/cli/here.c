#include "cli/here.h"

#include "base/home.h"
#include "base/io.h"

struct candidate {
    const char *name;
    int64_t used; /* nanoseconds since the epoch */
};

static int compare_by_use(const void *first, const void *second)
{
    const struct candidate *a = first, *b = second;
    return a->used == b->used ? strcmp(a->name, b->name) : a->used > b->used ? -1 : 1;
}

static bool belongs_to(const char *here, int sandboxes, struct candidate *candidate)
{
    struct stat status;
    auto_vec buffer workspace = {0};
    auto_fd int dir = sandbox_dir_open(sandboxes, candidate->name);
    if (dir < 0 || is_saved_template(candidate->name) ||
        read_file(dir, SANDBOX_WORKSPACE, &workspace) < 0 || !workspace.count ||
        !path_below(here, workspace.at) || faccessat(dir, SANDBOX_IMAGE_WORKSPACE, F_OK, 0) == 0 ||
        fstatat(dir, SANDBOX_WORKSPACE, &status, 0) < 0)
        return false;
    candidate->used = nanoseconds_of(status.st_mtim);
    return true;
}

static int open_sandboxes(void)
{
    auto_free char *store = NULL;
    TRY(home_find(&store));
    auto_free char *path = format_string("%s/" HOME_SANDBOXES, store);
    return open_dir(AT_FDCWD, path);
}

int sandboxes_here(string_list *names)
{
    auto_free char *here = getcwd(NULL, 0);
    if (!here)
        return fail_errno("cannot find the current directory");
    auto_fd int sandboxes = open_sandboxes();
    if (sandboxes < 0)
        return sandboxes == -ENOENT ? 0 : sandboxes;
    auto_strings string_list all = {0};
    auto_vec VEC(struct candidate) found = {0};
    TRY(list_dir(sandboxes, &all));
    vec_each(name, &all) {
        struct candidate candidate = {.name = *name};
        if (belongs_to(here, sandboxes, &candidate))
            vec_push(&found, candidate);
    }
    if (found.count)
        qsort(found.at, found.count, sizeof *found.at, compare_by_use);
    vec_each(candidate, &found)
        vec_push(names, copy_string(candidate->name));
    return 0;
}

bool sandbox_exists(const char *name)
{
    auto_fd int sandboxes = open_sandboxes();
    auto_fd int dir = sandbox_dir_open(sandboxes, name);
    return dir >= 0;
}
