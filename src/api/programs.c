/* The public functions for compiled programs: WASI commands, isolated runs, and the cache that both use. */
#include "base/base.h"
#include "program/command.h"
#include "program/isolated.h"
#include "run/run.h"

#include <math.h>

/* Gives the caller a run that could be prepared, and frees one that could not. */
static isolet_status hand_over_run(isolet_run *run, isolet_status prepared, isolet_run **out)
{
    if (prepared == ISOLET_OK)
        *out = run;
    else
        isolet_run_free(run);
    return prepared;
}

isolet_status isolet_wasm_start(isolet_engine *engine, const isolet_wasm_options *options, isolet_run **out)
{
    isolet_wasm_options chosen = ISOLET_WASM_OPTIONS_INIT;
    isolet_run *run = NULL;
    TRY(options_read(&chosen, options, "isolet_wasm_options"));
    TRY(run_new(engine, &command_kind, sizeof(struct wasi_command), chosen.limits, chosen.flags, chosen.slice,
                &run));
    return hand_over_run(run, command_prepare((struct wasi_command *)run, &chosen), out);
}

isolet_status isolet_isolated_start(isolet_engine *engine, const isolet_isolated_options *options,
                                    isolet_run **out)
{
    isolet_isolated_options chosen = ISOLET_ISOLATED_OPTIONS_INIT;
    TRY(options_read(&chosen, options, "isolet_isolated_options"));
    if (chosen.cpu > ISOLET_ISOLATED_CPU_MAX)
        return fail(ISOLET_E_ARGUMENT, "the cpu limit of an isolated run can be at most %g s, not %g",
                    ISOLET_ISOLATED_CPU_MAX, chosen.cpu);
    isolet_limits limits = ISOLET_LIMITS_INIT;
    limits.cpu = chosen.cpu;
    limits.wall = INFINITY;
    limits.memory = chosen.memory;
    limits.output = YUYAN_OUTPUT_MAX;
    isolet_run *run = NULL;
    TRY(run_new(engine, &isolated_kind, sizeof(struct isolated), &limits, 0, chosen.slice, &run));
    return hand_over_run(run, isolated_prepare((struct isolated *)run, &chosen), out);
}

const isolet_isolated_reply *isolet_isolated_result(const isolet_run *run)
{
    return run->kind == &isolated_kind && run->done ? &((const struct isolated *)run)->reply : NULL;
}

isolet_status isolet_isolated_run(isolet_engine *engine, const isolet_isolated_options *options,
                                  isolet_isolated_code *code, isolet_buffer *text)
{
    isolet_run *run = NULL;
    TRY(isolet_isolated_start(engine, options, &run));
    struct isolated *isolated = (struct isolated *)run;
    isolet_status status = isolet_run_finish(run, NULL, NULL);
    if (status == ISOLET_OK)
        status = buffer_finish(&isolated->text, "the reply", text);
    if (status == ISOLET_OK)
        *code = isolated->reply.code;
    isolet_run_free(run);
    return status;
}

const char *isolet_isolated_code_name(isolet_isolated_code code)
{
    return (size_t)code < COUNT_OF(isolated_codes) ? isolated_codes[code].name : NULL;
}

isolet_status isolet_cache_describe(isolet_engine *engine, isolet_cache_stats *stats)
{
    isolet_cache_stats now = ISOLET_CACHE_STATS_INIT;
    TRY(options_read(&now, stats, "isolet_cache_stats"));
    now = programs_stats(engine->programs);
    now.size = stats->size;
    memcpy(stats, &now, now.size);
    return ISOLET_OK;
}

bool isolet_cache_contains(isolet_engine *engine, isolet_bytes key)
{
    return programs_contains(engine->programs, key);
}
