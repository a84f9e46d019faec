#include "run/run.h"

#include "base/error.h"
#include "engine/runtime.h"
#include "engine/signals.h"
#include "os/os.h"
#include "run/engine.h"

#include <stdlib.h>

#define WAIT_MAX (3600 * SECOND)

isolet_status run_new(isolet_engine *engine, const struct run_kind *kind, size_t size,
                      const isolet_limits *limits, uint32_t flags, double slice, isolet_run **out)
{
    isolet_limits checked;
    TRY(limits_read(&checked, limits));
    if (!(slice > 0))
        return fail(ISOLET_E_ARGUMENT, "the time slice must be above 0 seconds, not %g", slice);
    isolet_run *run = calloc(1, size);
    if (!run)
        return fail_nomem();
    run->kind = kind;
    run->engine = engine_retain(engine);
    run->limits = checked;
    run->stats.restore = ISOLET_RESTORE_COLD; /* unless the kind starts from an image */
    run->began = time_now();
    run->wall_deadline = run->began + FOREVER;
    run->slice = time_from_seconds(slice);
    run->cpu.budget = time_from_seconds(checked.cpu);
    output_init(&run->output, checked.output, flags & ISOLET_RUN_OUTPUT_EVENTS);
    run->value = run->error_text = run->files = run->deleted = run->file_bytes = BUFFER(SIZE_MAX);
    run->result.error_type = run->result.error_message = run->result.traceback = LITERAL("");
    *out = run;
    return ISOLET_OK;
}

isolet_status run_new_bare(isolet_engine *engine, const isolet_limits *limits, isolet_run **out)
{
    return run_new(engine, NULL, sizeof(isolet_run), limits, 0, 1, out);
}

void run_start_wall(isolet_run *run, int64_t spent)
{
    run->wall_deadline = time_now() - spent + time_from_seconds(run->limits.wall);
}

static isolet_outcome overdue_at(const isolet_run *run, int64_t now)
{
    if (run->cancelled)
        return ISOLET_OUTCOME_CANCELLED;
    if (run->cpu.used >= run->cpu.budget)
        return ISOLET_OUTCOME_CPU;
    return now >= run->wall_deadline ? ISOLET_OUTCOME_WALL : ISOLET_OUTCOME_OK;
}

isolet_outcome run_overdue(const isolet_run *run)
{
    return overdue_at(run, time_now());
}

/* The thread's CPU clock costs a system call, as much as a whole tool call. So a stretch is timed by the
 * monotonic clock until it has lasted to a tick. If that shows far longer, the thread was kept off its core.
 */
enum isolate_state run_poll(isolet_run *run, struct isolate *isolate, struct meter *meter)
{
    for (;;) {
        signals_enter();
        int64_t start = meter->long_running ? time_read(CLOCK_THREAD_CPUTIME_ID) : time_now();
        enum isolate_state state = isolate_poll(isolate);
        int64_t now = time_now();
        if (meter->long_running)
            meter->used += time_read(CLOCK_THREAD_CPUTIME_ID) - start;
        else
            meter->used += now - start < 2 * TICK ? now - start : 2 * TICK;
        meter->long_running = state == ISOLATE_INTERRUPTED;
        /* Another thread may have replaced a handler since the last tick, so the next stretch looks again. */
        if (state == ISOLATE_INTERRUPTED)
            signals_leave();
        if (state != ISOLATE_INTERRUPTED || now >= run->slice_end || run->urgent ||
            output_has_event(&run->output) || meter->used >= meter->budget || overdue_at(run, now))
            return state;
    }
}

isolet_event run_wait_event(const isolet_run *run, int64_t deadline)
{
    int64_t left = (deadline < run->wall_deadline ? deadline : run->wall_deadline) - time_now();
    left = left < WAIT_MAX ? left : WAIT_MAX;
    return (isolet_event){.type = ISOLET_EVENT_WAIT, .timeout = time_to_seconds(left > 0 ? left : 0)};
}

isolet_status run_check_memory(const isolet_run *run)
{
    return run->value.status || run->error_text.status || run->output.is_starved ? fail_nomem() : ISOLET_OK;
}

static void complete_result(isolet_run *run)
{
    isolet_result *result = &run->result;
    if (!result->value.data)
        result->value = result->outcome == ISOLET_OUTCOME_OK && run->value.size ? buffer_bytes(&run->value)
                                                                                : LITERAL("null");
    result->out = output_bytes(&run->output, ISOLET_STDOUT);
    result->err = output_bytes(&run->output, ISOLET_STDERR);
    result->truncated = run->output.truncated;
    result->stats = &run->stats;
    run->stats.cpu = time_to_seconds(run->cpu.used);
    run->stats.wall = time_to_seconds(time_now() - run->began);
}

static isolet_status step(isolet_run *run)
{
    TRY(runtime_enter());
    /* A slice can only end on a tick, so one that is nearly over ends on this one. */
    run->slice_end = time_now() + run->slice - (run->slice <= TICK ? run->slice : TICK) / 2;
    isolet_status status = run->kind->step(run, &run->held);
    runtime_leave();
    TRY(status);
    TRY(run_check_memory(run));
    run->holding = true;
    if (run->held.type == ISOLET_EVENT_DONE)
        complete_result(run);
    return ISOLET_OK;
}

isolet_status isolet_run_next(isolet_run *run, isolet_event *event)
{
    if (run->failure)
        return fail(ISOLET_E_STATE, "this run has failed, and can only be freed");
    if (!run->holding) {
        if (output_next(&run->output, false, event))
            return ISOLET_OK;
        run->failure = step(run);
        TRY(run->failure);
    }
    isolet_event_type type = run->held.type;
    if (output_next(&run->output, type == ISOLET_EVENT_DONE, event)) {
        /* An answer may come before the next call, and then there is nothing to wait for. */
        run->holding = type != ISOLET_EVENT_WAIT;
        return ISOLET_OK;
    }
    *event = run->held;
    run->done = type == ISOLET_EVENT_DONE;
    run->holding = run->done;
    return ISOLET_OK;
}

void isolet_run_cancel(isolet_run *run)
{
    os_latch_raise(&run->cancelled);
}

void isolet_run_sleep(isolet_run *run, double timeout)
{
    if (timeout > 0)
        os_latch_sleep(&run->cancelled, time_from_seconds(timeout));
}

isolet_status isolet_run_finish(isolet_run *run, isolet_handler handler, void *context)
{
    for (;;) {
        isolet_event event;
        TRY(isolet_run_next(run, &event));
        if (event.type == ISOLET_EVENT_DONE)
            return ISOLET_OK;
        if (event.type == ISOLET_EVENT_WAIT)
            isolet_run_sleep(run, event.timeout);
        else if (event.type == ISOLET_EVENT_CALL && !handler)
            return fail(ISOLET_E_ARGUMENT, "the program called '%s', but there is no handler",
                        event.call->name);
        else if (handler && (event.type == ISOLET_EVENT_CALL || event.type == ISOLET_EVENT_OUTPUT))
            TRY(handler(context, run, &event));
    }
}

const isolet_result *isolet_run_result(const isolet_run *run)
{
    return run->done ? &run->result : NULL;
}

void isolet_run_free(isolet_run *run)
{
    if (!run)
        return;
    if (run->kind)
        run->kind->destroy(run);
    output_clear(&run->output);
    struct buffer *buffers[] = {&run->value, &run->error_text, &run->files, &run->deleted, &run->file_bytes};
    for (size_t i = 0; i < COUNT_OF(buffers); i++)
        buffer_clear(buffers[i]);
    isolet_engine_free(run->engine);
    free(run);
}
