/* Turns a layer of a container image into a layer of an overlay. An image marks a deletion by a
 * name that begins with ".wh.", and overlayfs by a device with the number 0 or by an attribute,
 * so these are translated. The tar may be foreign: no path leads outside, and its own devices
 * are left out. */
#pragma once

/* Unpacks a tar, which may be compressed, as a layer of an overlay. `lower` shows the layers below
 * it, or is -1. Returns 1 if the result depends on those. */
int untar_layer(int fd, int dir, int lower);
