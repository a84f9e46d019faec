#include "program/execution.h"

#include "base/time.h"
#include "program/bridge.h"
#include "program/text.h"
#include "wasi/wasi.h"

#include <stdlib.h>

enum {
    /* Tables are the host's memory and not an arena's, so together they may take a quarter as much again. */
    TABLES_MAX = 8,
    TABLE_SHARE = 4 * TABLES_MAX * sizeof(void *),
    ELEMENTS_MIN = 1 << 16,
    ELEMENTS_MAX = 10000000,
    /* A module of this size is likely to have large data segments. */
    DENSE_FROM = 1 << 20,
};

static int64_t clamp(int64_t value, int64_t low, int64_t high)
{
    if (value < low)
        return low;
    return value < high ? value : high;
}

bool execution_await(struct execution *execution, isolet_event *event)
{
    execution->program = entry_poll(execution->entry);
    if (execution->program)
        return true;
    int64_t now = time_now();
    int64_t pause = clamp((now - execution->run.began) / 16, MILLISECOND / 2, 20 * MILLISECOND);
    *event = run_wait_event(&execution->run, now + pause);
    return false;
}

static struct guest_memory find_memory(struct isolate *isolate)
{
    struct execution *execution = execution_of(isolate);
    if (!execution->memory)
        execution->memory = arena_of_caller(isolate);
    return execution->memory ? *execution->memory : (struct guest_memory){0};
}

static void instantiate(struct execution *execution)
{
    struct isolate *isolate = &execution->isolate;
    const struct program *program = execution->program;
    execution->phase = PHASE_INSTANTIATING;
    execution->arenas.empty_is_heap = !program->has_empty_memory;
    if (program->is_bridged)
        execution->linker = bridge_link(isolate, program->platform->engine);
    if (program->command)
        isolate_instantiate(isolate, program->command);
    else
        isolate->future = wasmtime_linker_instantiate_async(
            program->is_bridged ? execution->linker : program->platform->wasi, isolate->context,
            program->module, &isolate->instance, &isolate->trap, &isolate->error);
}

void execution_begin(struct execution *execution)
{
    static const struct isolate_host host = {find_memory};
    struct isolate *isolate = &execution->isolate;
    const struct program *program = execution->program;
    uint64_t limit = execution->run.limits.memory;
    bool has_window = program->is_bridged && limit < UINT64_MAX - BRIDGE_WINDOW;
    execution->arenas = (struct arenas){.limit = limit + (has_window ? BRIDGE_WINDOW : 0),
                                        .empty_is_heap = true,
                                        .dense = program->module_size >= DENSE_FROM};
    isolate->host = &host;
    isolate->owner = &execution->arenas;
    isolate_open(isolate, program->platform->engine);
    wasmtime_context_set_epoch_deadline(isolate->context, 1);
    wasmtime_context_epoch_deadline_async_yield_and_update(isolate->context, 1);
    int64_t elements = clamp((int64_t)(limit / TABLE_SHARE), ELEMENTS_MIN, ELEMENTS_MAX);
    wasmtime_store_limiter(isolate->store, -1, elements, -1, TABLES_MAX, -1);
    run_start_wall(&execution->run, 0);
    if (program->is_bridged)
        isolate_instantiate(isolate, program->platform->bridge);
    else
        instantiate(execution);
}

static bool find_start(struct isolate *isolate, wasmtime_func_t *start)
{
    if (!isolate_export(isolate, "_start", start))
        return false;
    wasm_functype_t *type = wasmtime_func_type(isolate->context, start);
    bool is_plain = wasm_functype_params(type)->size == 0 && wasm_functype_results(type)->size == 0;
    wasm_functype_delete(type);
    return is_plain;
}

/* Begins what follows a call that has returned. */
static enum ending proceed(struct execution *execution)
{
    wasmtime_func_t start;
    if (execution->phase == PHASE_RUNNING)
        return ENDING_EXITED;
    if (execution->phase == PHASE_BRIDGING) {
        instantiate(execution);
        return ENDING_NONE;
    }
    if (!find_start(&execution->isolate, &start))
        return ENDING_NO_START;
    execution->phase = PHASE_RUNNING;
    isolate_call(&execution->isolate, start, 0, 0, 0, 0);
    return ENDING_NONE;
}

enum ending execution_advance(struct execution *execution, isolet_event *event)
{
    isolet_run *run = &execution->run;
    struct isolate *isolate = &execution->isolate;
    for (enum isolate_state state = ISOLATE_RETURNED;;) {
        execution->stopped = run_overdue(run);
        if (execution->stopped)
            return ENDING_STOPPED;
        if (isolate->blocked && time_now() < execution->wake_at) {
            *event = run_wait_event(run, execution->wake_at);
            return ENDING_NONE;
        }
        /* A program that only takes very short sleeps never meets a tick. */
        if (state == ISOLATE_INTERRUPTED || (state == ISOLATE_BLOCKED && time_now() >= run->slice_end)) {
            *event = (isolet_event){.type = ISOLET_EVENT_SLICE};
            return ENDING_NONE;
        }
        if (isolate->blocked)
            isolate_wake(isolate, 0);
        /* There are few stretches, and even the first can be one long instruction: use the CPU clock for all.
         */
        run->cpu.long_running = true;
        state = run_poll(run, isolate, &run->cpu);
        if (state == ISOLATE_ABORTED)
            return execution->exited ? ENDING_EXITED : ENDING_ABORTED;
        if (state == ISOLATE_TRAPPED)
            return ENDING_TRAPPED;
        enum ending ending = state == ISOLATE_RETURNED ? proceed(execution) : ENDING_NONE;
        if (ending)
            return ending;
    }
}

void execution_exit(struct execution *execution, int64_t code)
{
    execution->exited = true;
    execution->exit_code = code;
    isolate_abort(&execution->isolate);
}

/* Of a wrongly typed import, only the first line of the error has the name. */
void execution_describe_failure(const struct execution *execution, struct buffer *out)
{
    wasm_message_t message = {0};
    if (execution->isolate.error)
        wasmtime_error_message(execution->isolate.error, &message);
    isolet_bytes text = {message.data, message.size};
    const char *end =
        text_starts_with(text, LITERAL("incompatible import")) ? memchr(text.data, '\n', text.size) : NULL;
    if (end)
        buffer_printf(out, "%.*s: ", (int)(end - text.data), text.data);
    wasm_byte_vec_delete(&message);
    isolate_describe_trap(&execution->isolate, out);
}

/* The C API tells this error from others only by its words. The size in them is for both halves of the heap.
 */
uint64_t execution_failed_allocation(const struct execution *execution)
{
    static const char words[] = "GC heap out of memory: no capacity for allocation of ";
    struct buffer cause = BUFFER(SIZE_MAX);
    isolate_describe_trap(&execution->isolate, &cause);
    buffer_put(&cause, "", 1);
    bool matches = !cause.status && strncmp(cause.data, words, strlen(words)) == 0;
    uint64_t size = matches ? strtoull(cause.data + strlen(words), NULL, 10) / 2 : 0;
    buffer_clear(&cause);
    return size;
}

void execution_close(struct execution *execution)
{
    execution->run.stats.memory = execution->arenas.used;
    isolate_close(&execution->isolate);
    if (execution->linker)
        wasmtime_linker_delete(execution->linker);
    if (execution->isolate.wasi)
        wasi_free(execution->isolate.wasi);
    execution->linker = NULL;
    execution->isolate.wasi = NULL;
}

void execution_clear(struct execution *execution)
{
    execution_close(execution);
    if (execution->entry)
        entry_release(execution->entry);
}
