/* The service's default options, and its memory beside --total-memory. From four fifths of that bound memory
 * is tight, and past the bound the service gives up enough to get back to four fifths. */
#include "server/config.h"

#include "common/support.h"
#include "os/process.h"

#include <errno.h>
#include <string.h>

#define SAMPLE_SECONDS 0.005
#define TRIM_SECONDS 0.5

struct config config = {
    .settings = SETTINGS_INIT,
    .listen = "127.0.0.1:8080",
    .connections_max = 10000,
    .running_max = 1000,
    .sessions_max = 20000,
    .body_max = 64 * MIB,
    .idle = 900,
    .client_timeout = 10,
    .drain = 25,
};

bool memory_start(void)
{
    const char *unreadable = process_watch_memory();
    return !unreadable || problem("cannot read %s: %s", unreadable, strerror(errno));
}

static uint64_t look(void)
{
    int workers[1024];
    size_t count = isolet_engine_workers(config.settings.engine, workers, COUNT_OF(workers));
    uint64_t used = process_private_memory(0);
    for (size_t i = 0; i < count && i < COUNT_OF(workers); i++)
        used += process_private_memory(workers[i]);
    return used;
}

static uint64_t tight_from(void)
{
    return config.memory_max / 5 * 4;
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

uint64_t memory_used(void)
{
    static double sampled;
    static uint64_t used;
    double now = seconds_now();
    if (now - sampled < SAMPLE_SECONDS)
        return used;
    if (used > tight_from())
        trim_heap();
    sampled = now;
    return used = look();
}

/* It says no only after a fresh look. */
bool memory_has_room(uint64_t bytes)
{
    if (memory_used() + bytes <= config.memory_max)
        return true;
    trim_heap();
    return look() + bytes <= config.memory_max;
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

uint64_t memory_for_a_reply(void)
{
    uint64_t used = look();
    uint64_t left = used + MIB < config.memory_max ? config.memory_max - used : MIB;
    return left < config.memory_max / 4 ? left : config.memory_max / 4;
}
