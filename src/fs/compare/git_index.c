#include "fs/compare/git_index.h"

#include <endian.h>

#include "base/io.h"
#include "fs/tree/paths.h"

enum {
    INDEX_MAX = 1 << 30,
    HEADER = 12,
    STAT_BYTES = 40,
    MTIME_AT = 8,
    SIZE_AT = 36,
    EXTENDED = 0x4000,
    LENGTH_MASK = 0xfff,
    SHA1_BYTES = 20,
    SHA256_BYTES = 32,
};

char *git_dir_of(const struct tree_view *view, const char *top)
{
    static const char prefix[] = "gitdir: ";
    auto_node struct node *entry = view_entry(view, top, ".git");
    auto_vec buffer text = {0};
    if (node_is_dir(entry))
        return path_resolve(top, ".git");
    if (!entry->mode || !view_read(view, top, ".git", PATH_MAX, &text) ||
        strncmp(text.at, prefix, strlen(prefix)) != 0)
        return NULL;
    text.at[strcspn(text.at, "\r\n")] = 0;
    return path_resolve(top, text.at + strlen(prefix));
}

struct reader {
    const buffer *file; /* ends with a NUL that is not counted */
    size_t at, hash_bytes;
    uint32_t version;
    size_t length; /* of `name` */
    char name[PATH_MAX];
};

static uint32_t word_at(const buffer *file, size_t at)
{
    uint32_t word = 0;
    if (at + sizeof word <= file->count)
        memcpy(&word, file->at + at, sizeof word);
    return be32toh(word);
}

/* Version 4 says how much of the last name to drop. */
static size_t read_dropped(struct reader *reader)
{
    size_t dropped = 0;
    while (reader->at < reader->file->count && dropped < PATH_MAX) {
        unsigned char byte = (unsigned char)reader->file->at[reader->at++];
        dropped += byte & 127;
        if (byte < 128)
            return dropped;
        dropped = (dropped + 1) << 7;
    }
    return SIZE_MAX;
}

static bool read_name(struct reader *reader)
{
    size_t start = reader->at;
    uint32_t flags = word_at(reader->file, start + STAT_BYTES + reader->hash_bytes) >> 16;
    reader->at += STAT_BYTES + reader->hash_bytes + (flags & EXTENDED ? 4 : 2);
    size_t dropped = reader->version == 4 ? read_dropped(reader) : reader->length;
    if (reader->at >= reader->file->count || dropped > reader->length)
        return false;
    const char *rest = reader->file->at + reader->at;
    size_t kept = reader->length - dropped, added = strlen(rest);
    if (kept + added != (flags & LENGTH_MASK))
        return false;
    memcpy(reader->name + kept, rest, added + 1);
    reader->length = kept + added;
    reader->at += added + 1;
    if (reader->version != 4)
        reader->at = start + ((reader->at - start + 7) & ~(size_t)7);
    return true;
}

/* Returns where the extensions begin, or 0 if the entries do not fit that size of hash. */
static size_t read_entries(struct git_index *index, const buffer *file, size_t hash_bytes)
{
    struct reader reader = {file, HEADER, hash_bytes, word_at(file, 4), 0, ""};
    for (uint32_t left = word_at(file, 8); left; left--) {
        struct tracked entry = {index->names.count, word_at(file, reader.at + MTIME_AT),
                                word_at(file, reader.at + SIZE_AT)};
        if (!read_name(&reader) || index->names.count > INDEX_MAX)
            return 0;
        buffer_add(&index->names, reader.name, reader.length + 1);
        vec_push(&index->entries, entry);
    }
    return reader.at;
}

static int by_name(const void *a, const void *b, void *names)
{
    return strcmp((char *)names + ((const struct tracked *)a)->name,
                  (char *)names + ((const struct tracked *)b)->name);
}

/* A split index names a second file, which has most entries. Those that it deletes stay listed. */
static void read_shared(struct git_index *index, const struct tree_view *view, const char *git_dir,
                        const char *hash, size_t hash_bytes)
{
    char name[2 * SHA256_BYTES + 16] = "sharedindex.";
    for (size_t i = 0; i < hash_bytes; i++)
        format_into(name + strlen(name), 3, "%02x", (unsigned char)hash[i]);
    auto_vec buffer file = {0};
    if (view_read(view, git_dir, name, INDEX_MAX, &file) && read_entries(index, &file, hash_bytes))
        qsort_r(index->entries.at, index->entries.count, sizeof *index->entries.at, by_name,
                index->names.at);
}

void git_index_read(struct git_index *index, const struct tree_view *view, const char *git_dir)
{
    auto_vec buffer file = {0};
    size_t hash_bytes = SHA1_BYTES;
    vec_reserve(&index->entries, 1);
    if (!view_read(view, git_dir, "index", INDEX_MAX, &file) || strncmp(file.at, "DIRC", 4) != 0)
        return;
    size_t at = read_entries(index, &file, hash_bytes);
    if (!at && index->entries.count <= 1) {
        index->entries.count = 0;
        at = read_entries(index, &file, hash_bytes = SHA256_BYTES);
    }
    for (; at && at + 8 + hash_bytes <= file.count; at += 8 + (size_t)word_at(&file, at + 4)) {
        if (memcmp(file.at + at, "link", 4) == 0) {
            read_shared(index, view, git_dir, file.at + at + 8, hash_bytes);
            return;
        }
    }
}

void git_index_free(struct git_index *index)
{
    vec_free(&index->names);
    vec_free(&index->entries);
}

/* The first entry whose name begins with so many bytes of `key`. */
static const struct tracked *find_prefix(const struct git_index *index, const char *key,
                                         size_t length)
{
    size_t low = 0, high = index->entries.count;
    while (low < high) {
        size_t middle = low + (high - low) / 2;
        if (strcmp(index->names.at + index->entries.at[middle].name, key) < 0)
            low = middle + 1;
        else
            high = middle;
    }
    bool found = low < index->entries.count &&
                 strncmp(index->names.at + index->entries.at[low].name, key, length) == 0;
    return found ? &index->entries.at[low] : NULL;
}

const struct tracked *git_index_find(const struct git_index *index, const char *path, bool is_dir)
{
    const struct tracked *entry = find_prefix(index, path, strlen(path) + 1);
    if (entry || !is_dir)
        return entry;
    auto_free char *below = format_string("%s/", path);
    return find_prefix(index, below, strlen(below));
}
