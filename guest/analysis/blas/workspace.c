/* The room in which OpenBLAS packs matrices. Its own allocator maps memory, and keeps a buffer for each
 * thread. The guest has one thread, and no BLAS routine calls another while it holds the buffer. */
#include "common.h"

#include <stdint.h>
#include <stdlib.h>

enum { PAGE = 4096 };

static _Alignas(PAGE) char workspace[BUFFER_SIZE];

void *blas_memory_alloc(int processor)
{
    (void)processor;
    return workspace;
}

/* For the routines that copy whole vectors of any length. They start the second at a page's edge. */
void *blas_memory_for(uint64_t vectors_size)
{
    uint64_t size = vectors_size + PAGE;
    if (size <= BUFFER_SIZE)
        return workspace;
    void *room = size < SIZE_MAX ? malloc(size) : NULL;
    if (!room)
        abort();
    return room;
}

void blas_memory_free(void *room)
{
    if (room != workspace)
        free(room);
}
