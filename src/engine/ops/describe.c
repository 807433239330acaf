#include "engine/ops/describe.h"

#include <mntent.h>

#include "base/fields.h"
#include "base/home.h"
#include "base/host.h"
#include "base/io.h"
#include "base/view.h"
#include "fs/oci/image.h"
#include "fs/tree/walk.h"
#include "jail/host_view.h"
#include "store/hash.h"

/* Each name counts as one, and so does each page of a file that is read. */
enum { COST_MAX = 256 };
enum { FRAME_NAMES_MAX = 2048 };

enum detail {
    IDENTITY,     /* which file it is, and who may use it */
    LAST_CHANGE,  /* and when anything of it changed */
    LAST_READING, /* and when it was read */
};

/* What is missing is described as that. A new file can have the inode number of the last. */
static struct statx describe_entry(int dir, const char *name, enum detail detail, buffer *to)
{
    struct statx status = {0};
    int flags = AT_SYMLINK_NOFOLLOW | AT_NO_AUTOMOUNT;
    statx(dir, name, detail == IDENTITY ? flags | AT_STATX_DONT_SYNC : flags,
          STATX_BASIC_STATS | STATX_BTIME, &status);
    uint64_t facts[] = {status.stx_dev_major, status.stx_dev_minor, status.stx_ino,
                        status.stx_mode,      status.stx_uid,       status.stx_gid,
                        status.stx_attributes};
    struct statx_timestamp times[] = {status.stx_btime, status.stx_mtime, status.stx_ctime,
                                      status.stx_atime};
    size_t count = detail == IDENTITY ? 1 : detail == LAST_CHANGE ? 3 : 4;
    buffer_add_string(to, name);
    buffer_add(to, facts, sizeof facts);
    buffer_add(to, times, count * sizeof *times);
    return status;
}

struct description {
    buffer *bytes;
    uint64_t cost;
    const char *path;          /* of the directory that is being listed, if it is the host's */
    const string_list *hidden; /* likewise */
};

static int spend(struct description *description, uint64_t cost)
{
    description->cost += cost;
    return description->cost > COST_MAX ? fail(-E2BIG, "it has too many files to compare") : 0;
}

/* A directory is listed first, since that can move its access time. */
static int visit_upper(void *context, int dir, const struct dirent64 *entry)
{
    struct description *description = context;
    TRY(spend(description, 1));
    auto_fd int below = may_be_dir(entry) ? open_dir(dir, entry->d_name) : -ENOTDIR;
    if (below != -ENOTDIR)
        TRY(below < 0 ? below : each_name(below, visit_upper, description));
    describe_entry(dir, entry->d_name, LAST_READING, description->bytes);
    return 0;
}

int describe_files(const struct files *files, buffer *description)
{
    auto_fd int uppers = open_dir(files->uppers, ".");
    TRY(uppers);
    return each_name(uppers, visit_upper, &(struct description){.bytes = description});
}

/* No time shows a store through a mapping. */
static int describe_content(struct description *description, int dir, const char *name, size_t size)
{
    TRY(spend(description, size / PAGE_BYTES));
    auto_fd int file = open_at(dir, name, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_NOCTTY);
    TRY(file);
    auto_free char *content = allocate(size, 1);
    if (read(file, content, size) != (ssize_t)size)
        return fail(-ESTALE, "%s is being changed", name);
    buffer_add(description->bytes, &(uint64_t){checksum(content, size, 0)}, sizeof(uint64_t));
    return 0;
}

static int visit_hosts(void *context, int dir, const struct dirent64 *entry);

static int describe_hosts(struct description *description, int dir, const char *name,
                          const char *path)
{
    if (path_below_any(path, description->hidden))
        return 0;
    TRY(spend(description, 1));
    struct statx status = describe_entry(dir, name, LAST_CHANGE, description->bytes);
    if (S_ISREG(status.stx_mode))
        return describe_content(description, dir, name, status.stx_size);
    if (!S_ISDIR(status.stx_mode))
        return 0;
    auto_fd int below = open_dir(dir, name);
    TRY(below);
    const char *above = description->path;
    description->path = path;
    int result = each_name(below, visit_hosts, description);
    description->path = above;
    return result;
}

static int visit_hosts(void *context, int dir, const struct dirent64 *entry)
{
    struct description *description = context;
    auto_free char *path = format_string("%s/%s", description->path, entry->d_name);
    return describe_hosts(description, dir, entry->d_name, path);
}

/* Names are counted first, so that a large workspace costs little. */
static int describe_workspace(struct description *description, const struct origin *origin)
{
    if (strcmp(origin->workspace, EMPTY_WORKSPACE) == 0)
        return 0;
    auto_fd int dir = open_in_root(origin->root, origin->workspace, O_DIRECTORY);
    TRY(dir);
    if (dir_cost(dir, COST_MAX) > COST_MAX)
        return spend(description, COST_MAX + 1);
    return describe_hosts(description, dir, ".", origin->workspace);
}

