/* A hash table from numbers other than 0 to numbers. */
#pragma once

#include <stddef.h>
#include <stdint.h>

struct index {
    struct index_entry {
        uint64_t key, value;
    } * slots;
    size_t size, count;
};

/* 0 if the key is missing. */
uint64_t index_get(const struct index *index, uint64_t key);
void index_put(struct index *index, uint64_t key, uint64_t value);
void index_remove(struct index *index, uint64_t key);
void index_free(struct index *index);
