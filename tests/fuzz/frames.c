/* The input is what a shell or a kernel prints. However it is cut into reads, it must give the same
 * frames, and they must add up to it. */
#include <sys/mman.h>

#include "base/io.h"
#include "client/repl/protocol.h"
#include "fuzz.h"

#define NONCE "0123456789abcdef01234567"

struct split {
    buffer whole;
    VEC(size_t) starts; /* of its frames */
};

static void split_free(struct split *split)
{
    vec_free(&split->whole);
    vec_free(&split->starts);
}

static void add_frame(struct split *split, const struct frame *frame)
{
    if (frame->tag) {
        vec_push(&split->starts, split->whole.count);
        buffer_add(&split->whole, "\036" NONCE, 1 + NONCE_SIZE);
        buffer_add(&split->whole, &frame->tag, 1);
    }
    buffer_add(&split->whole, frame->text, frame->size);
    buffer_add(&split->whole, "\037", frame->tag != 0);
}

static void split_by(int file, size_t step, struct split *split)
{
    struct frame_reader reader = {0};
    struct frame frame;
    lseek(file, 0, SEEK_SET);
    for (bool is_last = false; !is_last;) {
        is_last = frames_read(&reader, file, step) <= 0;
        while (frames_next(&reader, NONCE, is_last, &frame))
            add_frame(split, &frame);
    }
    vec_free(&reader.held);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    scoped(split_free) struct split at_once = {0};
    scoped(split_free) struct split in_steps = {0};
    auto_fd int file = memfd_create("output", MFD_CLOEXEC);
    require(write_all(file, data, size) == 0);
    split_by(file, size + 1, &at_once);
    split_by(file, 1 + size % 61, &in_steps);
    require(at_once.whole.count == size && in_steps.whole.count == size &&
            at_once.starts.count == in_steps.starts.count);
    require(!size ||
            (!memcmp(at_once.whole.at, data, size) && !memcmp(in_steps.whole.at, data, size)));
    for (size_t i = 0; i < at_once.starts.count; i++)
        require(at_once.starts.at[i] == in_steps.starts.at[i]);
    return 0;
}
