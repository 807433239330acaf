#include "fs/volume/kept_bases.h"

#include <inttypes.h>
#include <stdio.h>
#include <sys/statvfs.h>

#include "base/home.h"
#include "base/host.h"
#include "base/index.h"
#include "base/io.h"
#include "fs/volume/volume_set.h"
#include "store/hash.h"

#define LOCKS ".locks"
#define RECORD(base) SHORT_TEXT("%s/stamps", (base)->name)
#define LINK_START "../../" HOME_KEPT_BASES "/"

enum { KEY_LENGTH = 16 };
/* Of the unused: how many stay, and what part of the disk's free space they may take. */
enum { UNUSED_MAX = 8, FREE_SPACE_PARTS = 10 };

/* The stamps follow it. */
struct header {
    uint64_t epoch, bytes, has_links;
};

static uint64_t present_epoch(void)
{
    return checksum(host.epoch, strlen(host.epoch), 0);
}

int kept_bases_open(void)
{
    return host_open_in_store(HOME_KEPT_BASES, make_dir);
}

static uint64_t key_of(const char *name)
{
    return strtoull(name, NULL, 16);
}

/* Each key has a byte of one file, so no lock is ever left to be deleted. */
static int lock_key(int all, uint64_t key, int command)
{
    struct flock range = {.l_type = F_WRLCK, .l_start = (off_t)(key >> 2), .l_len = 1};
    auto_fd int fd = open_at(all, LOCKS, O_RDWR | O_CREAT);
    TRY(fd);
    return TEMP_FAILURE_RETRY(fcntl(fd, command, &range)) < 0 ? fail_errno("lock a kept base")
                                                              : take_fd(&fd);
}

int kept_bases_lock(int all, uint64_t key)
{
    return lock_key(all, key, F_OFD_SETLKW);
}

static void read_header(int all, struct kept_base *base)
{
    struct header header;
    struct stat status;
    auto_fd int fd = open_at(all, RECORD(base), O_RDONLY);
    if (read(fd, &header, sizeof header) != sizeof header || fstat(fd, &status) < 0)
        return;
    base->is_whole = header.epoch == present_epoch();
    base->has_links = header.has_links;
    base->bytes = header.bytes;
    base->taken_at = nanoseconds_of(status.st_mtim);
}

static int note_uses(void *context, int volume_sets, const struct dirent64 *entry)
{
    for (size_t i = 1; i < VOLUME_MAX; i++) {
        char target[PATH_MAX];
        int result =
            read_link(volume_sets, SHORT_TEXT("%s/" SNAPSHOT_NAME, entry->d_name, i), target);
        if (result == -ENOENT || result == -EINVAL || result == -ENOTDIR)
            continue;
        TRY(result);
        vec_each(base, (kept_base_list *)context)
            base->is_used |= strstr(target, base->name) != NULL;
    }
    return 0;
}

static int find_uses(kept_base_list *list)
{
    auto_fd int volume_sets = host_open_in_store(HOME_VOLUME_SETS, open_dir);
    return volume_sets < 0 ? volume_sets : each_name(volume_sets, note_uses, list);
}

static int newest_first(const void *a, const void *b)
{
    const struct kept_base *one = a, *other = b;
    return (one->taken_at < other->taken_at) - (one->taken_at > other->taken_at);
}

int kept_bases_list(int all, uint64_t key, kept_base_list *list)
{
    auto_strings string_list names = {0};
    TRY(list_dir(all, &names));
    vec_each(name, &names) {
        struct kept_base base = {0};
        if (strlen(*name) != KEY_LENGTH + 1 + ID_LENGTH || (key && key_of(*name) != key))
            continue;
        format_into(base.name, sizeof base.name, "%s", *name);
        read_header(all, &base);
        vec_push(list, base);
    }
    if (!list->count)
        return 0;
    qsort(list->at, list->count, sizeof *list->at, newest_first);
    return find_uses(list);
}

