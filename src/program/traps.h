/* Traps in the words of V8, on which the isolated-run interface's reference runs. */
#ifndef ISOLET_PROGRAM_TRAPS_H
#define ISOLET_PROGRAM_TRAPS_H

#include "base/buffer.h"

#include <wasmtime.h>

#define TRAP_ARRAY_TOO_LARGE "requested new array is too large"

/* NULL for a trap that has no such words. `module` is the one that was run. */
const char *trap_text(const wasm_trap_t *trap, isolet_bytes module);

#endif
