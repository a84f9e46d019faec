/* An array of pointers in order. Unlike a hash table it has no keys that a guest could make collide, and the
 * limit on entries keeps an insertion to microseconds. */
#ifndef ISOLET_FS_SORTED_H
#define ISOLET_FS_SORTED_H

#include <stdbool.h>
#include <stdint.h>

struct sorted {
    void **items;
    uint32_t count, capacity;
};

typedef int (*sorted_compare)(const void *key, const void *item);

/* The position of the first item that is not less than `key`. */
uint32_t sorted_position(const struct sorted *sorted, const void *key, sorted_compare compare);
/* The item that equals `key`, or NULL. */
void *sorted_find(const struct sorted *sorted, const void *key, sorted_compare compare);

/* Makes room for one insertion, which removals in between do not take away. */
bool sorted_reserve(struct sorted *sorted);
void sorted_insert(struct sorted *sorted, uint32_t position, void *item);
void sorted_remove(struct sorted *sorted, uint32_t position);

#endif
