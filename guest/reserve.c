/* Memory set aside for when there is no more. */
#include "guest.h"

enum { RAISING_SIZE = 256 << 10, REPORTING_SIZE = 2 << 20 };

static void *for_raising, *for_reporting;

void reserve_fill(void)
{
    if (!for_reporting)
        for_reporting = malloc(REPORTING_SIZE);
    if (!for_raising)
        for_raising = malloc(RAISING_SIZE);
}

bool reserve_was_needed(void)
{
    return !for_raising;
}

void reserve_spend(void)
{
    free(for_reporting);
    for_reporting = NULL;
}

/* The request still fails, but its MemoryError has room for a traceback, and a handler has room to run. */
static void *checked(void *block, size_t size)
{
    if (!block && size < RAISING_SIZE) {
        free(for_raising);
        for_raising = NULL;
    }
    return block;
}

static void *allocate(void *Py_UNUSED(context), size_t size)
{
    return checked(malloc(size ? size : 1), size);
}

static void *allocate_zeros(void *Py_UNUSED(context), size_t count, size_t size)
{
    size_t total = count * size; /* CPython has checked that it fits */
    return checked(calloc(total ? total : 1, 1), total);
}

static void *reallocate(void *Py_UNUSED(context), void *block, size_t size)
{
    return checked(realloc(block, size ? size : 1), size);
}

void reserve_init(void)
{
    PyMemAllocatorEx raw;
    PyMem_GetAllocator(PYMEM_DOMAIN_RAW, &raw);
    raw.malloc = allocate;
    raw.calloc = allocate_zeros;
    raw.realloc = reallocate;
    PyMem_SetAllocator(PYMEM_DOMAIN_RAW, &raw);
    reserve_fill();
}
