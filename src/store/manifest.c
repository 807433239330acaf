#include "store/manifest.h"

#include <stdio.h>

#include "base/fault.h"
#include "base/io.h"
#include "store/hash.h"
#include "store/store.h"

#define MAGIC "deltabox"

/* Followed by the references and the bytes, which the checksum covers. */
struct header {
    char magic[8];
    uint32_t version, references;
    uint64_t checksum;
};

static uint64_t seed_of(const struct header *header)
{
    return (uint64_t)header->version << 32 | header->references;
}

void manifest_pack(const struct codec *codec, buffer *file)
{
    struct header header = {.version = STORE_VERSION,
                            .references = (uint32_t)codec->references.count};
    memcpy(header.magic, MAGIC, sizeof header.magic);
    buffer_add(file, &header, sizeof header);
    buffer_add(file, codec->references.at, codec->references.count * sizeof(uint64_t));
    buffer_add(file, codec->bytes.at, codec->bytes.count);
    header.checksum =
        checksum(file->at + sizeof header, file->count - sizeof header, seed_of(&header));
    memcpy(file->at, &header, sizeof header);
}

int manifest_unpack(const buffer *file, struct codec *codec)
{
    struct header header = {0};
    if (file->count >= sizeof header)
        memcpy(&header, file->at, sizeof header);
    bool is_ours = memcmp(header.magic, MAGIC, sizeof header.magic) == 0;
    if (is_ours && header.version > STORE_VERSION)
        return fail(-EPROTO,
                    "it is stored in format %u, and this deltabox reads up to %d; use a newer one",
                    header.version, STORE_VERSION);
    size_t size = file->count - sizeof header, split = header.references * sizeof(uint64_t);
    if (!is_ours || split > size ||
        checksum(file->at + sizeof header, size, seed_of(&header)) != header.checksum)
        return fail(-EBADMSG, "the store is damaged: a manifest fails its check");
    codec->references.at = copy_bytes(file->at + sizeof header, split);
    codec->references.count = header.references;
    buffer_add(&codec->bytes, file->at + sizeof header + split, size - split);
    return 0;
}

int manifest_read(const struct store *store, const char *name, struct codec *codec)
{
    auto_vec buffer file = {0};
    TRY(read_file(store->sandbox_dir, name, &file));
    return manifest_unpack(&file, codec);
}

int manifest_publish(const struct store *store, const char *name, const buffer *file, bool sync)
{
    const char *draft = SHORT_TEXT("%s.draft", name);
    unlinkat(store->sandbox_dir, draft, 0); /* one that a crash left may be a fork's manifest too */
    auto_fd int fd = open_at(store->sandbox_dir, draft, O_WRONLY | O_CREAT | O_EXCL);
    TRY(fd);
    TRY(write_all(fd, file->at, file->count));
    if (sync && fsync(fd) < 0)
        return fail_errno("sync the %s", name);
    fault_point(sync ? "before-durable" : "before-manifest");
    /* ext4 writes a file out before it is renamed over another, but not before an exchange. */
    if (renameat2(store->sandbox_dir, draft, store->sandbox_dir, name, RENAME_EXCHANGE) == 0)
        unlinkat(store->sandbox_dir, draft, 0);
    else if (renameat(store->sandbox_dir, draft, store->sandbox_dir, name) < 0)
        return fail_errno("publish the %s", name);
    return sync && fsync(store->sandbox_dir) < 0 ? fail_errno("sync the %s", name) : 0;
}
