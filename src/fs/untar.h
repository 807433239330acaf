/* Unpacks a tar file, compressed or not, as an overlay layer. Nothing in it can lead outside. */
#pragma once

int untar_layer(int fd, int dir);
