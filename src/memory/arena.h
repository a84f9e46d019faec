/* The linear memories, garbage-collected heaps and fiber stacks of compiled programs. Wasmtime's own would
 * be capped one by one, and mapped afresh for every run. */
#pragma once

#include "engine/isolate.h"

enum { ARENAS_MAX = 8 };

struct arena;

/* One isolate's arenas, under one limit. The isolate's `owner` points to it. */
struct arenas {
    uint64_t limit, used;
    /* Wasmtime asks for a heap just as for a memory of no pages. Set if the module has none of those. */
    bool empty_is_heap;
    bool dense;                   /* much of the initial memory will be written */
    bool refused;                 /* a linear memory could not be made or grown within the limit */
    uint64_t refused_heap_growth; /* the bytes of the last growth that the heap was refused, or 0 */
    struct arena *all[ARENAS_MAX];
    size_t count;
};

/* Makes an engine take its memories and stacks from here. */
void arena_configure(wasm_config_t *config);

/* The memory that the running host function's caller exports as "memory"; NULL if there is none. */
const struct guest_memory *arena_of_caller(const struct isolate *isolate);
