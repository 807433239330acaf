#include "store/stream.h"

#include <zstd.h>

#include "base/io.h"
#include "store/pages.h"

enum { BLOCK = 256 << 10, RECORD_MAX = 256 << 20 };

/* Followed by the references and the bytes. */
struct header {
    uint32_t type, references, size;
};

struct stream_end {
    int fd;
    ZSTD_CCtx *packer;
    ZSTD_DCtx *unpacker;
    ZSTD_inBuffer in;
    ZSTD_outBuffer out;
    bool has_ended;
    char block[BLOCK];
};

struct stream_end *stream_writer(int fd)
{
    struct stream_end *stream = allocate(1, sizeof *stream);
    stream->fd = fd;
    stream->packer = must(ZSTD_createCCtx());
    stream->out = (ZSTD_outBuffer){stream->block, BLOCK, 0};
    ZSTD_CCtx_setParameter(stream->packer, ZSTD_c_compressionLevel, 1);
    ZSTD_CCtx_setParameter(stream->packer, ZSTD_c_checksumFlag, true);
    return stream;
}

struct stream_end *stream_reader(int fd)
{
    struct stream_end *stream = allocate(1, sizeof *stream);
    stream->fd = fd;
    stream->unpacker = must(ZSTD_createDCtx());
    return stream;
}

void stream_free(struct stream_end **stream)
{
    ZSTD_freeCCtx((*stream)->packer);
    ZSTD_freeDCtx((*stream)->unpacker);
    free(*stream);
}

static int pack(struct stream_end *stream, const void *data, size_t size, ZSTD_EndDirective how)
{
    ZSTD_inBuffer in = {data, size, 0};
    for (size_t left = how == ZSTD_e_end; in.pos < in.size || (how == ZSTD_e_end && left);) {
        if (ZSTD_isError(left = ZSTD_compressStream2(stream->packer, &stream->out, &in, how)))
            return fail(-EIO, "compress: %s", ZSTD_getErrorName(left));
        if (stream->out.pos == BLOCK || how == ZSTD_e_end) {
            TRY(write_all(stream->fd, stream->block, stream->out.pos));
            stream->out.pos = 0;
        }
    }
    return 0;
}

int stream_put(struct stream_end *stream, const struct codec *record)
{
    size_t page = record->page ? PAGE_BYTES : 0,
           references = record->references.count * sizeof(uint64_t);
    struct header header = {record->type, (uint32_t)record->references.count,
                            (uint32_t)(record->bytes.count + page)};
    if (references + record->bytes.count > RECORD_MAX)
        return fail(-E2BIG, "the state of its processes takes more than %d MiB", RECORD_MAX >> 20);
    TRY(pack(stream, &header, sizeof header, ZSTD_e_continue));
    TRY(pack(stream, record->references.at, references, ZSTD_e_continue));
    TRY(pack(stream, record->bytes.at, record->bytes.count, ZSTD_e_continue));
    char bytes[PAGE_BYTES];
    TRY(page ? page_read(record->store, record->page, bytes) : 0);
    return pack(stream, bytes, page, ZSTD_e_continue);
}

static int damaged(const char *how)
{
    return fail(-EBADMSG, "the archive is damaged: %s", how);
}

/* Returns 1 if the frame ends first. */
static int unpack(struct stream_end *stream, void *data, size_t size)
{
    for (ZSTD_outBuffer out = {data, size, 0}; out.pos < size;) {
        if (stream->has_ended)
            return 1;
        size_t left = ZSTD_decompressStream(stream->unpacker, &out, &stream->in);
        if (ZSTD_isError(left))
            return damaged(ZSTD_getErrorName(left));
        stream->has_ended = left == 0;
        if (out.pos == size || stream->has_ended || stream->in.pos < stream->in.size)
            continue;
        ssize_t got = TEMP_FAILURE_RETRY(read(stream->fd, stream->block, BLOCK));
        if (got <= 0)
            return got ? fail_errno("read the archive") : damaged("it stops short");
        stream->in = (ZSTD_inBuffer){stream->block, (size_t)got, 0};
    }
    return 0;
}

static int unpack_all(struct stream_end *stream, void *data, size_t size)
{
    int result = unpack(stream, data, size);
    return result == 1 ? damaged("it stops short") : result;
}

int stream_get(struct stream_end *stream, struct codec *record)
{
    struct header header;
    TRY(unpack_all(stream, &header, sizeof header));
    size_t references = header.references * sizeof(uint64_t);
    if (!header.type || header.type >= RECORD_TYPES || references + header.size > RECORD_MAX)
        return damaged("a record has a bad header");
    record->type = header.type;
    vec_reserve(&record->references, header.references);
    vec_reserve(&record->bytes, header.size);
    record->references.count = header.references;
    record->bytes.count = header.size;
    TRY(unpack_all(stream, record->references.at, references));
    return unpack_all(stream, record->bytes.at, header.size);
}

int stream_finish(struct stream_end *stream)
{
    if (stream->packer)
        return pack(stream, NULL, 0, ZSTD_e_end);
    int result = unpack(stream, &(char){0}, 1);
    return result == 0 ? damaged("it goes on past its end") : result < 0 ? result : 0;
}
