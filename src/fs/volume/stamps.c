#include "fs/volume/stamps.h"

#include <linux/magic.h>
#include <sys/vfs.h>

#include "base/host.h"
#include "base/io.h"
#include "base/worker.h"
#include "fs/copy/parallel.h"
#include "store/hash.h"

/* On tmpfs, a store into a mapped page that was read first sets no time. Over a network or FUSE,
 * the times are another's. */
bool stamps_work_in(int dir)
{
    struct statfs system;
    struct stat status;
    return fstatfs(dir, &system) == 0 && fstat(dir, &status) == 0 &&
           (host.privileged || status.st_uid == 0) &&
           (system.f_type == EXT4_SUPER_MAGIC || system.f_type == XFS_SUPER_MAGIC ||
            system.f_type == BTRFS_SUPER_MAGIC);
}

uint64_t stamp_of(const char *path, const struct stat *status)
{
    uint64_t facts[] = {status->st_dev,
                        status->st_ino,
                        status->st_mode,
                        status->st_nlink,
                        status->st_uid,
                        status->st_gid,
                        (uint64_t)status->st_size,
                        (uint64_t)status->st_mtim.tv_sec,
                        (uint64_t)status->st_mtim.tv_nsec,
                        (uint64_t)status->st_ctim.tv_sec,
                        (uint64_t)status->st_ctim.tv_nsec};
    return checksum(facts, sizeof facts, checksum(path, strlen(path), 0)) | 1;
}

/* The kernel refuses a read lease while any description, or a mapping of one, can write. */
bool file_has_no_writer(int fd)
{
    return fcntl(fd, F_SETLEASE, F_RDLCK) == 0 && fcntl(fd, F_SETLEASE, F_UNLCK) == 0;
}

/* A time without a fraction may be from a filesystem that keeps only seconds. */
static bool is_past(struct timespec time, struct timespec now)
{
    return time.tv_sec < now.tv_sec ||
           (time.tv_sec == now.tv_sec && time.tv_nsec && time.tv_nsec < now.tv_nsec);
}

/* A directory that is still to be listed. */
struct job {
    struct stamped *dir;
    char *path;
    int depth;
};

/* What the threads share. */
struct reader {
    const struct walk *source;
    struct timespec began;
    dev_t device;
    pthread_mutex_t lock;
    pthread_cond_t has_changed;
    VEC(struct job) jobs;
    size_t busy;
    int result;
};

static struct stamped describe(const struct reader *reader, const char *path, const char *name,
                               const struct stat *status)
{
    bool is_linked = !S_ISDIR(status->st_mode) && status->st_nlink > 1;
    return (struct stamped){
        copy_string(name),
        stamp_of(path, status),
        is_linked ? checksum(&status->st_ino, sizeof status->st_ino, status->st_dev) | 1 : 0,
        status->st_size,
        (uint64_t)status->st_blocks * 512,
        status->st_mode,
        .is_settled = status->st_dev == reader->device && is_past(status->st_ctim, reader->began)};
}

struct listing {
    const struct reader *reader;
    struct stamped *dir;
    char path[PATH_MAX + NAME_MAX + 2];
    char *name; /* within that */
};

static int add_child(void *context, int dir, const struct dirent64 *entry)
{
    struct listing *listing = context;
    const struct walk *source = listing->reader->source;
    struct stat status;
    memcpy(listing->name, entry->d_name, strlen(entry->d_name) + 1);
    if (path_below_any(listing->path, &source->base->hidden))
        return 0;
    if (fstatat(dir, entry->d_name, &status, AT_SYMLINK_NOFOLLOW) < 0)
        return errno == ENOENT ? 0 : negative_errno();
    if (!walk_skips(source, &status))
        vec_push(&listing->dir->children,
                 describe(listing->reader, listing->path, entry->d_name, &status));
    return 0;
}

static int list(const struct reader *reader, const struct job *job)
{
    struct listing listing = {.reader = reader, .dir = job->dir};
    if (job->depth > TREE_DEPTH_MAX || strlen(job->path) >= PATH_MAX)
        return -ENAMETOOLONG;
    listing.name = stpcpy(stpcpy(listing.path, job->path), "/");
    auto_fd int dir = open_in_root(reader->source->base->dir, job->path, O_DIRECTORY);
    return dir < 0 ? dir : each_name(dir, add_child, &listing);
}

/* This and the next are called with the lock. */
static bool take_job(struct reader *reader, struct job *job)
{
    while (!reader->jobs.count && reader->busy)
        pthread_cond_wait(&reader->has_changed, &reader->lock);
    if (!reader->jobs.count)
        return false;
    *job = reader->jobs.at[--reader->jobs.count];
    reader->busy++;
    return true;
}

static void end_job(struct reader *reader, struct job *job, int result)
{
    reader->result = result < 0 ? result : reader->result;
    vec_each(child, &job->dir->children)
        if (S_ISDIR(child->mode) && reader->result == 0)
            vec_push(&reader->jobs,
                     (struct job){child, format_string("%s/%s", job->path, child->name),
                                  job->depth + 1});
    free(job->path);
    reader->busy--;
    pthread_cond_broadcast(&reader->has_changed);
}

static void *work(void *context)
{
    struct reader *reader = context;
    pthread_mutex_lock(&reader->lock);
    for (struct job job; take_job(reader, &job);) {
        pthread_mutex_unlock(&reader->lock);
        int result = list(reader, &job);
        pthread_mutex_lock(&reader->lock);
        end_job(reader, &job, result);
    }
    pthread_mutex_unlock(&reader->lock);
    return NULL;
}

int stamped_read(struct stamped *top, const struct walk *source, struct timespec began)
{
    struct stat status;
    if (fstat(source->base->dir, &status) < 0)
        return fail_errno("examine the directory");
    struct reader reader = {source, began, status.st_dev, PTHREAD_MUTEX_INITIALIZER,
                            .has_changed = PTHREAD_COND_INITIALIZER};
    *top = describe(&reader, "", ".", &status);
    vec_push(&reader.jobs, (struct job){top, copy_string(""), 0});
    pthread_t helpers[WORKERS_MAX];
    int started = 0;
    for (int most = workers_wanted() - 1; started < most; started++)
        if (thread_start(&helpers[started], work, &reader) != 0)
            break;
    work(&reader);
    while (started--)
        pthread_join(helpers[started], NULL);
    vec_free(&reader.jobs);
    return reader.result < 0 ? fail(reader.result, "cannot examine all of the directory") : 0;
}

void stamped_free(struct stamped *entry)
{
    vec_each(child, &entry->children)
        stamped_free(child);
    vec_free(&entry->children);
    free(entry->name);
}
