/* Prepares a guest module for an image. */
#ifndef ISOLET_WASM_STRIP_H
#define ISOLET_WASM_STRIP_H

#include "base/buffer.h"

struct stripped {
    struct buffer module; /* without its data segments, so that instantiating it writes no memory */
    struct buffer data;   /* those segments, each an address and a field */
    uint64_t memory_size; /* that the module starts with */
};

/* Also checks what lets `reset` keep an instance: the module can hold no state outside its one memory,
 * but for a stack pointer. Fails with ISOLET_E_IMAGE. Clear both buffers afterwards, whatever the outcome. */
isolet_status strip_module(isolet_bytes wasm, struct stripped *out);

#endif
