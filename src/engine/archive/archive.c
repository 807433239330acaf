#include "engine/archive/archive.h"

#include <sys/stat.h>

#include "base/io.h"
#include "fs/tree/stored.h"
#include "store/digest.h"

void summary_visit(struct codec *codec, struct archive_summary *summary)
{
    codec_bool(codec, &summary->privileged);
    codec_string(codec, &summary->home);
    codec_string(codec, &summary->repository);
    codec_string(codec, &summary->workspace);
    codec_string(codec, &summary->image);
    codec_string(codec, &summary->fingerprint);
    codec_field(codec, summary->volumes);
    codec_text(codec, summary->since);
    codec_field(codec, summary->since_objects);
    codec_field(codec, summary->clocks);
    codec_vec(codec, &summary->host_files);
    vec_each(file, &summary->host_files) {
        codec_string(codec, &file->path);
        codec_field(codec, file->sum);
        codec_require(codec, file->path);
    }
    if ((summary->is_past_format_1 = codec_record_goes_on(codec)))
        codec_bool(codec, &summary->is_past_format_1);
    if (codec_record_goes_on(codec))
        codec_bool(codec, &summary->nests_volumes);
    /* An archive of x86-64 says neither unless it must, and stays one that an older deltabox reads.
     */
    if (codec->reading)
        strcpy(summary->architecture, "amd64");
    bool names_architecture = strcmp(summary->architecture, "amd64") != 0;
    if (codec->reading ? codec_record_goes_on(codec)
                       : summary->has_image_workspace || names_architecture)
        codec_bool(codec, &summary->has_image_workspace);
    if (codec->reading ? codec_record_goes_on(codec) : names_architecture)
        codec_text(codec, summary->architecture);
    codec_require(codec, summary->home && summary->repository && summary->workspace &&
                             summary->image && summary->fingerprint);
}

void summary_free(struct archive_summary *summary)
{
    free(summary->home);
    free(summary->image);
    free(summary->fingerprint);
    free(summary->repository);
    free(summary->workspace);
    vec_each(file, &summary->host_files)
        free(file->path);
    vec_free(&summary->host_files);
}

void contents_visit(struct codec *codec, struct archive_contents *contents)
{
    struct checkpoint *checkpoint = contents->checkpoint;
    if (contents->is_whole) {
        codec_tree(codec, &contents->snapshots[0]);
        codec_tree(codec, &contents->snapshots[1]);
        codec_file_state(codec, &contents->base);
        codec_require(codec, contents->snapshots[1] && contents->base.trees[0]);
    }
    codec_text(codec, checkpoint->id);
    codec_string(codec, &checkpoint->message);
    codec_strings(codec, &checkpoint->tags);
    codec_field(codec, checkpoint->time);
    codec_bool(codec, &checkpoint->files_only);
    checkpoint_visit(codec, checkpoint);
    if (codec_part_goes_on(codec))
        codec_string(codec, &checkpoint->left_out);
    codec_require(codec, checkpoint->message && checkpoint->files.trees[0] &&
                             strspn(checkpoint->id, "0123456789abcdef") == ID_LENGTH &&
                             (uint64_t)checkpoint->time < (uint64_t)1 << 36);
}

void contents_free(struct archive_contents *contents)
{
    node_release(&contents->snapshots[0]);
    node_release(&contents->snapshots[1]);
    file_state_release(&contents->base);
}

struct numbering {
    struct store *store;
    object_numberer *number;
    void *context;
};

static int carry_nothing(void *context, struct blob_dir **blob_dir, char **path, uint64_t size)
{
    (void)context, (void)blob_dir, (void)path, (void)size;
    return 0;
}

static int walk(void *context, const struct object_type *type, void *object, uint64_t *reference);
static const struct medium dry = {.put = walk, .carry = carry_nothing};

static int walk(void *context, const struct object_type *type, void *object, uint64_t *reference)
{
    const struct numbering *numbering = context;
    auto_codec struct codec codec = {&dry, context, .type = type->number,
                                     .store = numbering->store};
    type->visit(&codec, &object);
    numbering->number(numbering->context, type, object);
    *reference = 1;
    return codec.error;
}

int archive_number(struct store *store, struct checkpoint *since, object_numberer *number,
                   void *context)
{
    auto_codec struct codec codec = {&dry, &(struct numbering){store, number, context},
                                     .type = RECORD_PART, .store = store};
    checkpoint_visit(&codec, since);
    return codec.error;
}

int host_file_sum(const char *path, uint64_t *sum)
{
    struct stat status;
    auto_fd int handle = open_at(AT_FDCWD, path, O_PATH);
    if (handle < 0 || fstat(handle, &status) < 0 || !S_ISREG(status.st_mode))
        return fail(-ENOENT, "its processes use %s, which this host lacks", path);
    auto_fd int fd = reopen(handle, O_RDONLY | O_NONBLOCK);
    TRY(fd);
    *sum = (uint64_t)status.st_size;
    return digest_file(fd, sum);
}
