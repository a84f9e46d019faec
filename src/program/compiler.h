/* From a module's bytes to a program that is ready to instantiate. */
#pragma once

#include "base/base.h"

#include <stdatomic.h>
#include <wasmtime.h>

/* ---- What the host and the helper isolet-compile share ---- */

enum verdict {
    VERDICT_COMPILED,
    VERDICT_INVALID,
    VERDICT_REFUSED, /* it is past the compiler's limits */
    VERDICT_LATE,    /* the machine was too busy to tell in time */
    VERDICT_FAILED,  /* the host's fault */
};

/* What the helper writes to stdout. It is followed by `size` bytes: native code if it was compiled, and
 * otherwise the reason in words. */
struct compiler_report {
    uint64_t verdict, size;
};

/* The configuration that the helper compiles for, and the host runs with. */
wasm_config_t *compiler_config(void);

/* The most native code that a module of this size may become. */
size_t compiler_code_limit(size_t module_size);

/* The helper's options. Without the second, it is confined only as far as the kernel allows. */
#define COMPILER_OPTIMISE "--optimise"
#define COMPILER_CONFINED "--confined"

/* ---- Programs ---- */

/* Compiles the module through which a Yuyan program calls the host. It takes milliseconds. */
typedef isolet_status bridge_maker(wasm_engine_t *engine, wasmtime_instance_pre_t **out);

/* The Wasmtime engine of compiled programs, and what they link against. Each part is made when first needed.
 */
struct linkage {
    struct workers *workers; /* if it is not NULL, programs run there, and the rest is not used */
    _Atomic(wasm_engine_t *) engine;
    _Atomic(wasmtime_linker_t *) wasi;
    _Atomic(wasmtime_instance_pre_t *) bridge;
};

void linkage_clear(struct linkage *linkage);

enum { PROGRAM_REASON_MAX = 4096 };

/* One module, compiled and ready to instantiate. */
struct program {
    enum verdict verdict;
    struct buffer reason; /* unless it was compiled */
    const struct linkage *linkage;
    wasmtime_module_t *module;
    wasmtime_instance_pre_t *command; /* linked against WASI; NULL if that fails */
    bool is_bridged;                  /* it is linked against the Yuyan primitives instead */
    bool has_empty_memory;            /* it defines a memory of no pages */
    size_t module_size, code_size;
    /* With workers, this process never loads the code. It keeps it for them, under this number. */
    struct buffer code;
    uint64_t number;
    bool may_bridge;
};

/* Fills `program`, with a verdict in any case. It blocks until the helper is done or `abandoned` is raised.
 * With `make_bridge`, a module that imports nothing from WASI is taken for a Yuyan program. */
void program_compile(struct program *program, struct linkage *linkage, isolet_bytes module,
                     bridge_maker *make_bridge, const atomic_bool *abandoned);

/* For a worker: loads what its host's compiler has made into a program that has its `module_size` and
 * `has_empty_memory`. */
isolet_status program_load(struct program *program, struct linkage *linkage, isolet_bytes code,
                           bridge_maker *make_bridge);

void program_clear(struct program *program);
