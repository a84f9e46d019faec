/* Allocates and reuses the memory of compiled programs. An arena is a range of address space between guards,
 * of which only the start can be used. Growing it allows more of it, and counts against its isolate's limit.
 * When Wasmtime lets go of one, its pages go back to the kernel, and the range is kept as a spare for a later
 * run. */
#include "memory/arena.h"

#include "base/base.h"
#include "os/os.h"
#include "wasm/walk.h"

#include <stdlib.h>
#include <sys/mman.h>

#define RESERVATION (UINT64_C(4) << 30)

enum {
    GUARD = 32 << 20,
    SPARES_MAX = 16,
    /* Short-lived objects then stay in the processor's caches. The heap grows with what survives. */
    FIRST_HEAP = 8 << 20,
    /* A short run stays below these, where huge pages would cost it more than they save. */
    SMALL_HEAP = 256 << 10,
    SMALL_GROWTH = 2 << 20,
    STACK_KEPT = 32 << 10,
};

enum arena_kind { MEMORY, HEAP, STACK, KINDS };

struct arena {
    struct guest_memory open; /* the part that can be read and written */
    enum arena_kind kind;
    void *mapping;
    size_t span;
    size_t huge_from;
    bool is_huge;
    bool is_spoilt; /* a growth failed, perhaps half-way, so more than `open` may have been written */
    struct arenas *owner;
};

/* Shared by all engines, under LOCK_ARENAS. */
static struct {
    struct arena *all[SPARES_MAX];
    size_t count;
} spares[KINDS];

/* ---- Making and reusing arenas ---- */

static void arena_destroy(struct arena *arena)
{
    munmap(arena->mapping, arena->span);
    free(arena);
}

static void use_huge_pages(struct arena *arena, size_t from)
{
    os_prefer_huge_pages(arena->open.base + from, RESERVATION - from);
}

static struct arena *arena_create(enum arena_kind kind, size_t capacity)
{
    struct arena *arena = calloc(1, sizeof *arena);
    if (!arena)
        return NULL;
    arena->kind = kind;
    arena->span = capacity + (kind == STACK ? 2 * HUGE_PAGE : 2 * GUARD + HUGE_PAGE);
    arena->mapping = os_reserve(arena->span);
    if (!arena->mapping) {
        free(arena);
        return NULL;
    }
    uintptr_t start = (uintptr_t)arena->mapping + (kind == STACK ? HUGE_PAGE : GUARD);
    arena->open.base = (uint8_t *)((start + HUGE_PAGE - 1) & -(uintptr_t)HUGE_PAGE);
    if (kind == HEAP) {
        arena->open.base -= SMALL_HEAP;
        use_huge_pages(arena, SMALL_HEAP);
    }
    return arena;
}

static bool arena_resize(struct arena *arena, size_t size)
{
    struct guest_memory *open = &arena->open;
    if (size > open->size &&
        mprotect(open->base + open->size, size - open->size, PROT_READ | PROT_WRITE) != 0) {
        arena->is_spoilt = true;
        return false;
    }
    if (size < open->size && mprotect(open->base + size, open->size - size, PROT_NONE) != 0)
        return false;
    open->size = size;
    return true;
}

static struct arena *arena_acquire(enum arena_kind kind, size_t size)
{
    lock_take(LOCK_ARENAS);
    struct arena *arena = spares[kind].count ? spares[kind].all[--spares[kind].count] : NULL;
    lock_release(LOCK_ARENAS);
    if (!arena)
        arena = arena_create(kind, kind == STACK ? size : RESERVATION);
    if (!arena || arena_resize(arena, size))
        return arena;
    arena_destroy(arena);
    return NULL;
}

/* The kernel takes back every page that a guest can read. Guests cannot read a fiber stack. */
static void arena_release(void *context)
{
    struct arena *arena = context;
    size_t size = arena->open.size - (arena->kind == STACK ? STACK_KEPT : 0);
    size -= size % os_page_size() * (arena->kind == STACK);
    bool kept = !arena->is_huge && !arena->is_spoilt && os_discard_pages(arena->open.base, size);
    lock_take(LOCK_ARENAS);
    kept = kept && spares[arena->kind].count < SPARES_MAX;
    if (kept)
        spares[arena->kind].all[spares[arena->kind].count++] = arena;
    lock_release(LOCK_ARENAS);
    if (!kept)
        arena_destroy(arena);
}

/* ---- What Wasmtime calls ---- */

static void consider_huge_pages(struct arena *arena)
{
    if (arena->kind == MEMORY && !arena->is_huge && arena->open.size > arena->huge_from) {
        use_huge_pages(arena, arena->huge_from);
        arena->is_huge = true;
    }
}

static bool is_within_limit(const struct arenas *arenas, size_t from, size_t to)
{
    return to <= RESERVATION && to - from <= arenas->limit - arenas->used;
}

static uint8_t *describe_memory(void *context, size_t *size, size_t *capacity)
{
    const struct arena *arena = context;
    *size = arena->open.size;
    *capacity = RESERVATION;
    return arena->open.base;
}

