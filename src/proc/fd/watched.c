#include "proc/fd/watched.h"

#include <search.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>

#include "base/io.h"
#include "store/hash.h"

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
    auto_fd int parent = !S_ISDIR(status.st_mode) ? open_parent_in_root(root, path, O_PATH) : -1;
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
    bool is_file;     /* so a directory lists its number, and other names need no look */
};

static bool is_at(const struct search *search, const char *path)
{
    struct identity found = identify(search->root, path);
    return by_identity(&found, &search->wanted) == 0;
}

static char *search_below(struct search *search, const char *dir, int depth);

struct listing {
    struct search *search;
    const char *dir;
    string_list subdirs;
    char *found;
};

static int look_at(void *context, int dir, const struct dirent64 *entry)
{
    (void)dir;
    struct listing *listing = context;
    struct search *search = listing->search;
    bool may_be = !search->is_file || entry->d_ino == search->wanted.inode;
    if (!search->left)
        return -ENOENT;
    search->left--;
    auto_free char *path =
        may_be || may_be_dir(entry) ? format_string("%s/%s", listing->dir, entry->d_name) : NULL;
    if (may_be && is_at(search, path))
        return listing->found = copy_string(path), -EEXIST;
    if (may_be_dir(entry) && strcmp(path, search->done) != 0)
        vec_push(&listing->subdirs, copy_string(path));
    return 0;
}

static char *search_below(struct search *search, const char *dir, int depth)
{
    auto_fd int fd = depth < SEARCH_DEPTH_MAX ? open_in_root(search->root, dir, O_DIRECTORY) : -1;
    struct listing listing = {search, dir, {0}, NULL};
    if (fd >= 0)
        each_name(fd, look_at, &listing);
    for (size_t i = 0; i < listing.subdirs.count && !listing.found && search->left; i++)
        listing.found = search_below(search, listing.subdirs.at[i], depth + 1);
    string_list_free(&listing.subdirs);
    return listing.found;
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
    struct search search = {root, {device, inode}, SEARCHED_MAX, "", false};
    struct note **note = tfind(&search.wanted, &watched->notes, by_identity);
    if (!note || is_at(&search, (*note)->path))
        return note ? (*note)->path : NULL;
    auto_free char *moved = search_around(&search, (*note)->path);
    return moved ? remember(watched, search.wanted, moved) : NULL;
}

/* A search that found nothing is noted by a mark of the old path, and is not made again. */
const char *watched_find_moved(struct watched *watched, int root, const char *old_path,
                               uint64_t inode)
{
    struct search search = {root, {0, inode}, SEARCHED_MAX, "", true};
    auto_free char *dir = copy_string(old_path);
    for (char *slash; !search.wanted.device && (slash = strrchr(dir, '/'));) {
        *slash = 0;
        search.wanted.device = identify(root, *dir ? dir : "/").device;
    }
    struct note **note = tfind(&search.wanted, &watched->notes, by_identity);
    if (note && is_at(&search, (*note)->path))
        return (*note)->path;
    const char *missed = SHORT_TEXT("?%lx", checksum(old_path, strlen(old_path), 0));
    if (note && strcmp((*note)->path, missed) == 0)
        return NULL;
    auto_free char *found = search_around(&search, old_path);
    const char *noted = remember(watched, search.wanted, found ? found : missed);
    return found ? noted : NULL;
}
