/* Hints about the size of pages. This includes nothing of ours, so that every layer can use it. */
#pragma once

#include <stdint.h>
#include <sys/mman.h>
#include <unistd.h>

enum { HUGE_PAGE = 2 << 20 };

/* Most of the range will be used, so huge pages would save faults. */
static inline void os_prefer_huge_pages(void *start, size_t size)
{
#ifdef MADV_HUGEPAGE
    size_t before = (uintptr_t)start % (size_t)sysconf(_SC_PAGESIZE);
    madvise((char *)start - before, before + size, MADV_HUGEPAGE);
#else
    (void)start, (void)size;
#endif
}

/* This block from malloc, which may be NULL, is about to be filled. From 32 MiB, glibc maps a block afresh
 * each time, and its faults take longer than filling it. A smaller one is likely to be in the host's own
 * heap, where the hint would outlast it. */
static inline void os_expect_to_fill(void *block, size_t size)
{
    if (block && size >= 32 << 20)
        os_prefer_huge_pages(block, size);
}
