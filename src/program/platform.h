/* The Wasmtime engine of compiled programs, and what they link against. Each part is made when first needed.
 */
#ifndef ISOLET_PROGRAM_PLATFORM_H
#define ISOLET_PROGRAM_PLATFORM_H

#include <isolet.h>
#include <stdatomic.h>
#include <wasmtime.h>

struct platform {
    _Atomic(wasm_engine_t *) engine;
    _Atomic(wasmtime_linker_t *) wasi;
    _Atomic(wasmtime_instance_pre_t *) bridge;
};

/* Makes the engine and `wasi`. Like the next, it is safe on many threads at once. */
isolet_status platform_prepare(struct platform *platform);
/* Makes `bridge` too, which takes milliseconds. */
isolet_status platform_prepare_bridge(struct platform *platform);

void platform_clear(struct platform *platform);

#endif
