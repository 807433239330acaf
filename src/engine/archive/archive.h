/* What export and import share.
 *
 * After its label, an archive is a stream of records: a summary, then objects, each before
 * those that refer to it, and last the contents. A reference is an object's number, from 1. In a
 * delta, both sides first number the objects of the earlier checkpoint, in the order of a walk. */
#pragma once

#include "engine/sandbox.h"
#include "jail/clocks.h"

struct mapped_file {
    char *path;
    uint64_t sum;
    bool is_checked;
};

struct archive_summary {
    bool privileged;
    char *home, *repository, *workspace, *image, *fingerprint;
    uint64_t volumes;
    char since[ID_LENGTH + 1];
    uint64_t since_objects;
    struct clocks clocks;
    VEC(struct mapped_file) host_files;
    bool is_past_format_1;
    bool nests_volumes; /* else they are flat; see struct view */
    char architecture[16];
    bool has_image_workspace; /* its snapshot is then empty, as the receiver has the image */
};

struct archive_contents {
    bool is_whole;
    struct node *snapshots[2]; /* of the repository, which may be NULL, and of the workspace */
    struct file_state base;
    struct checkpoint *checkpoint;
};

void summary_visit(struct codec *codec, struct archive_summary *summary);
void summary_free(struct archive_summary *summary);
void contents_visit(struct codec *codec, struct archive_contents *contents);
/* All but the checkpoint. */
void contents_free(struct archive_contents *contents);

/* Calls `number` for each object of a checkpoint, as often as it is met. */
typedef void object_numberer(void *context, const struct object_type *type, void *object);
int archive_number(struct store *store, struct checkpoint *since, object_numberer *number,
                   void *context);
int host_file_sum(const char *path, uint64_t *sum);
