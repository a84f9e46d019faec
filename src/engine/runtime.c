/* The clock thread, which lets the host stop any guest. Every tick advances the epoch of each engine of
 * compiled programs, and sets a flag for each instance of the Python guest. Guest code checks the one or the
 * other, and returns to the host when it has changed. The thread sleeps while no guest has run for a while.
 */
#include "engine/runtime.h"

#include "base/base.h"
#include "engine/signals.h"

#include <signal.h>

enum {
    HOST_STACK = 1 << 20,
    TICKS_BEFORE_REST = 50,
    FLAGS_MAX = 1 << 16, /* twice the isolates that fit an address space */
};

/* All but the atomic ones are under LOCK_CLOCK. */
static pthread_cond_t roused = PTHREAD_COND_INITIALIZER;
static struct buffer engines = {.ceiling = SIZE_MAX}; /* pointers to those with epochs */
static bool thread_exists;
static atomic_bool ticking;
static atomic_uint entered; /* threads between runtime_enter and runtime_leave */
static atomic_uchar flags[FLAGS_MAX];
static uint16_t free_flags[FLAGS_MAX];
static size_t flag_count, free_flag_count;

/* ---- The thread ---- */

/* The child has no clock thread, so its next runtime_enter starts one. */
static void after_fork_in_child(void)
{
    thread_exists = false;
    ticking = false;
    entered = 0;
    roused = (pthread_cond_t)PTHREAD_COND_INITIALIZER;
}

__attribute__((constructor)) static void restart_clock_after_fork(void)
{
    pthread_atfork(NULL, NULL, after_fork_in_child);
}

/* `ticking` is cleared before `entered` is read, and runtime_enter does the reverse, so one sees the other.
 */
static void sleep_until_roused(void)
{
    ticking = false;
    if (entered)
        ticking = true;
    while (!ticking)
        lock_wait(LOCK_CLOCK, &roused);
}

static void *tick_for_ever(void *unused)
{
    for (unsigned idle = 0;;) {
        nanosleep(&(struct timespec){.tv_nsec = TICK}, NULL);
        lock_take(LOCK_CLOCK);
        wasm_engine_t **all = (wasm_engine_t **)engines.data;
        for (size_t i = 0; i < engines.size / sizeof(wasm_engine_t *); i++)
            wasmtime_engine_increment_epoch(all[i]);
        for (size_t i = 0; i < flag_count; i++)
            atomic_store_explicit(&flags[i], 1, memory_order_relaxed);
        idle = entered ? 0 : idle + 1;
        if (idle > TICKS_BEFORE_REST) {
            sleep_until_roused();
            idle = 0;
        }
        lock_release(LOCK_CLOCK);
    }
    return unused;
}

bool runtime_spawn(void *(*function)(void *), void *argument)
{
    sigset_t all;
    sigset_t before;
    pthread_t thread;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    bool started = pthread_create(&thread, NULL, function, argument) == 0;
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    if (started)
        pthread_detach(thread);
    return started;
}

isolet_status runtime_enter(void)
{
    entered++;
    if (ticking)
        return ISOLET_OK;
    lock_take(LOCK_CLOCK);
    thread_exists = thread_exists || runtime_spawn(tick_for_ever, NULL);
    bool running = thread_exists;
    ticking = running;
    pthread_cond_signal(&roused);
    lock_release(LOCK_CLOCK);
    if (running)
        return ISOLET_OK;
    entered--;
    return fail(ISOLET_E_SYSTEM, "cannot start the thread that enforces time limits");
}

void runtime_leave(void)
{
    signals_leave();
    entered--;
}

/* ---- Flags ---- */

atomic_uchar *runtime_flag_new(void)
{
    atomic_uchar *flag = NULL;
    lock_take(LOCK_CLOCK);
    if (free_flag_count)
        flag = &flags[free_flags[--free_flag_count]];
    else if (flag_count < FLAGS_MAX)
        flag = &flags[flag_count++];
    lock_release(LOCK_CLOCK);
    return flag;
}

void runtime_flag_free(atomic_uchar *flag)
{
    lock_take(LOCK_CLOCK);
    free_flags[free_flag_count++] = (uint16_t)(flag - flags);
    lock_release(LOCK_CLOCK);
}

uintptr_t runtime_flags_end(void)
{
    return (uintptr_t)(flags + FLAGS_MAX);
}

/* ---- Engines ---- */

size_t runtime_fiber_size(size_t wasm_stack)
{
    return wasm_stack + HOST_STACK;
}

wasm_config_t *runtime_config(size_t wasm_stack)
{
    wasm_config_t *config = wasm_config_new();
    wasmtime_config_max_wasm_stack_set(config, wasm_stack);
    wasmtime_config_async_stack_size_set(config, runtime_fiber_size(wasm_stack));
    /* Only debuggers read it, and registering it takes milliseconds for a large module. */
    wasmtime_config_native_unwind_info_set(config, false);
    return config;
}

isolet_status runtime_new_with_epochs(wasm_config_t *config, wasm_engine_t **out)
{
    wasm_engine_t *engine = signals_new_engine(config);
    lock_take(LOCK_CLOCK);
    buffer_put(&engines, (const void *)&engine, sizeof(wasm_engine_t *));
    bool listed = !engines.status;
    buffer_truncate(&engines, engines.size);
    lock_release(LOCK_CLOCK);
    if (!listed) {
        wasm_engine_delete(engine);
        return fail_nomem();
    }
    *out = engine;
    return ISOLET_OK;
}

void runtime_free(wasm_engine_t *engine)
{
    if (!engine)
        return;
    lock_take(LOCK_CLOCK);
    wasm_engine_t **all = (wasm_engine_t **)engines.data;
    engines.size -= sizeof(wasm_engine_t *);
    size_t last = engines.size / sizeof(wasm_engine_t *);
    for (size_t i = 0; i < last; i++)
        if (all[i] == engine)
            all[i] = all[last];
    lock_release(LOCK_CLOCK);
    wasm_engine_delete(engine);
}
