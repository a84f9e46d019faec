/* The words for how a run ended. */
#include "base/utf8.h"
#include "run/run.h"

#include <stdio.h>

const char *isolet_outcome_name(isolet_outcome outcome)
{
    static const char *const names[] = {"ok",   "paused", "exception", "cpu",
                                        "wall", "memory", "cancelled", "crash"};
    return (size_t)outcome < COUNT_OF(names) ? names[outcome] : NULL;
}

void run_set_error(isolet_run *run, isolet_outcome outcome, isolet_bytes type, isolet_bytes message,
                   isolet_bytes traceback)
{
    const isolet_bytes given[] = {type, message, traceback};
    isolet_bytes *kept[] = {&run->result.error_type, &run->result.error_message, &run->result.traceback};
    size_t starts[COUNT_OF(given) + 1] = {0};
    buffer_truncate(&run->error_text, 0);
    for (size_t i = 0; i < COUNT_OF(given); i++) {
        utf8_put_lossy(&run->error_text, given[i]);
        starts[i + 1] = run->error_text.size;
    }
    for (size_t i = 0; i < COUNT_OF(given); i++)
        *kept[i] = (isolet_bytes){buffer_bytes(&run->error_text).data + starts[i], starts[i + 1] - starts[i]};
    run->result.outcome = outcome;
    run->result.exit_code = 1;
}

isolet_bytes run_describe_memory(const isolet_run *run, char *words, size_t size)
{
    (void)snprintf(words, size, "the program needed more than its memory limit of %g MiB",
                   (double)run->limits.memory / (1 << 20));
    return bytes_from(words);
}

void run_set_stopped(isolet_run *run, isolet_outcome outcome)
{
    char message[160] = "the run was cancelled";
    const char *type = "Cancelled";
    if (outcome == ISOLET_OUTCOME_CPU) {
        type = "TimeoutError";
        (void)snprintf(message, sizeof message, "the program computed for longer than its cpu limit of %g s",
                       run->limits.cpu);
    } else if (outcome == ISOLET_OUTCOME_WALL) {
        type = "TimeoutError";
        (void)snprintf(message, sizeof message,
                       "the run, with its sleeps and tools, passed its wall limit of %g s", run->limits.wall);
    } else if (outcome == ISOLET_OUTCOME_MEMORY) {
        type = "MemoryError";
        run_describe_memory(run, message, sizeof message);
    }
    run_set_error(run, outcome, bytes_from(type), bytes_from(message), LITERAL(""));
}
