/* Wasmtime asks an engine that lends it memories for the collector's heap too. Only exceptions live there,
 * and those of C++ and longjmp hold just an address in the guest's own memory. So the heap stays small, and
 * has a fixed ceiling instead of a share in the memory limit. */
#include "memory/exceptions.h"

#include "os/os.h"

#include <stdlib.h>
#include <sys/mman.h>

enum { HEAP_MAX = 4 << 20 };

struct heap {
    uint8_t *base;
    size_t size, reserved, guard;
};

static uint8_t *get_heap(void *context, size_t *size, size_t *capacity)
{
    const struct heap *heap = context;
    *size = heap->size;
    *capacity = heap->reserved;
    return heap->base;
}

/* If a collection then frees too little, the guest traps. */
static wasmtime_error_t *grow_heap(void *context, size_t size)
{
    struct heap *heap = context;
    if (size > HEAP_MAX || size > heap->reserved || mprotect(heap->base, size, PROT_READ | PROT_WRITE) != 0)
        return wasmtime_error_new("there is no room for more exceptions");
    heap->size = size;
    return NULL;
}

static void free_heap(void *context)
{
    struct heap *heap = context;
    munmap(heap->base, heap->reserved + heap->guard);
    free(heap);
}

wasmtime_error_t *exceptions_new_heap(size_t reserved, size_t guard, wasmtime_linear_memory_t *out)
{
    struct heap *heap = malloc(sizeof *heap);
    uint8_t *base = heap ? os_reserve(reserved + guard) : NULL;
    if (!base) {
        free(heap);
        return wasmtime_error_new("cannot reserve address space for the exceptions of another isolate");
    }
    *heap = (struct heap){.base = base, .reserved = reserved, .guard = guard};
    *out = (wasmtime_linear_memory_t){
        .env = heap, .get_memory = get_heap, .grow_memory = grow_heap, .finalizer = free_heap};
    return NULL;
}
