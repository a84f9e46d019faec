/* Go cuts its data into tens of thousands of segments, to leave out the zeros. Wasmtime compiles code for
 * each into one function, which then takes gigabytes to compile. */
#ifndef ISOLET_PROGRAM_SEGMENTS_H
#define ISOLET_PROGRAM_SEGMENTS_H

#include "base/buffer.h"

/* Appends a module that behaves as the valid `module` does, and has its code at the same offsets, but whose
 * many data segments are one. */
void segments_join(isolet_bytes module, struct buffer *out);

#endif
