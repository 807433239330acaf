#include "proc/memory/layout.h"

#include <sys/mman.h>
#include <sys/sysmacros.h>

#include "base/io.h"
#include "proc/memory/advice.h"
#include "store/places.h"

struct layout *layout_hold(struct layout *layout)
{
    layout->references++;
    return layout;
}

void layout_drop(struct layout *layout)
{
    if (!layout || --layout->references)
        return;
    place_forget(layout->store, &layout->place);
    vec_free(&layout->areas);
    vec_free(&layout->text);
    free(layout->strings);
    free(layout);
}

const struct area *layout_find(const struct layout *layout, remote_address start)
{
    vec_each(area, &layout->areas)
        if (area->start == start)
            return area;
    return NULL;
}

static void classify(struct area *area)
{
    const char *path = area->path;
    if (!*path || strcmp(path, "[heap]") == 0 || strncmp(path, "[anon:", 6) == 0 ||
        strcmp(path, "/dev/zero") == 0)
        area->kind = AREA_ANONYMOUS;
    else if (strcmp(path, "[stack]") == 0)
        area->kind = AREA_STACK;
    else if (strncmp(path, "[vvar", 5) == 0 || strcmp(path, "[vdso]") == 0)
        area->kind = AREA_KERNEL;
    else if (*path == '/' && !path_is_deleted(path) && !strstr(path, "\\012"))
        area->kind = AREA_FILE;
    else if (strncmp(path, "/SYSV", 5) == 0 && area->shared)
        area->kind = AREA_SYSV;
    else if (strcmp(path, "/[aio] (deleted)") == 0)
        area->kind = area->offset ? AREA_UNSAVABLE : AREA_AIO;
    else if (*path == '/' && path_is_deleted(path))
        area->kind = AREA_NAMELESS;
    else
        area->kind = AREA_UNSAVABLE;
}

/* start-end perms offset device inode path */
static struct area parse_area(char *at)
{
    struct area area = {0};
    area.start = strtoull(at, &at, 16);
    area.end = strtoull(at + 1, &at, 16);
    area.protection = (at[1] == 'r' ? PROT_READ : 0) | (at[2] == 'w' ? PROT_WRITE : 0) |
                      (at[3] == 'x' ? PROT_EXEC : 0);
    area.shared = at[4] == 's';
    area.offset = strtoull(at + 5, &at, 16);
    unsigned major = (unsigned)strtoul(at, &at, 16), minor = (unsigned)strtoul(at + 1, &at, 16);
    area.device = makedev(major, minor);
    area.inode = strtoull(at, &at, 10);
    area.path = at + strspn(at, " ");
    classify(&area);
    return area;
}

static bool may_write(int proc_dir, const struct area *area)
{
    struct stat link;
    return area->shared &&
           (area->protection & PROT_WRITE ||
            (fstatat(proc_dir, SHORT_TEXT("map_files/%lx-%lx", area->start, area->end), &link,
                     AT_SYMLINK_NOFOLLOW) == 0 &&
             link.st_mode & S_IWUSR));
}

static void note_area(struct layout *layout, const struct area *area)
{
    if (strcmp(area->path, "[vdso]") == 0)
        layout->vdso = area->start;
    layout->has_nameless |= area->kind == AREA_NAMELESS;
    layout->has_aio |= area->kind == AREA_AIO;
    layout->has_sysv |= area->kind == AREA_SYSV;
}

struct file_stamp file_stamp_of(const struct stat *status)
{
    return (struct file_stamp){status->st_size, status->st_mtim.tv_sec, status->st_mtim.tv_nsec};
}

struct file_stamp file_stamp_at(int dir, const char *path)
{
    struct stat status;
    if (fstatat(dir, path, &status, AT_SYMLINK_NOFOLLOW) < 0)
        return (struct file_stamp){0};
    return file_stamp_of(&status);
}

static void stamp_files(int proc_dir, const struct layout *old, struct layout *layout)
{
    const struct area *known = old ? old->areas.at : NULL,
                      *end = old ? known + old->areas.count : NULL;
    const struct area *last = NULL;
    auto_fd int root = -1;
    vec_each(area, &layout->areas) {
        while (known != end && known->end <= area->start)
            known++;
        if (area->kind != AREA_FILE)
            continue;
        if (known != end && known->inode == area->inode && strcmp(known->path, area->path) == 0)
            area->stamp = known->stamp;
        else if (last && strcmp(last->path, area->path) == 0)
            area->stamp = last->stamp;
        else if (root >= 0 || (root = open_at(proc_dir, "root", O_PATH)) >= 0)
            area->stamp = file_stamp_at(root, area->path + 1);
        last = area;
    }
}

