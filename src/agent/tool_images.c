#include "agent/tool_images.h"

#include "net/base64.h"

const char *image_type(const void *data, size_t size)
{
    static const struct {
        const char *type, *magic;
        size_t offset;
    } kinds[] = {{"image/png", "\x89PNG\r\n\x1a\n", 0},
                 {"image/jpeg", "\xff\xd8\xff", 0},
                 {"image/gif", "GIF87a", 0},
                 {"image/gif", "GIF89a", 0},
                 {"image/webp", "WEBPVP8", 8}};
    for (size_t i = 0; i < COUNT(kinds); i++) {
        size_t length = strlen(kinds[i].magic);
        if (size >= kinds[i].offset + length &&
            memcmp((const char *)data + kinds[i].offset, kinds[i].magic, length) == 0)
            return kinds[i].type;
    }
    return NULL;
}

bool tool_add_image(struct tool_call *call, const void *data, size_t size)
{
    auto_vec buffer encoded = {0};
    const char *type = image_type(data, size);
    if (!type || size > IMAGE_MOST || json_array_size(call->images) >= IMAGES_MOST)
        return false;
    base64_encode(data, size, &encoded);
    if (!call->images)
        call->images = json_array();
    json_array_append_new(call->images, json_pack("{ss ss ss%}", "type", "image", "mimeType", type,
                                                  "data", encoded.at, encoded.count));
    return true;
}
