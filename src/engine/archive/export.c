/* Writes a checkpoint as an archive. */
#include "base/fields.h"
#include "base/index.h"
#include "base/io.h"
#include "base/label.h"
#include "engine/archive/archive.h"
#include "engine/history/host_files.h"
#include "engine/ops/ops.h"
#include "fs/tree/walk.h"
#include "store/stream.h"

enum { PIECE = 1 << 20 };

struct exporter {
    struct store *store;
    struct stream_end *stream;
    struct index numbers;
    uint64_t count;
};

static void exporter_free(struct exporter *exporter)
{
    stream_free(&exporter->stream);
    index_free(&exporter->numbers);
}

/* A page's id is no pointer, and must not be taken for one. */
static uint64_t key_of(const struct object_type *type, const void *object)
{
    return (uintptr_t)object << 1 | (type->number == RECORD_PAGE);
}

static void number(void *context, const struct object_type *type, void *object)
{
    struct exporter *exporter = context;
    index_put(&exporter->numbers, key_of(type, object), ++exporter->count);
}

/* Each piece is an offset and bytes. Holes are left out. */
static int carry(void *context, struct blob_dir **blob_dir, char **path, uint64_t size)
{
    const struct exporter *exporter = context;
    auto_codec struct codec piece = {.type = RECORD_DATA};
    auto_fd int fd = open_in_root((*blob_dir)->dir, *path, O_RDONLY | O_NONBLOCK);
    TRY(fd);
    vec_reserve(&piece.bytes, sizeof(off_t) + PIECE);
    for (off_t at = 0; (at = lseek(fd, at, SEEK_DATA)) >= 0 && (uint64_t)at < size;) {
        off_t extent = lseek(fd, at, SEEK_HOLE) - at;
        ssize_t got =
            pread(fd, piece.bytes.at + sizeof at, extent < PIECE ? (size_t)extent : PIECE, at);
        if (got <= 0)
            return fail_errno("read %s", *path);
        memcpy(piece.bytes.at, &at, sizeof at);
        piece.bytes.count = sizeof at + (size_t)got;
        TRY(stream_put(exporter->stream, &piece));
        at += got;
    }
    return 0;
}

static int put(void *context, const struct object_type *type, void *object, uint64_t *reference);
static const struct medium archive = {.put = put, .carry = carry};

static int put(void *context, const struct object_type *type, void *object, uint64_t *reference)
{
    struct exporter *exporter = context;
    if ((*reference = index_get(&exporter->numbers, key_of(type, object))))
        return 0;
    auto_codec struct codec codec = {&archive, context, .type = type->number,
                                     .store = exporter->store};
    type->visit(&codec, &object);
    TRY(codec.error);
    number(exporter, type, object);
    *reference = exporter->count;
    return stream_put(exporter->stream, &codec);
}

static int add_host_file(void *context, struct area *area)
{
    struct archive_summary *summary = context;
    vec_each(file, &summary->host_files)
        if (strcmp(file->path, area->path) == 0)
            return 0;
    vec_push(&summary->host_files, (struct mapped_file){.path = copy_string(area->path)});
    return host_file_sum(area->path, &vec_last(&summary->host_files)->sum);
}

static const struct base *repository_of(const struct volume_set *volumes)
{
    const struct base *base = &volumes->bases[volumes->count - 2];
    return base->is_snapshot ? base : NULL;
}

static int describe(const struct exporter *exporter, const struct sandbox *sandbox,
                    const struct checkpoint *checkpoint, const char *since)
{
    const struct volume_set *volumes = &sandbox->volumes;
    const json_t *image = json_object_get(sandbox->confinement.policy, "from");
    const struct base *repository = repository_of(volumes);
    scoped(summary_free) struct archive_summary summary = {
        host.privileged,
        copy_string(volumes->home),
        copy_string(repository ? repository->path : ""),
        copy_string(volumes->workspace),
        copy_string(field_text(image, "name")),
        copy_string(field_text(image, "fingerprint")),
        volumes->count,
        .since_objects = exporter->count,
        .clocks = clocks_now(),
        .nests_volumes = !volumes->view.is_flat,
        .architecture = ARCH_NAME,
        .has_image_workspace = *volumes->view.image_workspace != 0};
    format_into(summary.since, sizeof summary.since, "%s", since);
    auto_fd int root = open_at(AT_FDCWD, "/", O_PATH);
    TRY(host_files_check(volumes, checkpoint, root));
    TRY(host_files_each_uncopied(volumes, checkpoint, add_host_file, &summary));
    auto_codec struct codec codec = {.type = RECORD_PART};
    summary_visit(&codec, &summary);
    return stream_put(exporter->stream, &codec);
}

static int load_snapshots(const struct sandbox *sandbox, struct archive_contents *contents)
{
    const struct volume_set *volumes = &sandbox->volumes;
    const char *sync = commits_sync_of(&sandbox->commits, &contents->checkpoint->files);
    file_state_assign(&contents->base, commits_base(&sandbox->commits, sync));
    if (*volumes->view.image_workspace)
        return contents->snapshots[1] = node_new(".", S_IFDIR | 0755), 0;
    if (repository_of(volumes))
        TRY(tree_load(repository_of(volumes)->blob_dir, ".", ".", &contents->snapshots[0]));
    return tree_load(volumes->bases[volumes->count - 1].blob_dir, ".", ".",
                     &contents->snapshots[1]);
}

int sandbox_export(const struct sandbox *sandbox, struct checkpoint *checkpoint,
                   struct checkpoint *since, int fd)
{
    scoped(exporter_free) struct exporter exporter = {sandbox->store, .stream = stream_writer(fd)};
    scoped(contents_free) struct archive_contents contents = {.is_whole = !since,
                                                              .checkpoint = checkpoint};
    struct label label = label_new(since ? since->id : "");
    TRY(since ? archive_number(sandbox->store, since, number, &exporter)
              : load_snapshots(sandbox, &contents));
    TRY(write_all(fd, &label, sizeof label));
    TRY(describe(&exporter, sandbox, checkpoint, label.since));
    auto_codec struct codec codec = {&archive, &exporter, .type = RECORD_PART,
                                     .store = sandbox->store};
    contents_visit(&codec, &contents);
    TRY(codec.error);
    TRY(stream_put(exporter.stream, &codec));
    return stream_finish(exporter.stream);
}
