/* The records of file trees and layers. The store only refers to a file that lies in a blob
 * directory, while an archive carries its content. What is read may be foreign, so names, types
 * and attributes are checked here, before anything is written from them. */
#pragma once

#include "fs/volume/volume_set.h"

extern const struct object_type node_type;

/* May be NULL. */
void codec_tree(struct codec *codec, struct node **tree);
/* An archive has no layers; file_state_ground gives a state that was read from one its first. */
void codec_file_state(struct codec *codec, struct file_state *state);
