/* The input is an archive's records, before compression. */
#include <sys/mman.h>
#include <zstd.h>

#include "base/io.h"
#include "engine/archive/unpack.h"
#include "fuzz.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    size_t room = ZSTD_compressBound(size);
    auto_free char *packed = allocate(room, 1);
    auto_fd int fd = memfd_create("archive", 0);
    if (pwrite(fd, packed, ZSTD_compress(packed, room, data, size, -5), 0) < 0)
        abort();
    auto_store struct store *store = store_new(fuzz_scratch());
    store->volumes_dir = fuzz_scratch();
    scoped(stream_free) struct stream_end *stream = stream_reader(fd);
    scoped(summary_free) struct archive_summary summary = {0};
    struct archive_contents contents = {.is_whole = true,
                                        .checkpoint = allocate(1, sizeof(struct checkpoint))};
    if (unpack_summary(stream, &summary) == 0)
        unpack_contents(stream, &summary, NULL, store, 1 << 28, &contents);
    checkpoint_free(contents.checkpoint);
    contents_free(&contents);
    if (blob_dir_sweep_due(store))
        blob_dir_sweep(fuzz_scratch());
    return 0;
}
