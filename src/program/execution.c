/* Runs a compiled program, for both a WASI command and an isolated run. It waits for the compiler, and then
 * goes through phases: a Yuyan program first gets an instance of the bridge; then the program is linked and
 * instantiated, and its _start is called. The guest runs on a fiber, which is polled until there is an event
 * or the last phase ends. */
#include "program/execution.h"

#include "base/base.h"
#include "os/os.h"
#include "wasi/wasi.h"
#include "wasm/code.h"

#include <stdlib.h>

enum {
    /* Tables are the host's memory and not an arena's, so together they may take a quarter as much again. */
    TABLES_MAX = 8,
    TABLE_SHARE = 4 * TABLES_MAX * sizeof(void *),
    ELEMENTS_MIN = 1 << 16,
    ELEMENTS_MAX = 10000000,
    /* A module of this size is likely to have large data segments. */
    DENSE_FROM = 1 << 20,
    BRIDGE_WINDOW = 64 << 10, /* the bridge's own memory, which does not count against the limit */
};

#define HUGE_OBJECT (UINT64_C(1) << 30)

static int64_t clamp(int64_t value, int64_t low, int64_t high)
{
    if (value < low)
        return low;
    return value < high ? value : high;
}

/* ---- Starting ---- */

bool execution_await(struct execution *execution, isolet_event *event)
{
    execution->program = execution->given ?: cache_entry_poll(execution->entry);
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

/* A linker that offers the exports of the isolate's instance, which is the bridge, under the ABI's names. */
static wasmtime_linker_t *bridge_link(struct isolate *isolate, wasm_engine_t *engine)
{
    static const struct {
        const char *module, *name;
    } offers[] = {{"yuyan:gc-host/v1", "call"}, {"yuyan:browser/v1", "check"}, {"yuyan:browser/v1", "fail"}};
    wasmtime_linker_t *linker = wasmtime_linker_new(engine);
    for (size_t i = 0; i < COUNT_OF(offers); i++) {
        wasmtime_extern_t item = {.kind = WASMTIME_EXTERN_FUNC};
        /* Whatever failed here would show as an unknown import. */
        if (isolate_export(isolate, offers[i].name, &item.of.func))
            (void)check_wasmtime(wasmtime_linker_define(linker, isolate->context, offers[i].module,
                                                        strlen(offers[i].module), offers[i].name,
                                                        strlen(offers[i].name), &item),
                                 ISOLET_E_SYSTEM, offers[i].name);
    }
    return linker;
}

/* The bridge's functions belong to this run, so a Yuyan program is linked anew. So is a command that did not
 * link when it was loaded, to get the error. */
static void link_program(struct execution *execution)
{
    struct isolate *isolate = &execution->isolate;
    const struct program *program = execution->program;
    wasmtime_linker_t *linker =
        program->is_bridged ? bridge_link(isolate, program->linkage->engine) : program->linkage->wasi;
    isolate->error = wasmtime_linker_instantiate_pre(linker, program->module, &execution->linked);
    if (program->is_bridged)
        wasmtime_linker_delete(linker);
}

/* Guest code comes here at each tick, and yields to the host. A program starts with its deadline already
 * past, so it also comes here once as its first code begins, be that only the initialiser of a global. */
static wasmtime_error_t *on_epoch(wasmtime_context_t *unused, void *context, uint64_t *ticks,
                                  wasmtime_update_deadline_kind_t *then)
{
    (void)unused;
    struct execution *execution = context;
    *ticks = 1;
    *then = execution->has_entered ? WASMTIME_UPDATE_DEADLINE_YIELD : WASMTIME_UPDATE_DEADLINE_CONTINUE;
    execution->has_entered = true;
    return NULL;
}

static void instantiate_program(struct execution *execution)
{
    const struct program *program = execution->program;
    execution->phase = PHASE_LINKING;
    execution->has_entered = false; /* the bridge's code does not count */
    if (!program->command)
        link_program(execution);
    if (execution->isolate.error)
        return;
    execution->phase = PHASE_INSTANTIATING;
    wasmtime_context_set_epoch_deadline(execution->isolate.context, 0);
    execution->arenas.empty_is_heap = !program->has_empty_memory;
    isolate_instantiate(&execution->isolate, program->command ? program->command : execution->linked);
}

void execution_begin(struct execution *execution)
{
    static const struct isolate_host host = {.memory = find_memory};
    struct isolate *isolate = &execution->isolate;
    const struct program *program = execution->program;
    uint64_t limit = execution->run.limits.memory;
    bool has_window = program->is_bridged && limit < UINT64_MAX - BRIDGE_WINDOW;
    execution->arenas = (struct arenas){.limit = limit + (has_window ? BRIDGE_WINDOW : 0),
                                        .empty_is_heap = true,
                                        .dense = program->module_size >= DENSE_FROM};
    isolate->host = &host;
    isolate->owner = &execution->arenas;
    isolate_open(isolate, program->linkage->engine);
    wasmtime_context_set_epoch_deadline(isolate->context, 1);
    wasmtime_store_epoch_deadline_callback(isolate->store, on_epoch, execution, NULL);
    int64_t elements = clamp((int64_t)(limit / TABLE_SHARE), ELEMENTS_MIN, ELEMENTS_MAX);
    wasmtime_store_limiter(isolate->store, -1, elements, -1, TABLES_MAX, -1);
    run_start_wall(&execution->run, 0);
    if (program->is_bridged)
        isolate_instantiate(isolate, program->linkage->bridge);
    else
        instantiate_program(execution);
}

/* ---- Running ---- */

static bool find_start(struct isolate *isolate, wasmtime_func_t *start)
{
    if (!isolate_export(isolate, "_start", start))
        return false;
    wasm_functype_t *type = wasmtime_func_type(isolate->context, start);
    bool is_void = wasm_functype_params(type)->size == 0 && wasm_functype_results(type)->size == 0;
    wasm_functype_delete(type);
    return is_void;
}

/* The phase has ended well: begins the next. */
static enum execution_end next_phase(struct execution *execution)
{
    wasmtime_func_t start;
    if (execution->phase == PHASE_RUNNING)
        return END_EXITED;
    if (execution->phase == PHASE_BRIDGING) {
        instantiate_program(execution);
        return END_NONE;
    }
    if (!find_start(&execution->isolate, &start))
        return END_NO_START;
    execution->phase = PHASE_RUNNING;
    isolate_call(&execution->isolate, start, 0, 0, 0, 0);
    return END_NONE;
}

enum execution_end execution_advance(struct execution *execution, isolet_event *event)
{
    isolet_run *run = &execution->run;
    struct isolate *isolate = &execution->isolate;
    for (enum isolate_state state = ISOLATE_RETURNED;;) {
        execution->stopped = run_overdue(run);
        if (execution->stopped)
            return END_STOPPED;
        if (isolate->blocked && time_now() < execution->wake_at) {
            *event = run_wait_event(run, execution->wake_at);
            return END_NONE;
        }
        /* A program that only takes very short sleeps never meets a tick. */
        if (state == ISOLATE_INTERRUPTED || (state == ISOLATE_BLOCKED && time_now() >= run->slice_end)) {
            *event = (isolet_event){.type = ISOLET_EVENT_SLICE};
            return END_NONE;
        }
        if (isolate->blocked)
            isolate_wake(isolate, 0);
        /* Read the CPU clock from the first poll on: even that one can be a single long instruction. */
        run->cpu.long_running = true;
        state = run_poll(run, isolate, &run->cpu);
        if (state == ISOLATE_ABORTED)
            return execution->exited ? END_EXITED : END_ABORTED;
        if (state == ISOLATE_TRAPPED)
            return END_TRAPPED;
        enum execution_end ending = state == ISOLATE_RETURNED ? next_phase(execution) : END_NONE;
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

/* ---- Ending ---- */

/* Of a wrongly typed import, the first line of the error has the name, and the last line the cause. */
void execution_describe_failure(const struct execution *execution, struct buffer *out)
{
    if (execution->phase == PHASE_LINKING) {
        wasm_message_t message;
        wasmtime_error_message(execution->isolate.error, &message);
        const char *end = memchr(message.data, '\n', message.size);
        if (end)
            buffer_printf(out, "%.*s: ", (int)(end - message.data), message.data);
        wasm_byte_vec_delete(&message);
    }
    isolate_describe_trap(&execution->isolate, out);
}

/* Wasmtime has no code for a full heap. But guest code can fail in only three ways: with a trap, with an
 * exception that it does not catch, or with an allocation for which the heap has no room. */
enum heap_failure execution_heap_failure(const struct execution *execution)
{
    const struct isolate *isolate = &execution->isolate;
    uint64_t refused = execution->arenas.refused_heap_growth;
    if (!execution->has_entered || !isolate->error || wasmtime_context_has_exception(isolate->context))
        return HEAP_FINE;
    /* Wasmtime asks the arena for twice an object's size. It does not ask at all if the heap would pass 4
     * GiB, which with at most 2 GiB in use also takes a huge object. */
    bool is_huge = refused ? refused > 2 * HUGE_OBJECT : execution->arenas.used <= 2 * HUGE_OBJECT;
    return is_huge ? HEAP_OBJECT_TOO_LARGE : HEAP_FULL;
}

void execution_close(struct execution *execution)
{
    execution->run.stats.memory = execution->arenas.used + execution->run.worker_memory;
    isolate_close(&execution->isolate);
    if (execution->linked)
        wasmtime_instance_pre_delete(execution->linked);
    if (execution->isolate.wasi)
        wasi_free(execution->isolate.wasi);
    execution->linked = NULL;
    execution->isolate.wasi = NULL;
}

void execution_clear(struct execution *execution)
{
    execution_close(execution);
    relay_clear(&execution->relay);
    if (execution->entry)
        cache_entry_release(execution->entry);
}

/* ---- What a WASI command sees of the world ---- */

/* The monotonic clock counts from the run's start, so that it tells nothing of the host's. */
int64_t execution_clock(struct isolate *isolate, enum wasi_clock clock)
{
    const isolet_run *run = &execution_of(isolate)->run;
    if (clock == WASI_CLOCK_CPU)
        return run->cpu.used;
    return clock == WASI_CLOCK_MONOTONIC ? time_now() - run->began : time_read(CLOCK_REALTIME);
}

void execution_random(struct isolate *isolate, void *out, size_t size)
{
    (void)isolate;
    if (!os_random(out, size))
        abort();
}

void execution_sleep(struct isolate *isolate, int64_t until)
{
    struct execution *execution = execution_of(isolate);
    execution->wake_at = execution->run.began + (until < FOREVER ? until : FOREVER);
    isolate_block(isolate);
}

void execution_proc_exit(struct isolate *isolate, uint32_t code)
{
    execution_exit(execution_of(isolate), (int32_t)code);
}
