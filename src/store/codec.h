/* Turns objects into records and back, for the store and for archives.
 *
 * A record is a list of references to other records, and bytes. One function for each type lists
 * its fields, and serves both directions. All reading is bounds-checked here. The first failure
 * sticks, and from then on reading gives zeros, so a half-read object is always fit to be freed. */
#pragma once

#include "base/error.h"
#include "base/scope.h"

/* The numbers are part of both formats. */
enum record_type {
    RECORD_PART = 1,
    RECORD_PAGE,
    RECORD_MAP, /* and one more for each level above the leaves */
    RECORD_BLOB_DIR = RECORD_MAP + 6,
    RECORD_NODE,
    RECORD_LAYER,
    RECORD_LAYOUT,
    RECORD_DATA, /* archives only: a piece of a file */
    RECORD_TYPES,
};

struct codec;
struct blob_dir;
struct store;

/* Something immutable and counted, which is stored once however many refer to it. */
struct object_type {
    enum record_type number;
    /* When reading, makes the object, even on failure. */
    void (*visit)(struct codec *codec, void **object);
    void (*hold)(struct store *store, void *object);
    void (*drop)(struct store *store, const struct object_type *type, void *object);
    /* Ties the object to the store, and returns where it notes the place of its record. */
    uint64_t *(*place)(struct store *store, void *object);
};

/* Where records go, or come from. A reference is never 0. */
struct medium {
    int (*put)(void *context, const struct object_type *type, void *object, uint64_t *reference);
    int (*get)(void *context, const struct object_type *type, uint64_t reference, void **object);
    /* Only the store has these. In an archive a part lies within its parent. */
    int (*put_part)(struct codec *part, uint64_t *reference);
    int (*get_part)(uint64_t reference, struct codec *part);
    bool is_format_1; /* of an archive */
    /* Only an archive has this, for the content of files that the store would just refer to. */
    int (*carry)(void *context, struct blob_dir **blob_dir, char **path, uint64_t size);
};

struct codec {
    const struct medium *medium;
    void *context;
    enum record_type type;
    bool reading;
    int error;
    VEC(uint64_t) references;
    buffer bytes;
    size_t next_reference, next_byte;
    uint32_t page;       /* the id of one that follows the bytes, or 0 */
    struct store *store; /* that the objects belong to */
};

typedef void part_visitor(struct codec *codec, void *part);

void codec_free(struct codec *codec);
#define auto_codec scoped(codec_free)
/* The codec's failure, or one for a record that was not read to its end. */
int codec_result(const struct codec *codec);
/* Notes the result of a call, and returns whether all is well. */
bool codec_try(struct codec *codec, int result);
bool codec_require(struct codec *codec, bool condition);

/* Format 2 adds fields at the ends of records, and a store has records of both formats. These say
 * whether the added fields follow: at the end of a record, and of a part, which in an archive has
 * no record of its own. */
bool codec_record_goes_on(const struct codec *codec);
bool codec_part_goes_on(const struct codec *codec);

void codec_bytes(struct codec *codec, void *data, size_t size);
#define codec_field(codec, field) codec_bytes(codec, &(field), sizeof(field))
void codec_bool(struct codec *codec, bool *value);
/* Any NUL-terminated text in an array. */
#define codec_text(codec, array) (codec_field(codec, array), (array)[sizeof(array) - 1] = 0)
/* May be NULL. */
void codec_string(struct codec *codec, char **text);
void codec_strings(struct codec *codec, string_list *list);
void codec_buffer(struct codec *codec, buffer *bytes);

/* A count of things, each of which takes a reference or a byte at least. */
size_t codec_count(struct codec *codec, size_t count);
/* When reading, gives an empty VEC its items, zeroed. */
#define codec_vec(codec, v)                                                                        \
    ((v)->count = codec_count(codec, (v)->count),                                                  \
     (codec)->reading ? ((v)->at = allocate((v)->capacity = (v)->count, sizeof *(v)->at)) : NULL)
#define codec_plain_vec(codec, v)                                                                  \
    (codec_vec(codec, v), codec_bytes(codec, (v)->at, (v)->count * sizeof *(v)->at))

/* `object` points to a pointer, which may be NULL. */
void codec_object(struct codec *codec, const struct object_type *type, void *object);
/* Something that has one owner. Equal parts are mostly stored once. */
void codec_part(struct codec *codec, part_visitor *visit, void *part);
/* A part that is written unless it has a reference, and is not read. */
void codec_lazy_part(struct codec *codec, part_visitor *visit, void *part, uint64_t *reference);
