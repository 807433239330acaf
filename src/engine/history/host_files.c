#include "engine/history/host_files.h"

#include "base/io.h"
#include "fs/tree/content.h"
#include "store/hash.h"
#include "store/host_copies.h"

#define COPIED_MAX ((off_t)1 << 30)
/* A checkpoint's `host_files` is a directory with a node of this name for each. */
#define NAME_OF(path) name_of((char[17]){0}, path)

static const char *name_of(char name[17], const char *path)
{
    uint64_t sum = checksum(path, strlen(path), 0);
    for (int i = 0; i < 16; i++, sum >>= 4)
        name[i] = "0123456789abcdef"[sum & 15];
    return name;
}

static const struct node *copy_of(const struct checkpoint *checkpoint, const char *path)
{
    const struct node *node = checkpoint ? node_child(checkpoint->host_files, NAME_OF(path)) : NULL;
    return node && S_ISREG(node->mode) ? node : NULL;
}

static bool has_stamp(const struct node *node, struct file_stamp stamp)
{
    return node && node->size == stamp.size && node->mtime.tv_sec == stamp.seconds &&
           node->mtime.tv_nsec == stamp.nanoseconds;
}

/* What a policy shows read-only lies over the snapshots. */
static bool is_hosts(const struct volume_set *volumes, const struct file_state *files,
                     const char *path)
{
    if (path_below(path, KEPT_INSIDE))
        return false;
    if (path_below_any(path, &volumes->view.read_only))
        return true;
    size_t volume = volume_of(volumes, path, &path);
    return !volumes->bases[volume].is_snapshot && !volumes->bases[volume].is_image &&
           !node_find(files->trees[volume], path);
}

static int each_area(const struct volume_set *volumes, const struct checkpoint *checkpoint,
                     bool also_copied, host_file_visitor *visit, void *context)
{
    vec_each(process, &checkpoint->image.processes) {
        const char *last = "";
        bool wanted = false;
        for (size_t i = 0; process->layout && i < process->layout->areas.count; i++) {
            struct area *area = &process->layout->areas.at[i];
            if (area->kind != AREA_FILE)
                continue;
            if (strcmp(last, area->path) != 0)
                wanted = is_hosts(volumes, &checkpoint->files, last = area->path) &&
                         (also_copied || !copy_of(checkpoint, area->path));
            if (wanted)
                TRY(visit(context, area));
        }
    }
    return 0;
}

int host_files_each_uncopied(const struct volume_set *volumes, const struct checkpoint *checkpoint,
                             host_file_visitor *visit, void *context)
{
    return each_area(volumes, checkpoint, false, visit, context);
}

struct keeping {
    const struct volume_set *volumes;
    int root;
    const struct checkpoint *earlier;
    struct node *all;
    struct blob_dir *blob_dir;
    const char *last;
};

static void keeping_free(struct keeping *keeping)
{
    node_release(&keeping->all);
    blob_dir_release(&keeping->blob_dir);
}

/* One that cannot be read, or is no longer as its process found it, gets no copy. */
static int make_copy(struct keeping *keeping, const char *path, const struct file_stamp *stamp)
{
    struct stat status;
    auto_fd int fd = open_in_root(keeping->root, path, O_PATH);
    if (fd < 0 || fstat(fd, &status) < 0 || !S_ISREG(status.st_mode) || status.st_size > COPIED_MAX)
        return 0;
    auto_node struct node *node = node_new(NAME_OF(path), status.st_mode & ~(S_ISUID | S_ISGID));
    node->size = status.st_size;
    node->mtime = status.st_mtim;
    if (stamp && !has_stamp(node, *stamp))
        return 0;
    if (!keeping->blob_dir)
        TRY(blob_dir_create(keeping->volumes->store, &keeping->blob_dir));
    int result = host_copy_link(fd, path, &status, keeping->blob_dir, node->name);
    if (result < 0)
        return result == -EACCES || result == -ESTALE ? 0 : fail_context(result, "keep %s", path);
    node_refer(node, keeping->blob_dir, node->name);
    node_put(keeping->all, node->name, node_hold(node));
    return 0;
}

