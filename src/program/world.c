#include "program/world.h"

#include "base/time.h"
#include "program/execution.h"

#include <stdlib.h>

enum { RANDOM_CHUNK = 64 << 10 };

/* The monotonic clock counts from the run's start, so that it tells nothing of the host's. */
int64_t world_clock(struct isolate *isolate, enum wasi_clock clock)
{
    const isolet_run *run = &execution_of(isolate)->run;
    if (clock == WASI_CLOCK_CPU)
        return run->cpu.used;
    return clock == WASI_CLOCK_MONOTONIC ? time_now() - run->began : time_read(CLOCK_REALTIME);
}

/* Filling all of a large memory takes seconds, and nothing interrupts a host function. */
void world_random(struct isolate *isolate, void *out, size_t size)
{
    struct execution *execution = execution_of(isolate);
    const struct meter *cpu = &execution->run.cpu;
    int64_t start = size > RANDOM_CHUNK ? time_read(CLOCK_THREAD_CPUTIME_ID) : 0;
    for (; size > RANDOM_CHUNK; size -= RANDOM_CHUNK, out = (char *)out + RANDOM_CHUNK) {
        arc4random_buf(out, RANDOM_CHUNK);
        bool spent = cpu->used + time_read(CLOCK_THREAD_CPUTIME_ID) - start >= cpu->budget;
        execution->stopped = spent ? ISOLET_OUTCOME_CPU : run_overdue(&execution->run);
        if (execution->stopped) {
            isolate_abort(isolate);
            return;
        }
    }
    arc4random_buf(out, size);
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
