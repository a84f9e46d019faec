/* Wasmtime engines, and the clock thread that interrupts their guests. */
#pragma once

#include "base/base.h"

#include <isolet.h>
#include <stdatomic.h>
#include <wasmtime.h>

#define TICK (2 * MILLISECOND)

/* What all engines share: `wasm_stack` bytes for Wasm frames, and room for the host above. */
wasm_config_t *runtime_config(size_t wasm_stack);
size_t runtime_fiber_size(size_t wasm_stack);

/* Takes the configuration, and has every tick advance the new engine's epoch, until runtime_free. */
isolet_status runtime_new_with_epochs(wasm_config_t *config, wasm_engine_t **out);
void runtime_free(wasm_engine_t *engine);

/* Guest code runs only between these two, and the host's code does not. The clock ticks while any thread is
 * between them. runtime_enter starts it if need be, also in the child of a fork(). */
isolet_status runtime_enter(void);
void runtime_leave(void);

/* A byte that every tick sets to 1, for the polls of the Python guest. NULL if there are no more. */
atomic_uchar *runtime_flag_new(void);
void runtime_flag_free(atomic_uchar *flag);
/* The address after the last of them. */
uintptr_t runtime_flags_end(void);

/* Starts a detached thread that receives no signals. */
bool runtime_spawn(void *(*function)(void *), void *argument);
