#include "fs/sorted.h"

#include <stdlib.h>
#include <string.h>

enum { FIRST_CAPACITY = 4 };

uint32_t sorted_position(const struct sorted *sorted, const void *key, sorted_compare compare)
{
    uint32_t low = 0;
    for (uint32_t high = sorted->count; low < high;) {
        uint32_t middle = low + (high - low) / 2;
        if (compare(key, sorted->items[middle]) > 0)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

void *sorted_find(const struct sorted *sorted, const void *key, sorted_compare compare)
{
    uint32_t position = sorted_position(sorted, key, compare);
    return position < sorted->count && compare(key, sorted->items[position]) == 0 ? sorted->items[position]
                                                                                  : NULL;
}

static bool set_capacity(struct sorted *sorted, uint32_t capacity)
{
    void **items = (void **)realloc((void *)sorted->items, capacity * sizeof *items);
    if (!items)
        return false;
    sorted->items = items;
    sorted->capacity = capacity;
    return true;
}

bool sorted_reserve(struct sorted *sorted)
{
    return sorted->count < sorted->capacity ||
           set_capacity(sorted, sorted->capacity ? sorted->capacity * 2 : FIRST_CAPACITY);
}

void sorted_insert(struct sorted *sorted, uint32_t position, void *item)
{
    void **at = sorted->items + position;
    memmove((void *)(at + 1), (void *)at, (sorted->count++ - position) * sizeof *at);
    *at = item;
}

void sorted_remove(struct sorted *sorted, uint32_t position)
{
    void **at = sorted->items + position;
    memmove((void *)at, (void *)(at + 1), (--sorted->count - position) * sizeof *at);
    /* Otherwise a guest could fill and empty one folder after another, and keep the room of them all. */
    if (sorted->capacity > FIRST_CAPACITY && sorted->count < sorted->capacity / 4)
        (void)set_capacity(sorted, sorted->capacity / 2);
}
