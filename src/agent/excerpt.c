#include "agent/excerpt.h"

#include "base/io.h"
#include "base/text.h"

/* The second half is a ring. */
static size_t place_of(uint64_t offset)
{
    return offset < EXCERPT_HALF ? offset : EXCERPT_HALF + offset % EXCERPT_HALF;
}

void excerpt_add(struct excerpt *excerpt, const char *data, size_t size)
{
    while (size) {
        size_t room = EXCERPT_HALF - excerpt->total % EXCERPT_HALF,
               part = size < room ? size : room;
        memcpy(excerpt->kept + place_of(excerpt->total), data, part);
        excerpt->total += part, data += part, size -= part;
    }
}

json_t *excerpt_json(const struct excerpt *excerpt)
{
    if (excerpt->total <= sizeof excerpt->kept)
        return bytes_json(excerpt->kept, excerpt->total);
    auto_vec buffer text = {0};
    const char *gap = SHORT_TEXT("\n[%llu bytes left out]\n",
                                 (unsigned long long)(excerpt->total - sizeof excerpt->kept));
    size_t oldest = place_of(excerpt->total);
    buffer_add(&text, excerpt->kept, EXCERPT_HALF);
    buffer_add(&text, gap, strlen(gap));
    buffer_add(&text, excerpt->kept + oldest, sizeof excerpt->kept - oldest);
    buffer_add(&text, excerpt->kept + EXCERPT_HALF, oldest - EXCERPT_HALF);
    return bytes_json(text.at, text.count);
}

int excerpts_collect(void *excerpts, int stream, const void *data, size_t size)
{
    return excerpt_add((struct excerpt *)excerpts + stream - 1, data, size), 0;
}

json_t *excerpts_result(const struct excerpt *excerpts, const struct deltabox_result *result)
{
    return json_pack("{si sb so so}", "exit_code", result->exit_code, "timed_out",
                     result->timed_out, "stdout", excerpt_json(&excerpts[0]), "stderr",
                     excerpt_json(&excerpts[1]));
}
