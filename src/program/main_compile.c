/* The helper isolet-compile. It reads one module from stdin, limits its own time and memory by the module's
 * size, confines itself, and writes a report to stdout (see compiler.h). When it passes a limit, a signal
 * handler writes the report. */
#include "engine/runtime.h"
#include "os/confine.h"
#include "program/compiler.h"
#include "wasm/walk.h"

#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/time.h>
#include <unistd.h>

/* ---- Joining data segments ---- */

/* Go cuts its data into tens of thousands of segments, to leave out the zeros. Wasmtime compiles code for
 * each into one function, which then takes gigabytes to compile. So the helper joins them first. */

/* Every run copies the zeros between joined segments too, so a few segments are better left alone. */
enum { JOIN_FROM = 16, PADDING_MAX = 16 << 20 };

struct segment {
    isolet_bytes head; /* all that comes before the content */
    uint64_t address;
    isolet_bytes content;
};

/* Reads the next segment if it is for the first memory, at a constant address. */
static bool read_segment(struct reader *section, struct segment *out)
{
    struct reader ahead = *section;
    if (!ahead.rest.size || reader_number(&ahead) != 0 || *reader_take(&ahead, 1).data != OP_I32_CONST)
        return false;
    out->address = reader_number(&ahead);
    bool is_negative = ahead.rest.data[-1] & 0x40;
    if (is_negative || *reader_take(&ahead, 1).data != OP_END)
        return false;
    out->head = (isolet_bytes){section->rest.data, section->rest.size - ahead.rest.size};
    out->content = reader_field(&ahead);
    *section = ahead;
    return true;
}

/* The segments that a section starts with, as far as read_segment takes them. */
struct segment_run {
    struct segment lowest;
    uint64_t size, count;
};

static struct segment_run measure_segments(struct reader section)
{
    struct segment_run span = {0};
    uint64_t end = 0;
    for (struct segment each; read_segment(&section, &each); span.count++) {
        if (span.count == 0 || each.address < span.lowest.address)
            span.lowest = each;
        if (each.address + each.content.size > end)
            end = each.address + each.content.size;
    }
    span.size = end - span.lowest.address;
    return span;
}

/* Only the first segments are joined, so no padding covers earlier data. Where code can name segments, an
 * empty passive one keeps each number, since that is what an active one becomes. */
static bool join_section(struct reader section, bool keeps_numbers, struct buffer *out)
{
    uint64_t count = reader_number(&section);
    struct segment_run span = measure_segments(section);
    if (span.count < JOIN_FROM || span.size > section.rest.size + PADDING_MAX)
        return false;
    buffer_put_number(out, keeps_numbers ? count : count - span.count + 1);
    buffer_put_bytes(out, span.lowest.head);
    buffer_put_number(out, span.size);
    char *image = buffer_extend(out, span.size);
    if (!image)
        return false;
    memset(image, 0, span.size);
    for (struct segment each; read_segment(&section, &each);)
        memcpy(image + (each.address - span.lowest.address), each.content.data, each.content.size);
    for (uint64_t i = 1; keeps_numbers && i < span.count; i++)
        buffer_put_bytes(out, LITERAL("\1\0"));
    buffer_put_bytes(out, section.rest);
    return !out->status;
}

/* Appends a module that behaves as the valid `module` does, and has its code at the same offsets, but whose
 * many data segments are one. */
static void segments_join(isolet_bytes module, struct buffer *out)
{
    struct reader sections = sections_of(module);
    struct buffer joined = BUFFER(out->ceiling);
    bool has_count = false;
    buffer_put_bytes(out, WASM_HEADER);
    const char *start = sections.rest.data;
    for (struct section section; sections_next(&sections, &section); start = sections.rest.data) {
        has_count |= section.id == SECTION_DATA_COUNT;
        if (section.id == SECTION_DATA && join_section(section.content, has_count, &joined))
            section_put(out, section.id, buffer_bytes(&joined));
        else /* with its length written as it was, so that no code moves */
            buffer_put(out, start, (size_t)(sections.rest.data - start));
    }
    buffer_clear(&joined);
}

/* ---- Limits ---- */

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

/* Seconds of CPU time. A MiB of C or Go takes 1 to 3, of WasmGC 5 to 10, and of nothing but allocations 20.
 */