int kept_base_create(int all, uint64_t key, struct kept_base *base)
{
    *base = (struct kept_base){0};
    format_into(base->name, sizeof base->name, "%016" PRIx64 "-", key);
    random_hex(base->name + KEY_LENGTH + 1, ID_LENGTH);
    return mkdirat(all, base->name, 0700) < 0 ? fail_errno("make a kept base") : 0;
}

int kept_base_use(int all, const struct kept_base *base, int volumes_dir, size_t volume)
{
    utimensat(all, RECORD(base), NULL, 0);
    return symlinkat(SHORT_TEXT(LINK_START "%s/" KEPT_LAYER, base->name), volumes_dir,
                     SHORT_TEXT(SNAPSHOT_NAME, volume)) < 0
               ? fail_errno("link to a kept base")
               : 0;
}

int kept_base_read_stamps(int all, const struct kept_base *base, stamp_list *stamps)
{
    auto_vec buffer record = {0};
    TRY(read_file(all, RECORD(base), &record));
    for (size_t at = sizeof(struct header); at + sizeof(uint64_t) <= record.count;
         at += sizeof(uint64_t)) {
        vec_push(stamps, 0);
        memcpy(vec_last(stamps), record.at + at, sizeof(uint64_t));
    }
    return 0;
}

/* Any mixture of an old record and a new one is true, since the copy is the same. */
int kept_base_write_record(int all, const struct kept_base *base, const stamp_list *stamps)
{
    struct header header = {present_epoch(), base->bytes, base->has_links};
    auto_vec buffer record = {0};
    buffer_add(&record, &header, sizeof header);
    buffer_add(&record, stamps->at, stamps->count * sizeof *stamps->at);
    auto_fd int fd = open_at(all, RECORD(base), O_WRONLY | O_CREAT);
    TRY(fd);
    TRY(write_all(fd, record.at, record.count));
    return ftruncate(fd, (off_t)record.count) < 0 ? fail_errno("write the stamps") : 0;
}

int kept_base_remove_record(int all, const struct kept_base *base)
{
    return remove_tree(all, RECORD(base));
}

/* It may have been taken since it was listed. Without its record it cannot be, so the lock need
 * not last through the deletion. */
static bool give_up(int all, struct kept_base base)
{
    auto_fd int lock = lock_key(all, key_of(base.name), F_OFD_SETLK);
    return lock >= 0 && find_uses(&(kept_base_list){&base, 1, 0}) == 0 && !base.is_used &&
           kept_base_remove_record(all, &base) == 0;
}

/* What may still be kept. */
struct room {
    size_t count;
    uint64_t bytes;
    struct index keys; /* one copy is enough for each */
};

static bool find_room(struct room *room, const struct kept_base *base)
{
    uint64_t key = key_of(base->name) | 1;
    if (!base->is_whole || !room->count || base->bytes > room->bytes || index_get(&room->keys, key))
        return false;
    room->count--;
    room->bytes -= base->bytes;
    index_put(&room->keys, key, true);
    return true;
}

uint64_t kept_bases_sweep(bool keeps_none)
{
    auto_vec kept_base_list list = {0};
    auto_fd int all = host_open_in_store(HOME_KEPT_BASES, open_dir);
    struct statvfs disk;
    if (all < 0 || fstatvfs(all, &disk) < 0 || kept_bases_list(all, 0, &list) < 0)
        return 0;
    struct room room = {.count = keeps_none ? 0 : UNUSED_MAX,
                        .bytes = disk.f_bavail * disk.f_frsize / FREE_SPACE_PARTS};
    uint64_t freed = 0;
    vec_each(base, &list) {
        if (base->is_used || find_room(&room, base))
            continue;
        uint64_t bytes = disk_used(all, base->name);
        if (give_up(all, *base) && remove_tree(all, base->name) == 0)
            freed += bytes;
    }
    index_free(&room.keys);
    return freed;
}
