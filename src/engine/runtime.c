#include "engine/runtime.h"

#include "base/buffer.h"
#include "base/error.h"
#include "engine/signals.h"

#include <pthread.h>
#include <signal.h>

enum {
    HOST_STACK = 1 << 20,
    TICKS_BEFORE_REST = 50,
    FLAGS_MAX = 1 << 16, /* twice the isolates that fit an address space */
};

static pthread_once_t once = PTHREAD_ONCE_INIT;
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t roused = PTHREAD_COND_INITIALIZER;
static struct buffer engines = {.ceiling = SIZE_MAX};
static bool thread_exists;
static atomic_bool ticking;
static atomic_uint entered;
static atomic_uchar flags[FLAGS_MAX];
static uint16_t free_flags[FLAGS_MAX];
static size_t flag_count, free_flag_count;

void runtime_lock(void)
{
    pthread_mutex_lock(&lock);
}

void runtime_unlock(void)
{
    pthread_mutex_unlock(&lock);
}

static void after_fork_in_child(void)
{
    thread_exists = false;
    ticking = false;
    entered = 0;
    roused = (pthread_cond_t)PTHREAD_COND_INITIALIZER;
    runtime_unlock();
}

static void watch_forks(void)
{
    pthread_atfork(runtime_lock, runtime_unlock, after_fork_in_child);
}

/* `ticking` is cleared before `entered` is read, and runtime_enter does the reverse, so one sees the other.
 */
static void rest(void)
{
    ticking = false;
    if (entered)
        ticking = true;
    while (!ticking)
        pthread_cond_wait(&roused, &lock);
}

static void *tick_for_ever(void *unused)
{
    for (unsigned idle = 0;;) {
        nanosleep(&(struct timespec){.tv_nsec = TICK}, NULL);
        runtime_lock();
        wasm_engine_t **all = (wasm_engine_t **)engines.data;
        for (size_t i = 0; i < engines.size / sizeof(wasm_engine_t *); i++)
            wasmtime_engine_increment_epoch(all[i]);
        for (size_t i = 0; i < flag_count; i++)
            atomic_store_explicit(&flags[i], 1, memory_order_relaxed);
        idle = entered ? 0 : idle + 1;
        if (idle > TICKS_BEFORE_REST) {
            rest();
            idle = 0;
        }
        runtime_unlock();
    }
    return unused;
}

atomic_uchar *runtime_flag_new(void)
{
    atomic_uchar *flag = NULL;
    runtime_lock();
    if (free_flag_count)
        flag = &flags[free_flags[--free_flag_count]];
    else if (flag_count < FLAGS_MAX)
        flag = &flags[flag_count++];
    runtime_unlock();
    return flag;
}

void runtime_flag_free(atomic_uchar *flag)
{
    runtime_lock();
    free_flags[free_flag_count++] = (uint16_t)(flag - flags);
    runtime_unlock();
}

uintptr_t runtime_flags_end(void)
{
    return (uintptr_t)(flags + FLAGS_MAX);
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
    runtime_lock();
    thread_exists = thread_exists || runtime_spawn(tick_for_ever, NULL);
    bool running = thread_exists;
    ticking = running;
    pthread_cond_signal(&roused);
    runtime_unlock();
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

isolet_status runtime_new(wasm_config_t *config, wasm_engine_t **out)
{
    pthread_once(&once, watch_forks);
    runtime_lock();
    wasm_engine_t *engine = signals_new_engine(config);
    buffer_put(&engines, (const void *)&engine, sizeof(wasm_engine_t *));
    bool listed = !engines.status;
    buffer_truncate(&engines, engines.size);
    runtime_unlock();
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
    runtime_lock();
    wasm_engine_t **all = (wasm_engine_t **)engines.data;
    engines.size -= sizeof(wasm_engine_t *);
    size_t last = engines.size / sizeof(wasm_engine_t *);
    for (size_t i = 0; i < last; i++)
        if (all[i] == engine)
            all[i] = all[last];
    runtime_unlock();
    wasm_engine_delete(engine);
}

isolet_status runtime_check(wasmtime_error_t *error, isolet_status status, const char *what)
{
    if (!error)
        return ISOLET_OK;
    wasm_name_t message;
    wasmtime_error_message(error, &message);
    error_set("%s: %.*s", what, (int)message.size, message.data);
    wasm_byte_vec_delete(&message);
    wasmtime_error_delete(error);
    return status;
}
