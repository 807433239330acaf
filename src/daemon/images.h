/* Requests about images, which a fork of the daemon answers. */
#pragma once

#include "base/message.h"

int serve_image(const struct message *request, struct message *reply);
int serve_image_export(const struct message *request, struct message *reply);
