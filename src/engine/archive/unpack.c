#include "engine/archive/unpack.h"

#include "base/io.h"
#include "base/text.h"
#include "fs/tree/stored.h"

/* Objects are shared, so a short archive could describe a tree that nobody can walk. */
#define WEIGHT_MAX ((uint64_t)1 << 28)

struct unpacked {
    const struct object_type *type;
    void *object;
    uint64_t depth, weight;
};

struct unpacker {
    VEC(struct unpacked) objects;
    struct unpacked next; /* what the references so far add up to */
    struct store *store;
    int file; /* the file that pieces go to, or -1 */
    struct blob_dir *blob_dir;
    unsigned files;
};

static void unpacker_free(struct unpacker *unpacker)
{
    while (unpacker->objects.count) {
        const struct unpacked *last = &unpacker->objects.at[--unpacker->objects.count];
        last->type->drop(unpacker->store, last->type, last->object);
    }
    vec_free(&unpacker->objects);
    close_fd(&unpacker->file);
    blob_dir_release(&unpacker->blob_dir);
}

static int damaged(void)
{
    return fail(-EBADMSG, "the archive is damaged");
}

static void number(void *context, const struct object_type *type, void *object)
{
    struct unpacker *unpacker = context;
    type->hold(unpacker->store, object);
    vec_push(&unpacker->objects, (struct unpacked){type, object, 1, 1});
}

static int get(void *context, const struct object_type *type, uint64_t reference, void **object)
{
    struct unpacker *unpacker = context;
    const struct unpacked *found =
        reference <= unpacker->objects.count ? &unpacker->objects.at[reference - 1] : NULL;
    if (!found || found->type != type)
        return damaged();
    struct unpacked *next = &unpacker->next;
    next->depth = found->depth >= next->depth ? found->depth + 1 : next->depth;
    next->weight += found->weight;
    if (next->depth > TREE_DEPTH_MAX + 16 || next->weight > WEIGHT_MAX)
        return fail(-E2BIG, "the archive is too deep or too large");
    type->hold(unpacker->store, *object = found->object);
    return 0;
}

static int open_file(struct unpacker *unpacker)
{
    if (!unpacker->blob_dir)
        TRY(blob_dir_create(unpacker->store, &unpacker->blob_dir));
    if (unpacker->file < 0)
        unpacker->file =
            open_at(unpacker->blob_dir->dir, SHORT_TEXT("%u", unpacker->files), O_WRONLY | O_CREAT);
    return unpacker->file;
}

static int write_piece(struct unpacker *unpacker, struct codec *piece)
{
    off_t at;
    codec_field(piece, at);
    TRY(piece->error);
    TRY(open_file(unpacker));
    if (lseek(unpacker->file, at, SEEK_SET) < 0)
        return damaged();
    blob_dir_add_bytes(unpacker->blob_dir, piece->bytes.count + PAGE_BYTES);
    return write_all(unpacker->file, piece->bytes.at + sizeof at, piece->bytes.count - sizeof at);
}

/* The pieces since the last file are this one's. */
static int carry(void *context, struct blob_dir **blob_dir, char **path, uint64_t size)
{
    struct unpacker *unpacker = context;
    TRY(open_file(unpacker));
    if (ftruncate(unpacker->file, (off_t)size) < 0)
        return fail_errno("resize a file");
    close_fd(&unpacker->file);
    *blob_dir = blob_dir_hold(unpacker->blob_dir);
    *path = format_string("%u", unpacker->files++);
    return 0;
}

static const struct medium archive = {.get = get, .carry = carry},
                           old_archive = {.get = get, .is_format_1 = true, .carry = carry};

static int read_object(struct unpacker *unpacker, struct codec *codec)
{
    const struct object_type *type = codec->type == RECORD_NODE      ? &node_type
                                     : codec->type == RECORD_LAYOUT  ? &layout_type
                                     : codec->type < RECORD_BLOB_DIR ? pages_type(codec->type)
                                                                     : NULL;
    if (!type)
        return damaged();
    void *object = NULL;
    type->visit(codec, &object);
    vec_push(&unpacker->objects,
             (struct unpacked){type, object, unpacker->next.depth, unpacker->next.weight});
    return codec_result(codec);
}

int unpack_summary(struct stream_end *stream, struct archive_summary *summary)
{
    auto_codec struct codec codec = {.medium = &archive, .reading = true};
    TRY(stream_get(stream, &codec));
    summary_visit(&codec, summary);
    return codec_result(&codec);
}

static int check_size(const struct store *store, uint64_t before, uint64_t limit)
{
    if (history_growth(store, before) > limit ||
        pages_total(store) + nodes_total() > host.memory / 2)
        return fail(-EDQUOT, "the archive holds more than %s, or than half the machine's memory",
                    SIZE_TEXT(limit));
    return 0;
}

static int check_architecture(const struct archive_summary *summary)
{
    if (strcmp(summary->architecture, ARCH_NAME) == 0)
        return 0;
    auto_free char *name = printable(summary->architecture);
    return fail(-ENOTSUP,
                "its processes ran on %s, and this machine is " ARCH_NAME
                ". Export a checkpoint that was taken with --files-only",
                name);
}

int unpack_contents(struct stream_end *stream, const struct archive_summary *summary,
                    struct checkpoint *since, struct store *store, uint64_t size_limit,
                    struct archive_contents *contents)
{
    scoped(unpacker_free) struct unpacker unpacker = {.store = store, .file = -1};
    if (since)
        TRY(archive_number(store, since, number, &unpacker));
    if (strcmp(summary->since, since ? since->id : "") != 0 ||
        summary->since_objects != unpacker.objects.count)
        return damaged();
    for (uint64_t before = history_bytes_loaded(store);;) {
        auto_codec struct codec codec = {summary->is_past_format_1 ? &archive : &old_archive,
                                         &unpacker, .reading = true, .store = store};
        unpacker.next = (struct unpacked){.depth = 1, .weight = 1};
        TRY(check_size(store, before, size_limit));
        TRY(unpacker.objects.count > WEIGHT_MAX ? damaged() : stream_get(stream, &codec));
        /* Only processes have layouts, which come before their registers. */
        TRY(codec.type == RECORD_LAYOUT ? check_architecture(summary) : 0);
        if (codec.type != RECORD_PART) {
            TRY(codec.type == RECORD_DATA ? write_piece(&unpacker, &codec)
                                          : read_object(&unpacker, &codec));
            continue;
        }
        contents_visit(&codec, contents);
        TRY(codec_result(&codec));
        return stream_finish(stream);
    }
}
