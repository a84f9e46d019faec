/* One module, compiled and ready to instantiate. */
#ifndef ISOLET_PROGRAM_PROGRAM_H
#define ISOLET_PROGRAM_PROGRAM_H

#include "program/compiler.h"
#include "program/platform.h"

struct program {
    enum verdict verdict;
    struct buffer reason; /* unless it was compiled */
    const struct platform *platform;
    wasmtime_module_t *module;
    wasmtime_instance_pre_t *command; /* linked against WASI; NULL if that fails */
    bool is_bridged;                  /* it is linked against the Yuyan primitives instead */
    bool has_empty_memory;            /* it defines a memory of no pages */
    size_t module_size, code_size;
};

/* Fills `program`, with a verdict in any case. It blocks until the helper is done or `abandoned` is raised.
 * With `may_bridge`, a module that imports nothing from WASI is taken for a Yuyan program. */
void program_compile(struct program *program, struct platform *platform, isolet_bytes module, bool may_bridge,
                     const atomic_bool *abandoned);

void program_clear(struct program *program);

#endif
