/* Steps through WebAssembly instructions, for the features that the Python guest is built with. */
#ifndef ISOLET_WASM_OPCODES_H
#define ISOLET_WASM_OPCODES_H

#include "base/buffer.h"

#define WASM_HEADER "\0asm\1\0\0\0"

enum section {
    SECTION_CUSTOM,
    SECTION_TYPE,
    SECTION_IMPORT,
    SECTION_FUNCTION,
    SECTION_TABLE,
    SECTION_MEMORY,
    SECTION_GLOBAL,
    SECTION_EXPORT,
    SECTION_START,
    SECTION_ELEMENT,
    SECTION_CODE,
    SECTION_DATA,
    SECTION_DATA_COUNT,
    SECTION_COUNT,
};

enum {
    OP_BLOCK = 0x02,
    OP_LOOP = 0x03,
    OP_IF = 0x04,
    OP_END = 0x0b,
    OP_BR = 0x0c,
    OP_BR_IF = 0x0d,
    OP_BR_TABLE = 0x0e,
    OP_CALL = 0x10,
    OP_CALL_INDIRECT = 0x11,
    OP_TABLE_SET = 0x26,
    OP_I32_CONST = 0x41,
};

/* An instruction with a prefix byte. */
#define PREFIXED(prefix, number) ((uint32_t)(prefix) << 16 | (number))

enum { OP_MEMORY_COPY = PREFIXED(0xfc, 10), OP_MEMORY_FILL = PREFIXED(0xfc, 11) };

static inline bool opcode_is_conditional(uint32_t opcode)
{
    return opcode == OP_IF || opcode == OP_BR_IF;
}

/* The instructions of a function's body, which follow its locals. */
struct reader opcodes_of(isolet_bytes body);

/* Reads one instruction with its immediates, and returns its opcode. One of another feature fails the reader.
 */
uint32_t opcode_read(struct reader *code);

#endif
