#include "base/index.h"

#include "base/scope.h"

static size_t home_of(const struct index *index, uint64_t key)
{
    return key * 0x9e3779b97f4a7c15 >> (__builtin_clzl(index->size) + 1);
}

static size_t find(const struct index *index, uint64_t key)
{
    size_t at = home_of(index, key);
    while (index->slots[at].key && index->slots[at].key != key)
        at = (at + 1) & (index->size - 1);
    return at;
}

uint64_t index_get(const struct index *index, uint64_t key)
{
    return index->size ? index->slots[find(index, key)].value : 0;
}

static void grow(struct index *index)
{
    struct index old = *index;
    index->size = old.size ? 2 * old.size : 64;
    index->slots = allocate(index->size, sizeof *index->slots);
    for (size_t i = 0; i < old.size; i++)
        if (old.slots[i].key)
            index->slots[find(index, old.slots[i].key)] = old.slots[i];
    free(old.slots);
}

void index_put(struct index *index, uint64_t key, uint64_t value)
{
    if (4 * index->count >= 3 * index->size)
        grow(index);
    struct index_entry *entry = &index->slots[find(index, key)];
    index->count += !entry->key;
    *entry = (struct index_entry){key, value};
}

/* Later entries of the run move up, so that no search stops short. */
void index_remove(struct index *index, uint64_t key)
{
    size_t mask = index->size - 1, hole = index->size ? find(index, key) : 0;
    if (!index->size || !index->slots[hole].key)
        return;
    for (size_t at = (hole + 1) & mask; index->slots[at].key; at = (at + 1) & mask) {
        if (((at - home_of(index, index->slots[at].key)) & mask) >= ((at - hole) & mask)) {
            index->slots[hole] = index->slots[at];
            hole = at;
        }
    }
    index->slots[hole] = (struct index_entry){0};
    index->count--;
}

void index_free(struct index *index)
{
    free(index->slots);
    *index = (struct index){0};
}
