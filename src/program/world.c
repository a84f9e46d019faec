#include "program/world.h"

#include "base/time.h"
#include "os/os.h"
#include "program/execution.h"

#include <stdlib.h>

/* The monotonic clock counts from the run's start, so that it tells nothing of the host's. */
int64_t world_clock(struct isolate *isolate, enum wasi_clock clock)
{
    const isolet_run *run = &execution_of(isolate)->run;
    if (clock == WASI_CLOCK_CPU)
        return run->cpu.used;
    return clock == WASI_CLOCK_MONOTONIC ? time_now() - run->began : time_read(CLOCK_REALTIME);
}

void world_random(struct isolate *isolate, void *out, size_t size)
{
    (void)isolate;
    if (!os_random(out, size))
        abort();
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
