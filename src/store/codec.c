#include "store/codec.h"

enum { COUNT_MAX = 1 << 22 };

void codec_free(struct codec *codec)
{
    vec_free(&codec->references);
    vec_free(&codec->bytes);
}

bool codec_try(struct codec *codec, int result)
{
    if (!codec->error && result < 0)
        codec->error = result;
    return !codec->error;
}

static int damaged(void)
{
    return fail(-EBADMSG, "a record is damaged");
}

bool codec_require(struct codec *codec, bool condition)
{
    return codec_try(codec, condition || codec->error ? 0 : damaged());
}

int codec_result(const struct codec *codec)
{
    bool rest =
        codec->next_byte < codec->bytes.count || codec->next_reference < codec->references.count;
    return codec->error ? codec->error : codec->reading && rest ? damaged() : 0;
}

bool codec_record_goes_on(const struct codec *codec)
{
    return !codec->reading || codec->next_byte < codec->bytes.count;
}

bool codec_part_goes_on(const struct codec *codec)
{
    return codec->medium->carry ? !codec->medium->is_format_1 : codec_record_goes_on(codec);
}

static const char *take(struct codec *codec, size_t size)
{
    if (!codec_require(codec, size <= codec->bytes.count - codec->next_byte))
        return NULL;
    codec->next_byte += size;
    return size ? codec->bytes.at + codec->next_byte - size : "";
}

void codec_bytes(struct codec *codec, void *data, size_t size)
{
    const char *from = codec->reading ? take(codec, size) : NULL;
    if (!codec->reading)
        buffer_add(&codec->bytes, data, size);
    else if (from && size)
        memcpy(data, from, size);
    else if (size)
        memset(data, 0, size);
}

void codec_bool(struct codec *codec, bool *value)
{
    uint8_t byte = *value;
    codec_field(codec, byte);
    *value = byte;
}

void codec_buffer(struct codec *codec, buffer *bytes)
{
    uint32_t size = (uint32_t)bytes->count;
    codec_field(codec, size);
    const char *from = codec->reading ? take(codec, size) : NULL;
    if (!codec->reading)
        buffer_add(&codec->bytes, bytes->at, bytes->at ? size : 0);
    else if (from && size)
        buffer_add(bytes, from, size);
}

void codec_string(struct codec *codec, char **text)
{
    buffer bytes = {*text, *text ? strlen(*text) + 1 : 0, 0};
    codec_buffer(codec, &bytes);
    *text = bytes.at;
}

void codec_strings(struct codec *codec, string_list *list)
{
    codec_vec(codec, list);
    vec_each(text, list) {
        codec_string(codec, text);
        codec_require(codec, *text);
    }
}

size_t codec_count(struct codec *codec, size_t count)
{
    uint32_t number = (uint32_t)count;
    codec_field(codec, number);
    size_t left =
        codec->bytes.count - codec->next_byte + codec->references.count - codec->next_reference;
    if (!codec->reading)
        return count;
    return codec_require(codec, number <= left && number <= COUNT_MAX) ? number : 0;
}

static void codec_reference(struct codec *codec, uint64_t *reference)
{
    if (!codec->reading)
        vec_push(&codec->references, *reference);
    else if (codec_require(codec, codec->next_reference < codec->references.count))
        *reference = codec->references.at[codec->next_reference++];
}

void codec_object(struct codec *codec, const struct object_type *type, void *object)
{
    void **link = object;
    uint64_t reference = 0;
    if (!codec->reading && *link && !codec->error)
        codec_try(codec, codec->medium->put(codec->context, type, *link, &reference));
    codec_reference(codec, &reference);
    if (codec->reading && reference)
        codec_try(codec, codec->medium->get(codec->context, type, reference, link));
}

void codec_lazy_part(struct codec *codec, part_visitor *visit, void *part, uint64_t *reference)
{
    auto_codec struct codec own = {codec->medium, codec->context, .store = codec->store,
                                   .type = RECORD_PART};
    if (!codec->reading && !*reference && !codec->error) {
        visit(&own, part);
        codec_try(codec, own.error ? own.error : codec->medium->put_part(&own, reference));
    }
    codec_reference(codec, reference);
}

void codec_part(struct codec *codec, part_visitor *visit, void *part)
{
    if (codec->medium->carry) {
        visit(codec, part);
        return;
    }
    uint64_t reference = 0;
    codec_lazy_part(codec, visit, part, &reference);
    auto_codec struct codec own = {codec->medium, codec->context, .store = codec->store,
                                   .type = RECORD_PART, .reading = true};
    if (codec->reading && !codec->error &&
        codec_try(codec, codec->medium->get_part(reference, &own))) {
        visit(&own, part);
        codec_try(codec, codec_result(&own));
    }
}
