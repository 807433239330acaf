/* The messages of the Connect protocol, in JSON. In a stream each is in an envelope: a byte of
 * flags, and its size in four. The last envelope has the stream's error, if any. */
#pragma once

#include "serve/rpc.h"

#define CONNECT_STREAM_TYPE "application/connect+json"

/* Gives an object without its nulls, also for no bytes. */
int message_parse(const char *text, size_t size, json_t **message);
/* Reads the one that begins at `*used`, and moves that past it. Gives NULL if it is not whole. */
int envelope_parse(const buffer *bytes, size_t *used, json_t **message);

void envelope_add_text(buffer *to, const char *text, size_t size);
/* Takes over `message`. */
void envelope_add(buffer *to, json_t *message);
/* With the present failure, if `result` is one. */
void envelope_add_end(buffer *to, int result);
