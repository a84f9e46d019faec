/* From the headers of Linux 6.7, which many build machines lack. */
#pragma once

#include <stddef.h>
#include <stdint.h>
#include <sys/ioctl.h>

struct page_region {
    uint64_t start, end, categories;
};
struct scan_request {
    uint64_t size, flags, start, end, walk_end, regions, region_count, max_pages;
    uint64_t inverted, required, any_of, returned;
};
#define SCAN _IOWR('f', 16, struct scan_request)
enum { IS_FILE = 1 << 2, IS_PRESENT = 1 << 3, IS_SWAPPED = 1 << 4, IS_ZERO = 1 << 5 };
enum { FEATURE_WP_ASYNC = 1 << 15 };

/* The least CPU quota of the process's container and those around it, in cores, rounded up; SIZE_MAX for
 * none. `process` is the folder in which the kernel describes the process, or a test's imitation of it. */
size_t os_cores_by_quota(const char *process);
