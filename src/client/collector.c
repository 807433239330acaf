#include "client/collector.h"

#include "client/command.h"

int collector_add(struct collector *collector, const struct deltabox_io *io, int stream,
                  const void *data, size_t size)
{
    if (io->output)
        return output_pass_on(io, stream, data, size);
    size_t room = (io->limit ? io->limit : OUTPUT_LIMIT) - collector->kept[stream].count;
    collector->truncated[stream] |= size > room;
    buffer_add(&collector->kept[stream], data, size < room ? size : room);
    return 0;
}

struct deltabox_output collector_take(struct collector *collector, int stream)
{
    buffer *kept = &collector->kept[stream];
    buffer_add(kept, "", 0);
    struct deltabox_output output = {kept->at, kept->count, collector->truncated[stream]};
    *kept = (buffer){0};
    return output;
}

void collector_free(struct collector *collector)
{
    vec_free(&collector->kept[1]);
    vec_free(&collector->kept[2]);
}
