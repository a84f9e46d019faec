#include "program/world.h"

#include "base/time.h"
#include "program/execution.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/random.h>

/* The monotonic clock counts from the run's start, so that it tells nothing of the host's. */
int64_t world_clock(struct isolate *isolate, enum wasi_clock clock)
{
    const isolet_run *run = &execution_of(isolate)->run;
    if (clock == WASI_CLOCK_CPU)
        return run->cpu.used;
    return clock == WASI_CLOCK_MONOTONIC ? time_now() - run->began : time_read(CLOCK_REALTIME);
}

/* Only a signal makes getrandom stop short. */
void world_random(struct isolate *isolate, void *out, size_t size)
{
    (void)isolate;
    for (size_t filled = 0; filled < size;) {
        ssize_t got = getrandom((char *)out + filled, size - filled, 0);
        if (got < 0 && errno != EINTR)
            abort();
        filled += got < 0 ? 0 : (size_t)got;
    }
}

void world_sleep(struct isolate *isolate, int64_t until)
{
    struct execution *execution = execution_of(isolate);
    execution->wake_at = execution->run.began + (until < FOREVER ? until : FOREVER);
    isolate_block(isolate);
}

void world_exit(struct isolate *isolate, uint32_t code)
{
    execution_exit(execution_of(isolate), (int32_t)code);
}
