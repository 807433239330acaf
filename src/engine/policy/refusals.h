/* The record of refused connections and of limits that were hit. */
#pragma once

#include <jansson.h>
#include <stdbool.h>
#include <stdint.h>

struct refusals {
    json_t *rows;    /* kind, what, flag and count; for a host, also command */
    uint64_t serial; /* counts up; each row has that of its last time */
};

/* Returns the row, which stays the record's. */
json_t *refusals_note(struct refusals *refusals, const char *kind, const char *what,
                      const char *flag, uint64_t count);
/* Marks as "moot" the rows that lacked one of these entries of --allow, or with NULL all rows. That
 * lasts until they come up again. */
void refusals_make_moot(struct refusals *refusals, const json_t *hosts);
/* The rows that have come up after a serial, of one kind or with NULL of all. */
json_t *refusals_since(const struct refusals *refusals, uint64_t serial, const char *kind);
