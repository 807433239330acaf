/* The records of an archive, in one zstd frame with a checksum. */
#pragma once

#include "store/codec.h"

struct stream_end;

/* Neither takes over `fd`. */
struct stream_end *stream_writer(int fd);
struct stream_end *stream_reader(int fd);
void stream_free(struct stream_end **stream);

int stream_put(struct stream_end *stream, const struct codec *record);
/* Fills an empty codec, and sets its type. */
int stream_get(struct stream_end *stream, struct codec *record);
/* Ends the frame, or checks that it ends here and is whole. */
int stream_finish(struct stream_end *stream);
