/* The room in which OpenBLAS packs matrices. Its own allocator maps memory, and keeps a buffer for each
 * thread. The guest has one thread, and no BLAS routine calls another while it holds the buffer. */
#include "common.h"

void *blas_memory_alloc(int processor)
{
    static _Alignas(4096) char workspace[BUFFER_SIZE];
    (void)processor;
    return workspace;
}

void blas_memory_free(void *workspace)
{
    (void)workspace;
}