static const struct budget {
    unsigned base, per_mib;
} optimising = {2, 4}, unoptimised = {4, 24};

static char out_of_cpu[REASON_MAX], out_of_wall[REASON_MAX], out_of_memory[REASON_MAX];

static void write_stdout(const void *data, size_t size)
{
    for (ssize_t written = 0; size; size -= (size_t)written, data = (const char *)data + written) {
        written = write(STDOUT_FILENO, data, size);
        if (written <= 0)
            _exit(1);
    }
}

/* Safe in a signal handler, on any thread: the first to come here has the last word. */
static _Noreturn void report_and_exit(enum verdict verdict, isolet_bytes bytes)
{
    static atomic_flag finishing = ATOMIC_FLAG_INIT;
    sigset_t all;
    sigfillset(&all);
    pthread_sigmask(SIG_BLOCK, &all, NULL);
    while (atomic_flag_test_and_set(&finishing))
        pause();
    write_stdout(&(struct compiler_report){verdict, bytes.size}, sizeof(struct compiler_report));
    write_stdout(bytes.data, bytes.size);
    _exit(0);
}

/* Rust aborts both when an allocation fails and when it panics. */
static void on_limit(int number)
{
    if (number == SIGALRM)
        report_and_exit(VERDICT_LATE, bytes_from(out_of_wall));
    report_and_exit(VERDICT_REFUSED, bytes_from(number == SIGXCPU ? out_of_cpu : out_of_memory));
}

/* A limit that the host's own is already below stays as it is. */
static void lower_rlimit(int resource, rlim_t soft, rlim_t hard)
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
    lower_rlimit(RLIMIT_CORE, 0, 0);
    lower_rlimit(RLIMIT_CPU, seconds, seconds + 2);
#ifndef __SANITIZE_ADDRESS__ /* its shadow memory would count */
    lower_rlimit(RLIMIT_DATA, memory, memory);
#endif
    alarm(wall);
}

/* ---- Keeping pace ---- */

/* A large module has a large budget, and a hostile one would use it all before it is refused. So the compiler
 * must earn its time by getting through the module, and can save up only a few seconds.
 *
 * Wasmtime reports no progress, but it reads each function just before it compiles it. So every tick of CPU
 * time makes the module's pages unreadable, and the fault that opens one again is counted. */

enum {
    MILLION = 1000000,
    PACE_TICK_US = 100000,
    /* Linking reads nothing, and takes longer for a larger module. */
    SAVED_US_PER_MIB = 100000,
};

static struct {
    char *pages;
    size_t size, page_size;
    atomic_bool *has_earned; /* for each page */
    atomic_llong saved_us;
    long long saved_us_max;
} pace;

static char out_of_pace[REASON_MAX];

static void on_pace_tick(int number)
{
    (void)number;
    pace.saved_us -= PACE_TICK_US;
    if (pace.saved_us < 0)
        report_and_exit(VERDICT_REFUSED, bytes_from(out_of_pace));
    (void)mprotect(pace.pages, pace.size, PROT_NONE);
}

/* A page earns once, and only if time is owed, so Wasmtime's first quick pass over them all uses few up.
 * A fault elsewhere comes again, and is fatal. */
static void on_module_read(int number, siginfo_t *fault, void *unused)
{
    (void)unused;
    size_t page = ((uintptr_t)fault->si_addr - (uintptr_t)pace.pages) / pace.page_size;
    if (page >= pace.size / pace.page_size ||
        mprotect(pace.pages + page * pace.page_size, pace.page_size, PROT_READ) != 0)
        sigaction(number, &(struct sigaction){.sa_handler = SIG_DFL}, NULL);
    else if (pace.saved_us < pace.saved_us_max && !atomic_exchange(&pace.has_earned[page], true))
        pace.saved_us += (long long)pace.page_size * unoptimised.per_mib * MILLION / MIB;
}

