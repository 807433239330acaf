/* Tells whether live objects are shared in the same way as saved ones. */
#pragma once

#include "base/scope.h"

/* A one-to-one pairing of saved and live indexes, stored plus one. */
struct pairing {
    int *to_live, *to_saved;
};

static inline struct pairing pairing_new(size_t saved, size_t live)
{
    return (struct pairing){allocate(saved, sizeof(int)), allocate(live, sizeof(int))};
}

static inline void pairing_free(struct pairing *pairing)
{
    free(pairing->to_live);
    free(pairing->to_saved);
}

static inline bool pair(struct pairing *pairing, int saved, int live)
{
    if (!pairing->to_live[saved] && !pairing->to_saved[live]) {
        pairing->to_live[saved] = live + 1;
        pairing->to_saved[live] = saved + 1;
    }
    return pairing->to_live[saved] == live + 1;
}
