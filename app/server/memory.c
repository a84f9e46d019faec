/* The service's memory beside --total-memory, and each tenant's beside its quota. From four fifths of a bound
 * memory is tight, and past the bound enough is given up to get back to four fifths. */
#include "server/memory.h"

#include "common/support.h"
#include "os/process.h"
#include "server/config.h"
#include "server/tenant.h"

#include <errno.h>
#include <math.h>
#include <string.h>

#define SAMPLE_SECONDS 0.005
#define SAMPLE_SECONDS_MAX 0.05
#define TRIM_SECONDS 0.5

bool memory_start(void)
{
    const char *unreadable = process_watch_memory();
    return !unreadable || problem("cannot read %s: %s", unreadable, strerror(errno));
}

/* With `notes`, which is only for the loop, each tenant's part is noted too. */
static uint64_t look(bool notes)
{
    return process_private_memory(0) + tenants_worker_memory(notes).memory;
}

static uint64_t tight_from(uint64_t bound)
{
    return bound / 5 * 4;
}

static uint64_t excess_over(uint64_t bound, uint64_t used)
{
    return used > bound ? used - tight_from(bound) : 0;
}

/* Freed memory counts as used until the heap is trimmed, which is slow. */
static void trim_heap(void)
{
    static double trimmed;
    double now = seconds_now();
    if (now - trimmed <= TRIM_SECONDS)
        return;
    process_trim_heap();
    trimmed = now;
}

/* With hundreds of worker processes a look takes long, and so they come less often. */
uint64_t memory_used(void)
{
    static double due;
    static uint64_t used;
    if (seconds_now() < due)
        return used;
    if (used > tight_from(config.memory_max))
        trim_heap();
    double began = seconds_now();
    used = look(true);
    due = began + fmin(fmax(SAMPLE_SECONDS, 20 * (seconds_now() - began)), SAMPLE_SECONDS_MAX);
    return used;
}

/* It says no only after a fresh look. */
bool memory_has_room(uint64_t bytes)
{
    if (memory_used() + bytes <= config.memory_max)
        return true;
    trim_heap();
    return look(true) + bytes <= config.memory_max;
}

bool memory_is_tight(void)
{
    return memory_used() > tight_from(config.memory_max);
}

uint64_t memory_excess(void)
{
    return excess_over(config.memory_max, memory_used());
}

uint64_t memory_for_a_reply(void)
{
    uint64_t used = look(false);
    uint64_t left = used + MIB < config.memory_max ? config.memory_max - used : MIB;
    return left < config.memory_max / 4 ? left : config.memory_max / 4;
}

uint64_t memory_used_by(const struct tenant *tenant)
{
    memory_used();
    return tenant->worker_memory + tenant->held;
}

bool memory_is_tight_for(const struct tenant *tenant)
{
    return memory_used_by(tenant) > tight_from(tenant->policy->quotas.memory);
}

uint64_t memory_excess_of(const struct tenant *tenant)
{
    return excess_over(tenant->policy->quotas.memory, memory_used_by(tenant));
}
