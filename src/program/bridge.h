/* Links a Yuyan program to its primitives, through the module in bridge.wat. */
#ifndef ISOLET_PROGRAM_BRIDGE_H
#define ISOLET_PROGRAM_BRIDGE_H

#include "engine/isolate.h"

/* The size of the bridge's own memory. */
enum { BRIDGE_WINDOW = 64 << 10 };

/* Its instances must be in the isolate of a `struct yuyan`. */
isolet_status bridge_compile(wasm_engine_t *engine, wasmtime_instance_pre_t **out);

/* A linker that offers the exports of the isolate's instance, which is a bridge, under the ABI's names. */
wasmtime_linker_t *bridge_link(struct isolate *isolate, wasm_engine_t *engine);

#endif
