#include "server/memory.h"

#include "common/support.h"
#include "server/config.h"

#include <errno.h>
#include <fcntl.h>
#include <malloc.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <unistd.h>

#define STATM "/proc/self/statm"
#define SAMPLE_SECONDS 0.005
#define TRIM_SECONDS 0.5

static int statm;

/* With huge pages, a page fault would say nothing of size. With glibc's own threshold, large bodies would
 * come to stay in its heaps. */
bool memory_start(void)
{
    prctl(PR_SET_THP_DISABLE, 1, 0, 0, 0);
    mallopt(M_MMAP_THRESHOLD, (int)MIB);
    mallopt(M_TRIM_THRESHOLD, 8 * (int)MIB);
    statm = open(STATM, O_RDONLY | O_CLOEXEC);
    return statm >= 0 || problem("cannot read " STATM ": %s", strerror(errno));
}

static uint64_t sample(void)
{
    char text[128] = "";
    char *at = text;
    uint64_t pages[3]; /* mapped, resident, and resident but shared */
    (void)!pread(statm, text, sizeof text - 1, 0);
    for (size_t i = 0; i < COUNT_OF(pages); i++)
        pages[i] = strtoull(at, &at, 10);
    return (pages[1] - pages[2]) * (uint64_t)getpagesize();
}

static uint64_t tight_from(void)
{
    return config.memory_max / 5 * 4;
}

uint64_t memory_used(void)
{
    static double sampled;
    static double trimmed;
    static uint64_t used;
    double now = seconds_now();
    if (now - sampled < SAMPLE_SECONDS)
        return used;
    if (used > tight_from() && now - trimmed > TRIM_SECONDS) {
        malloc_trim(0);
        trimmed = now;
    }
    sampled = now;
    return used = sample();
}

bool memory_is_tight(void)
{
    return memory_used() > tight_from();
}

uint64_t memory_excess(void)
{
    uint64_t used = memory_used();
    return used > config.memory_max ? used - tight_from() : 0;
}

/* With a quarter at most, one caller's state and reply together cannot make the memory tight. */
uint64_t memory_for_a_reply(void)
{
    uint64_t used = sample();
    uint64_t left = used + MIB < config.memory_max ? config.memory_max - used : MIB;
    return left < config.memory_max / 4 ? left : config.memory_max / 4;
}

uint64_t memory_touched(void)
{
    struct rusage usage;
    getrusage(RUSAGE_THREAD, &usage);
    return (uint64_t)usage.ru_minflt * (uint64_t)getpagesize();
}
