#include "proc/fd/watched.h"

#include <search.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>

#include "base/io.h"

enum { NOTED_MAX = 1 << 20, SEARCHED_MAX = 200000, SEARCH_DEPTH_MAX = 64 };

struct identity {
    uint64_t device, inode;
};

struct note {
    struct identity identity;
    char path[];
};

struct watched {
    void *notes;
    size_t count;
};

struct watched *watched_new(void)
{
    return allocate(1, sizeof(struct watched));
}

void watched_free(struct watched *watched)
{
    if (watched)
        tdestroy(watched->notes, free);
    free(watched);
}

static int by_identity(const void *a, const void *b)
{
    return memcmp(a, b, sizeof(struct identity));
}

/* On an overlay, stat can give a file the numbers of another layer. Those of a watch are its
 * directory's device and the inode in fdinfo. */
static struct identity identify(int root, const char *path)
{
    static buffer info;
    struct stat status;
    auto_fd int fd = open_in_root(root, path, O_PATH);
    if (fd < 0 || fstat(fd, &status) < 0 ||
        read_file(AT_FDCWD, SHORT_TEXT("/proc/self/fdinfo/%d", fd), &info) < 0)
        return (struct identity){0};
    auto_fd int parent = S_ISREG(status.st_mode) ? open_parent_in_root(root, path, O_PATH) : -1;
    if (parent >= 0)
        fstat(parent, &status);
    const char *inode = strstr(info.at, "\nino:");
    return (struct identity){(uint64_t)major(status.st_dev) << 20 | minor(status.st_dev),
                             inode ? strtoull(inode + strlen("\nino:"), NULL, 10) : 0};
}

static const char *remember(struct watched *watched, struct identity identity, const char *path)
{
    struct note *note = allocate(1, sizeof *note + strlen(path) + 1);
    note->identity = identity;
    memcpy(note->path, path, strlen(path) + 1);
    struct note **slot = must(tsearch(note, &watched->notes, by_identity));
    if (*slot == note)
        watched->count++;
    else
        free(*slot);
    return (*slot = note)->path;
}

void watched_note(struct watched *watched, int root, int fd)
{
    char path[PATH_MAX];
    if (watched->count < NOTED_MAX && read_link(AT_FDCWD, FD_PATH(fd), path) == 0)
        remember(watched, identify(root, path), path);
}

struct search {
    int root;
    struct identity wanted;
    size_t left;
    const char *done; /* a directory that has been searched */
};

static bool is_at(const struct search *search, const char *path)
{
    struct identity found = identify(search->root, path);
    return by_identity(&found, &search->wanted) == 0;
}

static char *search_below(struct search *search, const char *dir, int depth)
{
    auto_fd int fd = depth < SEARCH_DEPTH_MAX ? open_in_root(search->root, dir, O_DIRECTORY) : -1;
    auto_strings string_list names = {0};
    if (fd < 0 || list_dir(fd, &names) < 0)
        return NULL;
    char *found = NULL;
    for (size_t i = 0; i < 2 * names.count && !found && search->left; i++, search->left--) {
        auto_free char *path =
            format_string("%s/%s", dir, names.at[i < names.count ? i : i - names.count]);
        if (i < names.count)
            found = is_at(search, path) ? copy_string(path) : NULL;
        else if (strcmp(path, search->done) != 0)
            found = search_below(search, path, depth + 1);
    }
    return found;
}

/* In ever wider circles, for as long as they stay on its mount. */
static char *search_around(struct search *search, const char *old_path)
{
    auto_free char *dir = copy_string(old_path);
    auto_free char *done = copy_string("");
    for (char *slash, *found; (slash = strrchr(dir, '/')) && slash > dir;) {
        *slash = 0;
        uint64_t device = identify(search->root, dir).device;
        search->done = done;
        if (device && device != search->wanted.device)
            break;
        if ((found = search_below(search, dir, 0)))
            return found;
        free(done);
        done = copy_string(dir);
    }
    return NULL;
}

const char *watched_find(struct watched *watched, int root, uint64_t device, uint64_t inode)
{
    struct search search = {root, {device, inode}, SEARCHED_MAX, ""};
    struct note **note = tfind(&search.wanted, &watched->notes, by_identity);
    if (!note || is_at(&search, (*note)->path))
        return note ? (*note)->path : NULL;
    auto_free char *moved = search_around(&search, (*note)->path);
    return moved ? remember(watched, search.wanted, moved) : NULL;
}