/* It replaces Wasmtime's handler of faults, which is only for code that runs. */
static void watch_pace(const struct buffer *module, struct budget budget)
{
    pace.page_size = (size_t)sysconf(_SC_PAGESIZE);
    size_t skipped = size_min(-(uintptr_t)module->data % pace.page_size, module->size);
    size_t count = (module->size - skipped) / pace.page_size;
    pace.pages = module->data + skipped;
    pace.size = count * pace.page_size;
    pace.has_earned = calloc(count + 1, sizeof *pace.has_earned);
    if (!pace.has_earned)
        abort();
    pace.saved_us_max = (long long)budget.base * MILLION + (long long)(SAVED_US_PER_MIB * module->size / MIB);
    /* Validation can be made slow too. */
    pace.saved_us = pace.saved_us_max - time_read(CLOCK_PROCESS_CPUTIME_ID) / 1000;
    (void)snprintf(out_of_pace, REASON_MAX,
                   "compiling a part of it needs more than the limit of %.1f s of CPU time",
                   (double)pace.saved_us_max / MILLION);
    sigaction(SIGSEGV, &(struct sigaction){.sa_sigaction = on_module_read, .sa_flags = SA_SIGINFO}, NULL);
    sigaction(SIGPROF, &(struct sigaction){.sa_handler = on_pace_tick, .sa_flags = SA_RESTART}, NULL);
    setitimer(ITIMER_PROF, &(struct itimerval){{0, PACE_TICK_US}, {0, PACE_TICK_US}}, NULL);
}

/* ---- Compiling ---- */

static isolet_bytes read_whole_stdin(void)
{
    static char chunk[64 << 10];
    static struct buffer module = {.ceiling = UINT32_MAX}; /* Wasmtime's offsets have 32 bits */
    ssize_t got = 0;
    while ((got = read(STDIN_FILENO, chunk, sizeof chunk)) > 0)
        buffer_put(&module, chunk, (size_t)got);
    if (got < 0 || module.status)
        _exit(1);
    return buffer_bytes(&module);
}

static void exit_on_error(wasmtime_error_t *error, enum verdict verdict)
{
    if (!error)
        return;
    wasm_name_t message;
    wasmtime_error_message(error, &message);
    report_and_exit(verdict, (isolet_bytes){message.data, message.size});
}

int main(int argc, char **argv)
{
    bool optimise = argc > 1 && strcmp(argv[1], COMPILER_OPTIMISE) == 0;
    bool must_confine = argc > 2 && strcmp(argv[2], COMPILER_CONFINED) == 0;
    isolet_bytes bytes = read_whole_stdin();
    struct budget budget = optimise ? optimising : unoptimised;
    set_limits(bytes.size, budget);
    const char *layers = NULL;
    if (confine(CONFINE_COMPILER, NULL, &layers) != ISOLET_OK && must_confine)
        return 1;
    wasm_config_t *config = compiler_config();
    wasmtime_config_parallel_compilation_set(config, bytes.size >= PARALLEL_FROM);
    wasmtime_config_cranelift_opt_level_set(config,
                                            optimise ? WASMTIME_OPT_LEVEL_SPEED : WASMTIME_OPT_LEVEL_NONE);
#ifndef STOCK_WASMTIME
    if (optimise && bytes.size <= CHECKED_UP_TO)
        wasmtime_config_cranelift_flag_enable(config, "regalloc_checker");
#endif
    wasm_engine_t *engine = wasm_engine_new_with_config(config);
    wasmtime_module_t *module = NULL;
    wasm_byte_vec_t code;
    exit_on_error(wasmtime_module_validate(engine, (const uint8_t *)bytes.data, bytes.size), VERDICT_INVALID);
    /* Room for the module, its data once more with the padding, and an empty segment for each joined one. */
    struct buffer joined = BUFFER(3 * bytes.size + PADDING_MAX);
    segments_join(bytes, &joined);
    if (joined.status)
        report_and_exit(VERDICT_REFUSED, bytes_from(out_of_memory));
    watch_pace(&joined, budget);
    exit_on_error(wasmtime_module_new(engine, (const uint8_t *)joined.data, joined.size, &module),
                  VERDICT_REFUSED);
    exit_on_error(wasmtime_module_serialize(module, &code), VERDICT_REFUSED);
    if (code.size > compiler_code_limit(bytes.size))
        report_and_exit(VERDICT_REFUSED, LITERAL("its native code is too large"));
    report_and_exit(VERDICT_COMPILED, (isolet_bytes){code.data, code.size});
}
