#include "engine/archive.h"

#include <sys/stat.h>

#include "base/io.h"
#include "fs/stored.h"
#include "store/digest.h"

void preface_visit(struct codec *codec, struct preface *preface)
{
    codec_bool(codec, &preface->privileged);
    codec_string(codec, &preface->home);
    codec_string(codec, &preface->repository);
    codec_string(codec, &preface->workspace);
    codec_string(codec, &preface->image);
    codec_string(codec, &preface->fingerprint);
    codec_field(codec, preface->volumes);
    codec_text(codec, preface->since);
    codec_field(codec, preface->since_objects);
    codec_field(codec, preface->clocks);
    codec_vec(codec, &preface->host_files);
    vec_each(file, &preface->host_files) {
        codec_string(codec, &file->path);
        codec_field(codec, file->sum);
        codec_require(codec, file->path);
    }
    if ((preface->is_past_format_1 = codec_record_goes_on(codec)))
        codec_bool(codec, &preface->is_past_format_1);
    if (codec_record_goes_on(codec))
        codec_bool(codec, &preface->nests_volumes);
    codec_require(codec, preface->home && preface->repository && preface->workspace &&
                             preface->image && preface->fingerprint);
}

void preface_free(struct preface *preface)
{
    free(preface->home);
    free(preface->image);
    free(preface->fingerprint);
    free(preface->repository);
    free(preface->workspace);
    vec_each(file, &preface->host_files)
        free(file->path);
    vec_free(&preface->host_files);
}

void cargo_visit(struct codec *codec, struct cargo *cargo)
{
    struct checkpoint *checkpoint = cargo->checkpoint;
    if (cargo->is_whole) {
        codec_tree(codec, &cargo->snapshots[0]);
        codec_tree(codec, &cargo->snapshots[1]);
        codec_file_state(codec, &cargo->base);
        codec_require(codec, cargo->snapshots[1] && cargo->base.trees[0]);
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

void cargo_free(struct cargo *cargo)
{
    node_release(&cargo->snapshots[0]);
    node_release(&cargo->snapshots[1]);
    file_state_release(&cargo->base);
}

struct numbering {
    object_numberer *number;
    void *context;
};

static int carry_nothing(void *context, struct stash **stash, char **path, uint64_t size)
{
    (void)context, (void)stash, (void)path, (void)size;
    return 0;
}

static int walk(void *context, const struct object_type *type, void *object, uint64_t *reference);
static const struct medium dry = {.put = walk, .carry = carry_nothing};

static int walk(void *context, const struct object_type *type, void *object, uint64_t *reference)
{
    const struct numbering *numbering = context;
    auto_codec struct codec codec = {&dry, context, .type = type->number};
    type->visit(&codec, &object);
    numbering->number(numbering->context, type, object);
    *reference = 1;
    return codec.error;
}

int archive_number(struct checkpoint *since, object_numberer *number, void *context)
{
    auto_codec struct codec codec = {&dry, &(struct numbering){number, context},
                                     .type = RECORD_PART};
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
