#pragma once

/* Unpacks a tar, which may be compressed, as a layer of an overlay. `lower` shows the layers below
 * it, or is -1. Returns 1 if the result depends on those. */
int untar_layer(int fd, int dir, int lower);
