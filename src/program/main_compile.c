/* isolet-compile: turns one module into native code, under limits. See program/compiler.h. */
#include "engine/runtime.h"
#include "program/compiler.h"
#include "program/segments.h"

#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <sys/resource.h>
#include <unistd.h>

enum {
    MIB = 1 << 20,
    BASE_WALL = 40,
    WALL_PER_CPU = 6,
    BASE_MEMORY = 1024 * MIB,
    MEMORY_PER_BYTE = 64,
    /* Below this, starting threads takes longer than they save. */
    PARALLEL_FROM = 32 << 10,
    /* The allocator that knows of cold code comes only with its checker, which nearly doubles the time. */
    CHECKED_UP_TO = 256 << 10,
    REASON_MAX = 200,
};

/* Seconds of CPU time. A MiB of C or Go takes 1 to 3, and one of nothing but allocations and casts about 20.
 */
static const struct budget {
    unsigned base, per_mib;
} optimising = {2, 4}, plain = {4, 24};

static char out_of_cpu[REASON_MAX], out_of_wall[REASON_MAX], out_of_memory[REASON_MAX];

static void write_all(const void *data, size_t size)
{
    for (ssize_t written = 0; size; size -= (size_t)written, data = (const char *)data + written) {
        written = write(STDOUT_FILENO, data, size);
        if (written <= 0)
            _exit(1);
    }
}

/* Safe in a signal handler, on any thread: the first to come here has the last word. */
static _Noreturn void finish(enum verdict verdict, isolet_bytes bytes)
{
    static atomic_flag finishing = ATOMIC_FLAG_INIT;
    sigset_t all;
    sigfillset(&all);
    pthread_sigmask(SIG_BLOCK, &all, NULL);
    while (atomic_flag_test_and_set(&finishing))
        pause();
    write_all(&(struct report){verdict, bytes.size}, sizeof(struct report));
    write_all(bytes.data, bytes.size);
    _exit(0);
}

/* Rust aborts both when an allocation fails and when it panics. */
static void on_limit(int number)
{
    if (number == SIGALRM)
        finish(VERDICT_LATE, bytes_from(out_of_wall));
    finish(VERDICT_REFUSED, bytes_from(number == SIGXCPU ? out_of_cpu : out_of_memory));
}

/* A limit that the host's own is already below stays as it is. */
static void lower(int resource, rlim_t soft, rlim_t hard)
{
    struct rlimit limit;
    if (getrlimit(resource, &limit) != 0)
        _exit(1);
    limit.rlim_cur = soft < limit.rlim_cur ? soft : limit.rlim_cur;
    limit.rlim_max = hard < limit.rlim_max ? hard : limit.rlim_max;
    if (setrlimit(resource, &limit) != 0)
        _exit(1);
}

static void set_limits(size_t module_size, struct budget budget)
{
    unsigned seconds = budget.base + (unsigned)(budget.per_mib * module_size / MIB);
    unsigned wall = BASE_WALL + WALL_PER_CPU * seconds;
    size_t memory = BASE_MEMORY + MEMORY_PER_BYTE * module_size;
    (void)snprintf(out_of_cpu, REASON_MAX, "compiling it needs more than the limit of %u s of CPU time",
                   seconds);
    (void)snprintf(out_of_wall, REASON_MAX,
                   "compiling it did not end in %u s; try again when the host is less busy", wall);
    (void)snprintf(out_of_memory, REASON_MAX,
                   "compiling it needs more than the limit of %zu MiB of memory, or breaks the compiler",
                   memory / MIB);
    static const int signals[] = {SIGXCPU, SIGALRM, SIGABRT};
    for (size_t i = 0; i < COUNT_OF(signals); i++)
        sigaction(signals[i], &(struct sigaction){.sa_handler = on_limit}, NULL);
    lower(RLIMIT_CORE, 0, 0);
    lower(RLIMIT_CPU, seconds, seconds + 2);
#ifndef __SANITIZE_ADDRESS__ /* its shadow memory would count */
    lower(RLIMIT_DATA, memory, memory);
#endif
    alarm(wall);
}

static isolet_bytes read_module(void)
{
    static char chunk[64 << 10];
    static struct buffer module = {.ceiling = SIZE_MAX};
    ssize_t got = 0;
    while ((got = read(STDIN_FILENO, chunk, sizeof chunk)) > 0)
        buffer_put(&module, chunk, (size_t)got);
    if (got < 0 || module.status)
        _exit(1);
    return buffer_bytes(&module);
}

static void check(wasmtime_error_t *error, enum verdict verdict)
{
    if (!error)
        return;
    wasm_name_t message;
    wasmtime_error_message(error, &message);
    finish(verdict, (isolet_bytes){message.data, message.size});
}

int main(int argc, char **argv)
{
    bool optimise = argc > 1 && strcmp(argv[1], COMPILER_OPTIMISE) == 0;
    isolet_bytes bytes = read_module();
    set_limits(bytes.size, optimise ? optimising : plain);
    wasm_config_t *config = compiler_config();
    wasmtime_config_parallel_compilation_set(config, bytes.size >= PARALLEL_FROM);
    wasmtime_config_cranelift_opt_level_set(config,
                                            optimise ? WASMTIME_OPT_LEVEL_SPEED : WASMTIME_OPT_LEVEL_NONE);
    if (optimise && bytes.size <= CHECKED_UP_TO)
        wasmtime_config_cranelift_flag_enable(config, "regalloc_checker");
    wasm_engine_t *engine = wasm_engine_new_with_config(config);
    wasmtime_module_t *module = NULL;
    wasm_byte_vec_t code;
    check(wasmtime_module_validate(engine, (const uint8_t *)bytes.data, bytes.size), VERDICT_INVALID);
    struct buffer joined = BUFFER(SIZE_MAX);
    segments_join(bytes, &joined);
    if (joined.status)
        finish(VERDICT_REFUSED, bytes_from(out_of_memory));
    check(wasmtime_module_new(engine, (const uint8_t *)joined.data, joined.size, &module), VERDICT_REFUSED);
    check(wasmtime_module_serialize(module, &code), VERDICT_REFUSED);
    if (code.size > compiler_code_limit(bytes.size))
        finish(VERDICT_REFUSED, LITERAL("its native code is too large"));
    finish(VERDICT_COMPILED, (isolet_bytes){code.data, code.size});
}
