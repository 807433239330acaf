/* Reads what an OCI layout or `docker save` says of an image. */
#pragma once

#include <jansson.h>

#include "base/scope.h"

/* An annotation of a manifest, "A=B": layers whose fingerprint is A stand for an image with B. It
 * is passed on in the record. */
#define OCI_FINGERPRINT "deltabox.fingerprint"

/* Gives the files of its layers, the lowest first, and adds env, user, cwd, entrypoint and cmd to
 * `record`. Returns 0 if the directory is neither kind, and else 1. */
int oci_read(int dir, string_list *layers, json_t *record);
/* The other way: the "config" of an image's configuration. */
json_t *oci_settings_of(const json_t *record);
/* Within a layout. The caller frees it. */
char *oci_blob_path(const json_t *descriptor);
