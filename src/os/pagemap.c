#include "os/pagemap.h"

#include "engine/runtime.h"
#include "memory/image.h"

#include <fcntl.h>
#include <linux/userfaultfd.h>
#include <stdatomic.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

/* From the headers of Linux 6.7, which many build machines lack. */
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

enum { REGIONS_PER_SCAN = 256 };

enum descriptor { PAGEMAP, FAULTS };

/* An inherited descriptor describes the parent's pages, so trusting it would let one run's memory reach the
 * next. Each is kept, plus one, in a page that the kernel wipes in every child, however that was made. */
static atomic_int *_Atomic own_descriptors;

static atomic_bool was_refused;

static atomic_int *make_wiped_page(void)
{
    void *page = mmap(NULL, PAGE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (page == MAP_FAILED)
        return NULL;
    if (madvise(page, PAGE, MADV_WIPEONFORK) == 0)
        return page;
    munmap(page, PAGE);
    return NULL;
}

static int open_faults(void)
{
    int faults = (int)syscall(SYS_userfaultfd, O_CLOEXEC | UFFD_USER_MODE_ONLY);
    struct uffdio_api request = {.api = UFFD_API, .features = FEATURE_WP_ASYNC};
    if (faults < 0 || ioctl(faults, UFFDIO_API, &request) == 0)
        return faults;
    close(faults);
    return -1;
}

/* The inherited one is left open: the child may have closed it and used its number again. */
static int descriptor(enum descriptor which)
{
    if (!own_descriptors || !own_descriptors[which]) {
        runtime_lock();
        if (!own_descriptors)
            own_descriptors = make_wiped_page();
        if (own_descriptors && !own_descriptors[which])
            own_descriptors[which] =
                1 + (which == FAULTS ? open_faults() : open("/proc/self/pagemap", O_RDONLY | O_CLOEXEC));
        runtime_unlock();
    }
    return own_descriptors ? own_descriptors[which] - 1 : -1;
}

/* The kernel does no fault-around in a range that is registered for write protection. Nothing is protected.
 */
bool pagemap_keep_sparse(const uint8_t *base, size_t size)
{
    struct uffdio_register request = {.range = {(uintptr_t)base, size}, .mode = UFFDIO_REGISTER_MODE_WP};
    int faults = descriptor(FAULTS);
    return faults >= 0 && ioctl(faults, UFFDIO_REGISTER, &request) == 0;
}

bool pagemap_written(const uint8_t *base, size_t size, pagemap_visit visit, void *context)
{
    struct page_region regions[REGIONS_PER_SCAN];
    struct scan_request request = {
        .size = sizeof request,
        .start = (uintptr_t)base,
        .end = (uintptr_t)base + size,
        .regions = (uintptr_t)regions,
        .region_count = REGIONS_PER_SCAN,
        .inverted = IS_FILE,
        .required = IS_FILE,
        .any_of = IS_PRESENT | IS_SWAPPED,
        .returned = IS_ZERO,
    };
    for (int pagemap = descriptor(PAGEMAP); request.start < request.end; request.start = request.walk_end) {
        int count = ioctl(pagemap, SCAN, &request);
        bool is_refused = count < 0 || request.walk_end <= request.start;
        if (was_refused != is_refused) /* a store at every scan would pass its line from core to core */
            was_refused = is_refused;
        if (is_refused)
            return false;
        for (const struct page_region *region = regions; region < regions + count; region++)
            if (!visit(context, region->start - (uintptr_t)base, region->end - region->start,
                       region->categories & IS_ZERO))
                return false;
    }
    return true;
}

static bool add_size(void *total, size_t offset, size_t size, bool zero)
{
    (void)offset;
    *(size_t *)total += zero ? 0 : size;
    return true;
}

bool pagemap_was_refused(void)
{
    return was_refused;
}

void pagemap_try(void)
{
    const uint8_t *any_page = (const uint8_t *)((uintptr_t)&was_refused / PAGE * PAGE);
    pagemap_written(any_page, PAGE, add_size, &(size_t){0});
}

bool pagemap_works(void)
{
    uint8_t *page = mmap(NULL, PAGE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (page == MAP_FAILED)
        return false;
    *(volatile uint8_t *)page = 1;
    size_t written = 0;
    bool works = pagemap_written(page, PAGE, add_size, &written) && written == PAGE;
    munmap(page, PAGE);
    return works;
}