static int keep(struct keeping *keeping, const char *path, struct file_stamp stamp)
{
    if (strcmp(keeping->last, path) == 0 || node_child(keeping->all, NAME_OF(keeping->last = path)))
        return 0;
    const struct node *earlier = copy_of(keeping->earlier, path);
    if (!has_stamp(earlier, stamp))
        return make_copy(keeping, path, &stamp);
    node_put(keeping->all, earlier->name, node_hold(earlier));
    return 0;
}

static int keep_mapped(void *keeping, struct area *area)
{
    return keep(keeping, area->path, area->stamp);
}

static bool is_open_file(const struct volume_set *volumes, const struct checkpoint *checkpoint,
                         const struct description *description)
{
    return description->kind == &file_kind && S_ISREG(description->mode) &&
           is_hosts(volumes, &checkpoint->files, description->path);
}

static bool same_children(const struct node *a, const struct node *b)
{
    return a && a->children.count == b->children.count &&
           memcmp(a->children.at, b->children.at, b->children.count * sizeof *b->children.at) == 0;
}

int host_files_keep(const struct volume_set *volumes, int root, const struct checkpoint *earlier,
                    struct checkpoint *checkpoint)
{
    if (!checkpoint->image.processes.count)
        return 0;
    scoped(keeping_free) struct keeping keeping = {volumes, root, earlier, node_new(".", S_IFDIR),
                                                   NULL,    ""};
    TRY(each_area(volumes, checkpoint, true, keep_mapped, &keeping));
    vec_each(description, &checkpoint->image.fds.descriptions)
        if (is_open_file(volumes, checkpoint, description))
            TRY(keep(&keeping, description->path, description->stamp));
    if (keeping.all->children.count)
        checkpoint->host_files = node_hold(
            earlier && same_children(earlier->host_files, keeping.all) ? earlier->host_files
                                                                       : keeping.all);
    return 0;
}

/* Whether a file is the copy, or with `may_grow` begins with it. */
static bool has_content(int root, const char *path, const struct node *copy, bool may_grow)
{
    static char ours[1 << 16], theirs[sizeof ours];
    struct stat status;
    auto_fd int handle = open_in_root(root, path, O_PATH);
    if (handle < 0 || fstat(handle, &status) < 0 || !S_ISREG(status.st_mode) ||
        (may_grow ? status.st_size < copy->size : status.st_size != copy->size))
        return false;
    auto_fd int fd = reopen(handle, O_RDONLY | O_NONBLOCK);
    auto_fd int source = copy->source ? content_open(copy) : -1;
    for (off_t at = 0, size; at < copy->size; at += size) {
        size = copy->size - at < (off_t)sizeof ours ? copy->size - at : (off_t)sizeof ours;
        if (pread(fd, theirs, (size_t)size, at) != size ||
            (!copy->bytes && pread(source, ours, (size_t)size, at) != size) ||
            memcmp(copy->bytes ? copy->bytes : ours, theirs, (size_t)size) != 0)
            return false;
    }
    return true;
}

/* Returns the copy that serves from now on, if there is one. */
static const struct node *adopt(struct keeping *keeping, const char *path)
{
    const struct node *given = copy_of(keeping->earlier, path);
    if (given && !node_child(keeping->all, given->name) &&
        has_content(keeping->root, path, given, false))
        make_copy(keeping, path, NULL);
    if (given && !node_child(keeping->all, given->name))
        node_put(keeping->all, given->name, node_hold(given));
    return given ? node_child(keeping->all, given->name) : NULL;
}

static int adopt_mapped(void *keeping, struct area *area)
{
    const struct node *copy = adopt(keeping, area->path);
    if (copy)
        area->stamp = (struct file_stamp){copy->size, copy->mtime.tv_sec, copy->mtime.tv_nsec};
    return 0;
}

int host_files_adopt(const struct volume_set *volumes, struct checkpoint *checkpoint)
{
    auto_fd int root = open_at(AT_FDCWD, "/", O_PATH);
    if (!checkpoint->host_files)
        return 0;
    scoped(keeping_free) struct keeping keeping = {
        volumes, root, checkpoint, node_new(".", S_IFDIR), NULL, ""};
    TRY(each_area(volumes, checkpoint, true, adopt_mapped, &keeping));
    vec_each(description, &checkpoint->image.fds.descriptions)
        if (description->kind == &file_kind)
            adopt(&keeping, description->path);
    /* A delta counts on every one of them. */
    vec_each(given, &checkpoint->host_files->children)
        if (!node_child(keeping.all, (*given)->name))
            node_put(keeping.all, (*given)->name, node_hold(*given));
    node_drop(checkpoint->host_files);
    checkpoint->host_files = node_hold(keeping.all);
    return 0;
}

