/* Steps through WebAssembly instructions, for the features that the Python guest is built with. */
#ifndef ISOLET_MEMORY_OPCODES_H
#define ISOLET_MEMORY_OPCODES_H

#include "base/buffer.h"

/* An instruction with a prefix byte. */
#define PREFIXED(prefix, number) ((uint32_t)(prefix) << 16 | (number))

/* Reads one instruction with its immediates, and returns its opcode. One of another feature fails the reader.
 */
uint32_t opcode_read(struct reader *code);

#endif
