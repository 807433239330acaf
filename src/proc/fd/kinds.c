#include "proc/fd/kinds.h"

#include "proc/fd/table.h"

#define ADDRESS_OF(name) &name##_kind,
static const struct fd_kind *const kinds[] = {FD_KINDS(ADDRESS_OF)};

const struct fd_kind *fd_kind_of(const struct description *description)
{
    for (size_t i = COUNT(kinds); i-- > 0;)
        if (kinds[i]->matches(description))
            return kinds[i];
    return NULL;
}

const struct fd_kind *fd_kind_numbered(uint8_t number)
{
    return number < COUNT(kinds) ? kinds[number] : NULL;
}

uint8_t fd_kind_number(const struct fd_kind *kind)
{
    uint8_t number = 0;
    while (number < COUNT(kinds) && kinds[number] != kind)
        number++;
    return number;
}