/* A mount stays with the file that its path led to, and the skeleton and the masks have copies of
 * the directories that lead to some paths. */
static void describe_way(const char *path, buffer *description)
{
    auto_free char *way = copy_string(path);
    for (char *slash; (slash = strrchr(way, '/')); *slash = 0)
        describe_entry(AT_FDCWD, way, IDENTITY, description);
}

static void describe_ways(const string_list *paths, buffer *description)
{
    vec_each(path, paths)
        describe_way(*path, description);
}

static void describe_named(const struct origin *origin, buffer *description)
{
    auto_free char *resolver = realpath("/etc/resolv.conf", NULL);
    const char *paths[] = {origin->workspace,  origin->home,       origin->aliases[0],
                           origin->aliases[1], "/etc/resolv.conf", resolver ? resolver : ""};
    for (size_t i = 0; i < COUNT(paths); i++)
        describe_way(paths[i], description);
}

/* Those in the store come and go as sandboxes start, so the store stands for them. */
static int list_mounts(const char *home, const string_list *shown, string_list *mounts)
{
    FILE *table = setmntent("/proc/self/mounts", "re");
    if (!table)
        return fail_errno("list the mounts");
    vec_push(mounts, copy_string(host.store));
    for (const struct mntent *mount; (mount = getmntent(table));) {
        const char *path = mount->mnt_dir;
        if (!path_below(path, host.store) &&
            (!view_lacks(path) || path_below_any(path, shown) || (*home && path_below(path, home))))
            vec_push(mounts, copy_string(path));
    }
    endmntent(table);
    return 0;
}

struct frames {
    buffer *bytes;
    const char *home;
    const string_list *mounts;
    size_t names;
};

/* Rootless, a directory with mounts below it is shown entry by entry, and an empty one not at all;
 * see jail/host_view.c. */
static int describe_frame(struct frames *frames, const char *path)
{
    auto_fd int dir = open_dir(AT_FDCWD, *path ? path : "/");
    auto_strings string_list names = {0};
    list_dir(dir, &names);
    if ((frames->names += names.count) > FRAME_NAMES_MAX)
        return fail(-E2BIG, "the host has too many directories to compare");
    vec_each(name, &names) {
        auto_free char *below = format_string("%s/%s", path, *name);
        if (view_lacks(below) || strcmp(below, host.store) == 0 || strcmp(below, frames->home) == 0)
            continue;
        describe_entry(dir, *name, LAST_CHANGE, frames->bytes);
        if (path_holds_any(below, frames->mounts) && !host_view_stays_live(below + 1))
            TRY(describe_frame(frames, below));
    }
    return 0;
}

static int describe_system(struct description *trees, const char *home, const string_list *mounts)
{
    static const char *const ssh_settings[] = {"/etc/ssh/ssh_config", "/etc/ssh/ssh_config.d"};
    for (size_t i = 0; i < COUNT(ssh_settings); i++)
        TRY(describe_hosts(trees, AT_FDCWD, ssh_settings[i], ssh_settings[i]));
    return describe_frame(&(struct frames){trees->bytes, home, mounts, 0}, "");
}

static int describe_image(const char *name, buffer *description)
{
    json_auto_t *record = NULL;
    TRY(image_find_record(name, &record));
    auto_free char *text = must(json_dumps(record, JSON_COMPACT));
    buffer_add_string(description, text);
    return 0;
}

int describe_origin(const struct origin *origin, const json_t *policy, buffer *description)
{
    if (*origin->repository || (*origin->home && path_below(origin->home, origin->workspace)))
        return fail(-E2BIG, "it has more than a project");
    auto_strings string_list hidden = {0};
    auto_strings string_list shown = {0};
    auto_strings string_list mounts = {0};
    vec_push(&hidden, copy_string(host.store));
    field_list(policy, "hide", &hidden);
    field_list(policy, "ro", &shown);
    struct description trees = {.bytes = description, .hidden = &hidden};
    TRY(describe_workspace(&trees, origin));
    TRY(list_mounts(origin->home, &shown, &mounts));
    describe_entry(AT_FDCWD, "/", LAST_CHANGE, description);
    describe_named(origin, description);
    describe_ways(&hidden, description);
    describe_ways(&shown, description);
    describe_ways(&mounts, description);
    if (*field_text(policy, "image"))
        return describe_image(field_text(policy, "image"), description);
    return host.privileged ? 0 : describe_system(&trees, origin->home, &mounts);
}

void describe_volumes(const struct volume_set *volumes, buffer *description)
{
    vec_each(source, &volumes->bases[HOME_VOLUME].sources) {
        buffer_add(description, &source->inode, sizeof source->inode);
        buffer_add(description, &source->changed, sizeof source->changed);
    }
    describe_ways(&volumes->covered, description);
    describe_ways(&volumes->stand_ins, description);
}
