#include "store/places.h"

#include "store/store.h"

void place_remember(struct store *store, uint64_t place, void *object)
{
    index_put(&store->places.objects, place, (uintptr_t)object);
    store->places.pages += place_type(place) == RECORD_PAGE;
}

void place_forget(struct store *store, uint64_t *place)
{
    if (!*place)
        return;
    index_remove(&store->places.objects, *place);
    store->places.pages -= place_type(*place) == RECORD_PAGE;
    *place = 0;
}
