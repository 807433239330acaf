#include "review/lfs.h"

#include <stdio.h>
#include <sys/sendfile.h>

#include "base/io.h"
#include "review/refs.h"

static int copy_checked(int source, int draft, const char *name)
{
    enum { AT_ONCE = 1 << 30 };
    auto_vec buffer sum = {0};
    for (ssize_t put; (put = sendfile(draft, source, NULL, AT_ONCE));)
        if (put < 0)
            return fail_errno("copy the LFS object %s", name);
    lseek(draft, 0, SEEK_SET);
    TRY(program_read(GIT_ARGS("sha256sum"), draft, &sum));
    if (strncmp(sum.at, name, strlen(name)) != 0)
        return fail(-EBADMSG, "the LFS object %s is damaged", name);
    return fsync(draft) < 0 ? fail_errno("sync the LFS object %s", name) : 0;
}

static int receive(int git_dir, int dir, const char *name)
{
    const char *path = SHORT_TEXT("lfs/objects/%.2s/%.2s/%s", name, name + 2, name);
    if (faccessat(git_dir, path, F_OK, 0) == 0)
        return 0;
    auto_fd int source = open_at(dir, name, O_RDONLY);
    auto_fd int parent = make_parents_in_root(git_dir, path);
    TRY(source < 0 ? source : parent);
    const char *draft_name = SHORT_TEXT("%s.draft", name);
    auto_fd int draft = openat(parent, draft_name, O_RDWR | O_CREAT | O_TRUNC | O_CLOEXEC, 0666);
    int result = draft < 0 ? fail_errno("make %s", path) : copy_checked(source, draft, name);
    if (result == 0 && renameat(parent, draft_name, parent, name) < 0)
        result = fail_errno("rename %s", path);
    unlinkat(parent, draft_name, 0);
    return result;
}

static int visit(void *git_dir, int dir, const struct dirent64 *entry)
{
    if (is_oid(entry->d_name) && strlen(entry->d_name) == OID_SIZE - 1)
        return receive(*(int *)git_dir, dir, entry->d_name);
    auto_fd int inner = open_dir(dir, entry->d_name);
    return inner < 0 ? 0 : each_name(inner, visit, git_dir);
}

int lfs_receive(const char *mirror, const char *git_dir)
{
    auto_free char *path = format_string("%s/lfs/objects", mirror);
    auto_fd int objects = open_dir(AT_FDCWD, path);
    if (objects < 0)
        return 0;
    auto_fd int dir = open_dir(AT_FDCWD, git_dir);
    TRY(dir);
    return each_name(objects, visit, &dir);
}