static struct layout *parse(int proc_dir, const buffer *text)
{
    struct layout *layout = allocate(1, sizeof *layout);
    layout->references = 1;
    buffer_add(&layout->text, text->at, text->count);
    layout->strings = copy_string(text->at);
    for (char *rest = layout->strings, *line; (line = strsep(&rest, "\n")) && *line;) {
        struct area area = parse_area(line);
        area.may_write = may_write(proc_dir, &area);
        /* Data that came from a template is of the host's file, and does not follow a rename
         * inside. */
        if (layout->areas.count && area_continues(vec_last(&layout->areas), &area) &&
            area.protection & PROT_WRITE) {
            area.path = vec_last(&layout->areas)->path;
            area.kind = vec_last(&layout->areas)->kind;
        }
        if (area.start == STUB_START && area.end == STUB_CALLS && area.kind == AREA_ANONYMOUS)
            layout->has_stub = true;
        note_area(layout, &area);

        bool is_stub = layout->has_stub && area.end <= STUB_END;
        if (!is_stub && area.start < USER_SPACE_END)
            vec_push(&layout->areas, area);
    }
    return layout;
}

int layout_read(int proc_dir, int maps, bool was_advised, struct layout **layout)
{
    static buffer text;
    TRY(read_whole(maps, &text));
    if (!text.count)
        return fail(-ESRCH, "its memory is gone");
    if (*layout && !was_advised && (*layout)->text.count == text.count &&
        memcmp((*layout)->text.at, text.at, text.count) == 0)
        return 0;
    struct layout *old = *layout;
    *layout = parse(proc_dir, &text);
    stamp_files(proc_dir, old, *layout);
    (*layout)->advice = was_advised ? ADVICE_STALE : ADVICE_GUESSED;
    if (old && !was_advised)
        advice_carry_over(old, *layout);
    layout_drop(old);
    return 0;
}

int layout_check_savable(const struct layout *layout)
{
    vec_each(area, &layout->areas)
        if (area->kind == AREA_UNSAVABLE)
            return fail(-ENOTSUP,
                        *area->path == '/' ? "it has mapped %s, whose name cannot be told apart"
                                           : "it has mapped the kernel's object %s",
                        area->path);
    return 0;
}

static void visit_area(struct codec *codec, struct area *area, buffer *paths)
{
    char *path = (char *)area->path;
    codec_field(codec, area->start);
    codec_field(codec, area->end);
    codec_field(codec, area->offset);
    codec_field(codec, area->protection);
    codec_bool(codec, &area->shared);
    codec_bool(codec, &area->may_write);
    codec_field(codec, area->advice);
    codec_field(codec, area->inode);
    codec_string(codec, &path);
    if (path && *path == '/')
        codec_field(codec, area->stamp);
    if (codec->reading) {
        buffer_add_string(paths, path ? path : "");
        free(path);
    }
}

static void visit_layout(struct codec *codec, void **object)
{
    struct layout *layout = *object =
        codec->reading ? layout_hold(allocate(1, sizeof *layout)) : *object;
    buffer paths = {0};
    codec_vec(codec, &layout->areas);
    vec_each(area, &layout->areas)
        visit_area(codec, area, &paths);
    if (!codec->reading)
        return;
    const char *path = layout->strings = paths.at;
    remote_address done = 0;
    layout->has_stub = true;
    vec_each(area, &layout->areas) {
        area->path = path;
        path += strlen(path) + 1;
        classify(area);
        note_area(layout, area);
        codec_require(codec, area->start >= done && range_is_usable(area->start, area->end) &&
                                 area->kind != AREA_UNSAVABLE);
        done = area->end;
    }
    codec_require(codec, layout->areas.count);
}

static void hold_object(struct store *store, void *layout)
{
    (void)store;
    layout_hold(layout);
}

static void drop_object(struct store *store, const struct object_type *type, void *layout)
{
    (void)store, (void)type;
    layout_drop(layout);
}

static uint64_t *place_of(struct store *store, void *object)
{
    struct layout *layout = object;
    layout->store = store;
    return &layout->place;
}

const struct object_type layout_type = {RECORD_LAYOUT, visit_layout, hold_object, drop_object,
                                        place_of};
