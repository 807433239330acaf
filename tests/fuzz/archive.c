/* The input is an archive's records, before compression. */
#include <sys/mman.h>
#include <zstd.h>

#include "base/io.h"
#include "engine/unpack.h"
#include "fuzz.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    size_t room = ZSTD_compressBound(size);
    auto_free char *packed = allocate(room, 1);
    auto_fd int fd = memfd_create("archive", 0);
    if (pwrite(fd, packed, ZSTD_compress(packed, room, data, size, -5), 0) < 0)
        abort();
    scoped(stream_free) struct stream_end *stream = stream_reader(fd);
    scoped(preface_free) struct preface preface = {0};
    struct cargo cargo = {.is_whole = true, .checkpoint = allocate(1, sizeof(struct checkpoint))};
    if (unpack_preface(stream, &preface) == 0)
        unpack_cargo(stream, &preface, NULL, fuzz_scratch(), 1 << 28, &cargo);
    checkpoint_free(cargo.checkpoint);
    cargo_free(&cargo);
    if (stash_sweep_due())
        stash_sweep(fuzz_scratch());
    return 0;
}
