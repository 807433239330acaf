/* Images in the result of a tool, which a model gets as such and not as text. */
#pragma once

#include "agent/tool_call.h"

/* In base64 that is 5 MB, which is the most that Claude's API takes. */
enum { IMAGE_MOST = 3750000, IMAGES_MOST = 8 };

/* The MIME type that the first bytes show, if it is one that models take. Otherwise NULL. */
const char *image_type(const void *data, size_t size);
/* Gives false for what is no such image, is too large, or is one too many. */
bool tool_add_image(struct tool_call *call, const void *data, size_t size);
