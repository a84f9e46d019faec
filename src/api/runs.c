/* The public functions that every kind of run has. isolet_run_next asks the run's kind for its next event,
 * and holds that back until the output that was written before it has been reported. */
#include "base/base.h"
#include "engine/runtime.h"
#include "os/os.h"
#include "run/run.h"

#include <stdlib.h>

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
    bool is_here = !run->engine->has_workers;
    TRY(is_here ? runtime_enter() : ISOLET_OK);
    /* A slice can only end on a tick, so one that is nearly over ends on this one. */
    run->slice_end = time_now() + run->slice - (run->slice <= TICK ? run->slice : TICK) / 2;
    isolet_status status = run->kind->step(run, &run->held);
    if (is_here)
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

uint64_t isolet_run_worker_memory(const isolet_run *run)
{
    return run->worker_memory;
}

void isolet_run_free(isolet_run *run)
{
    if (!run)
        return;
    if (run->kind)
        run->kind->destroy(run);
    output_clear(&run->output);
    struct buffer *buffers[] = {&run->value,   &run->error_text, &run->displays, &run->files,
                                &run->deleted, &run->file_bytes, &run->changes};
    for (size_t i = 0; i < COUNT_OF(buffers); i++)
        buffer_clear(buffers[i]);
    isolet_engine_free(run->engine);
    free(run);
}

const char *isolet_outcome_name(isolet_outcome outcome)
{
    static const char *const names[] = {"ok",   "paused", "exception", "cpu",
                                        "wall", "memory", "cancelled", "crash"};
    return (size_t)outcome < COUNT_OF(names) ? names[outcome] : NULL;
}
