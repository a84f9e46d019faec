/* Steps through a WebAssembly module: its sections, the function bodies in its code section, and the
 * instructions in a body. Each level has an `_of` to begin and a `_next` to go on, which is false at the end.
 * Bytes that are cut short, or that use a feature which the Python guest is not built with, fail the reader.
 */
#pragma once

#include "base/base.h"

#define WASM_HEADER LITERAL("\0asm\1\0\0\0")
enum { WASM_PAGE = 1 << 16 };

/* ---- Sections ---- */

enum section_id {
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
    SECTION_TAG, /* the kinds of exception; in a module it follows the memories */
    SECTION_COUNT,
};

struct section {
    uint64_t id;
    struct reader content;
};

/* It has failed unless the module begins with WASM_HEADER. */
struct reader sections_of(isolet_bytes module);
bool sections_next(struct reader *sections, struct section *out);
void section_put(struct buffer *out, uint64_t id, isolet_bytes content);

/* Whether it declares a kind of exception, without which it can throw none. */
bool module_has_exceptions(isolet_bytes module);

/* ---- Function bodies ---- */

struct bodies {
    struct reader section;
    uint64_t left;
};

struct bodies bodies_of(struct reader code_section);
bool bodies_next(struct bodies *bodies, isolet_bytes *out);

/* Appends the new instructions of function `number` to `body`, which holds its locals already. */
typedef void (*rewrite_fn)(void *context, uint64_t number, isolet_bytes original, struct buffer *body);

/* Appends the content of a code section in which `rewrite` has replaced each function's instructions. */
void bodies_rewrite(struct reader code_section, rewrite_fn rewrite, void *context, struct buffer *out);

/* ---- Instructions ---- */

enum {
    OP_BLOCK = 0x02,
    OP_LOOP = 0x03,
    OP_IF = 0x04,
    OP_THROW = 0x08,
    OP_THROW_REF = 0x0a,
    OP_END = 0x0b,
    OP_BR = 0x0c,
    OP_BR_IF = 0x0d,
    OP_BR_TABLE = 0x0e,
    OP_CALL = 0x10,
    OP_CALL_INDIRECT = 0x11,
    OP_TRY_TABLE = 0x1f,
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

static inline bool opcode_opens_block(uint32_t opcode)
{
    return (opcode >= OP_BLOCK && opcode <= OP_IF) || opcode == OP_TRY_TABLE;
}

struct instruction {
    uint32_t opcode;
    isolet_bytes bytes; /* all of it */
    struct reader immediates;
};

/* Skips the body's locals. */
struct reader instructions_of(isolet_bytes body);
bool instructions_next(struct reader *code, struct instruction *out);