/* A heap grows to at least four times its size if there is room. The factor is a power of two, so that later
 * growth can still reach the limit. */
static size_t next_heap_size(const struct arena *arena, size_t needed)
{
    size_t before = arena->open.size;
    size_t size = 4 * before;
    while (size && size < needed && size < RESERVATION)
        size *= 2;
    if (!is_within_limit(arena->owner, before, size))
        size /= 2;
    return size >= needed && is_within_limit(arena->owner, before, size) ? size : needed;
}

static wasmtime_error_t *grow_memory(void *context, size_t size)
{
    struct arena *arena = context;
    size_t before = arena->open.size;
    if (arena->kind == HEAP)
        size = next_heap_size(arena, size);
    if (!is_within_limit(arena->owner, before, size) || !arena_resize(arena, size)) {
        if (arena->kind == HEAP)
            arena->owner->refused_heap_growth = size - before;
        else
            arena->owner->refused = true;
        return wasmtime_error_new("the memory limit is reached");
    }
    arena->owner->used += size - before;
    consider_huge_pages(arena);
    return NULL;
}

/* A size from which doubling reaches the limit, since a heap cannot grow by less. */
static size_t first_heap_size(const struct arenas *arenas)
{
    uint64_t pages = (arenas->limit < RESERVATION ? arenas->limit : RESERVATION) / WASM_PAGE / 4;
    while (pages > FIRST_HEAP / WASM_PAGE)
        pages /= 2;
    return pages * WASM_PAGE;
}

static wasmtime_error_t *new_memory(void *unused, const wasm_memorytype_t *type, size_t minimum,
                                    size_t maximum, size_t reserved, size_t guard,
                                    wasmtime_linear_memory_t *out)
{
    (void)unused, (void)type, (void)maximum;
    /* Compiled code leaves out bounds checks on the strength of these two. */
    if (reserved > RESERVATION || guard > GUARD)
        return wasmtime_error_new("the engine expects more address space than an arena has");
    struct arenas *arenas = isolate_current()->owner;
    enum arena_kind kind = minimum == 0 && arenas->empty_is_heap ? HEAP : MEMORY;
    size_t size = kind == HEAP ? first_heap_size(arenas) : minimum;
    if (arenas->count == ARENAS_MAX)
        return wasmtime_error_new("the module has too many memories");
    if (!is_within_limit(arenas, 0, size)) {
        arenas->refused = true;
        return wasmtime_error_new("the module's initial memory is past the memory limit");
    }
    struct arena *arena = arena_acquire(kind, size);
    if (!arena)
        return wasmtime_error_new("the host has no address space for another isolate");
    arena->owner = arenas;
    arena->huge_from = arenas->dense && size >= HUGE_PAGE ? 0 : size + SMALL_GROWTH;
    consider_huge_pages(arena);
    arenas->used += size;
    arenas->all[arenas->count++] = arena;
    *out = (wasmtime_linear_memory_t){arena, describe_memory, grow_memory, arena_release};
    return NULL;
}

static uint8_t *describe_stack(void *context, size_t *size)
{
    const struct arena *arena = context;
    *size = arena->open.size;
    return arena->open.base + arena->open.size;
}

static wasmtime_error_t *new_stack(void *unused, size_t size, bool zeroed, wasmtime_stack_memory_t *out)
{
    (void)unused, (void)zeroed;
    struct arena *arena = arena_acquire(STACK, size);
    if (!arena)
        return wasmtime_error_new("the host has no address space for another stack");
    *out = (wasmtime_stack_memory_t){arena, describe_stack, arena_release};
    return NULL;
}

void arena_configure(wasm_config_t *config)
{
    wasmtime_config_memory_reservation_set(config, RESERVATION);
    wasmtime_config_memory_guard_size_set(config, GUARD);
    wasmtime_config_memory_may_move_set(config, false);
    wasmtime_config_memory_init_cow_set(config, false);
    wasmtime_config_host_memory_creator_set(config, &(wasmtime_memory_creator_t){.new_memory = new_memory});
    wasmtime_config_host_stack_creator_set(config, &(wasmtime_stack_creator_t){.new_stack = new_stack});
}

const struct guest_memory *arena_of_caller(const struct isolate *isolate)
{
    wasmtime_extern_t item;
    if (!isolate->caller || !wasmtime_caller_export_get(isolate->caller, "memory", strlen("memory"), &item))
        return NULL;
    const uint8_t *base =
        item.kind == WASMTIME_EXTERN_MEMORY
            ? wasmtime_memory_data(wasmtime_caller_context(isolate->caller), &item.of.memory)
            : NULL;
    wasmtime_extern_delete(&item);
    const struct arenas *arenas = isolate->owner;
    for (size_t i = 0; i < arenas->count; i++)
        if (arenas->all[i]->open.base == base)
            return &arenas->all[i]->open;
    return NULL;
}
