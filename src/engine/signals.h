/* A guest's trap is a fault signal, which must reach Wasmtime whatever the host has done with its handlers
 * and its threads' masks. Every other fault goes on to the host's handler. */
#pragma once

#include <wasmtime.h>

/* Makes an engine. The first one installs Wasmtime's handlers, which this takes over. */
wasm_engine_t *signals_new_engine(wasm_config_t *config);

/* Lets this thread run guest code, until signals_leave: unblocks the fault signals, and gets in front of any
 * new handler. That takes four system calls, and a second call before signals_leave takes none. */
void signals_enter(void);

/* Blocks again what the host had blocked. It must come before the host's code runs. */
void signals_leave(void);