struct check {
    int root;
    const char *last;
};

static int check_stamp(void *context, struct area *area)
{
    struct check *check = context;
    if (strcmp(check->last, area->path) == 0)
        return 0;
    struct file_stamp now = file_stamp_at(check->root, (check->last = area->path) + 1);
    if (memcmp(&now, &area->stamp, sizeof now) != 0)
        return fail(-ESTALE, "its processes use %s, which has changed on the host", area->path);
    return 0;
}

int host_files_check(const struct volume_set *volumes, const struct checkpoint *checkpoint,
                     int root)
{
    if (!checkpoint->image.processes.count)
        return 0;
    int result = machine_check(&checkpoint->image.machine);
    if (result == 0)
        result =
            host_files_each_uncopied(volumes, checkpoint, check_stamp, &(struct check){root, ""});
    return result < 0 ? fail_advice(result, "`rollback --files-only` brings back the files") : 0;
}

/* It keeps its last name, by which some programs know it. */
static int put_copy(struct host_locator *locator, const struct node *copy, const char *path,
                    char **ret)
{
    if (!*locator->dir) {
        format_into(locator->dir, sizeof locator->dir, "/tmp/.deltabox-");
        random_hex(locator->dir + strlen(locator->dir), ID_LENGTH);
        fstatat(locator->root, "tmp", &locator->tmp, AT_SYMLINK_NOFOLLOW);
    }
    *ret = format_string("%s/%s%s", locator->dir, copy->name, strrchr(path, '/'));
    auto_fd int dir = make_parents_in_root(locator->root, *ret);
    TRY(dir);
    auto_fd int fd = open_at(dir, strrchr(path, '/') + 1, O_WRONLY | O_CREAT | O_EXCL);
    TRY(fd);
    TRY(content_fill(fd, copy));
    if (fchmod(fd, copy->mode & ACCESSPERMS) < 0 ||
        futimens(fd, (struct timespec[]){copy->mtime, copy->mtime}) < 0)
        return fail_errno("set its mode and time");
    return 0;
}

/* A file that has only been touched or appended to, such as a log, stays the host's. */
static const char *locate(void *context, const char *path)
{
    struct host_locator *locator = context;
    const struct node *copy = copy_of(locator->checkpoint, path);
    for (size_t i = 0; copy && i < locator->asked.count; i++)
        if (strcmp(locator->asked.at[i], path) == 0)
            return locator->found.at[i];
    if (!copy || has_stamp(copy, file_stamp_at(locator->root, path + 1)))
        return path;
    char *found = NULL;
    if (has_content(locator->root, path, copy, true))
        found = copy_string(path);
    else if (put_copy(locator, copy, path, &found) < 0 && !locator->failure.code)
        error_keep(&locator->failure, fail_context(-EIO, "bring back %s", path));
    vec_push(&locator->asked, copy_string(path));
    vec_push(&locator->found, found);
    return found;
}

void host_locator_start(struct host_locator *locator, const struct checkpoint *checkpoint, int root)
{
    *locator = (struct host_locator){{locate, locator}, checkpoint, .root = root};
}

static void remove_copies(const struct host_locator *locator)
{
    auto_fd int tmp = *locator->dir ? open_in_root(locator->root, "/tmp", O_DIRECTORY) : -1;
    if (tmp < 0)
        return;
    remove_tree(tmp, strrchr(locator->dir, '/') + 1);
    futimens(tmp, (struct timespec[]){locator->tmp.st_atim, locator->tmp.st_mtim});
}

int host_locator_finish(struct host_locator *locator, int result)
{
    scoped(error_clear) struct error failure = locator->failure;
    CLEAN_UP(remove_copies(locator));
    string_list_free(&locator->asked);
    string_list_free(&locator->found);
    return failure.code ? error_raise(&failure) : result;
}
