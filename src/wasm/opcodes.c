#include "wasm/opcodes.h"

/* A run of opcodes whose immediates are some LEB128 numbers and then some bytes. */
static const struct form {
    uint32_t first, last;
    uint8_t numbers, bytes;
} forms[] = {
    {0x20, 0x26, 1, 0},                              /* locals, globals, table.get and table.set */
    {0x45, 0xc4, 0, 0},                              /* arithmetic */
    {0x28, 0x3e, 2, 0},                              /* loads and stores */
    {0x3f, 0x42, 1, 0},                              /* memory.size, memory.grow and integer constants */
    {0x00, 0x01, 0, 0},                              /* unreachable, nop */
    {0x02, 0x04, 1, 0},                              /* block, loop, if */
    {0x05, 0x05, 0, 0},                              /* else */
    {0x0b, 0x0b, 0, 0},                              /* end */
    {0x0c, 0x0d, 1, 0},                              /* br, br_if */
    {0x0f, 0x0f, 0, 0},                              /* return */
    {0x10, 0x10, 1, 0},                              /* call */
    {0x11, 0x11, 2, 0},                              /* call_indirect */
    {0x1a, 0x1b, 0, 0},                              /* drop, select */
    {0x43, 0x43, 0, 4},                              /* f32.const */
    {0x44, 0x44, 0, 8},                              /* f64.const */
    {PREFIXED(0xfc, 0), PREFIXED(0xfc, 7), 0, 0},    /* saturating truncation */
    {PREFIXED(0xfc, 10), PREFIXED(0xfc, 10), 2, 0},  /* memory.copy */
    {PREFIXED(0xfc, 11), PREFIXED(0xfc, 11), 1, 0},  /* memory.fill */
    {PREFIXED(0xfd, 0), PREFIXED(0xfd, 11), 2, 0},   /* vector loads and stores */
    {PREFIXED(0xfd, 12), PREFIXED(0xfd, 13), 0, 16}, /* v128.const, shuffle */
    {PREFIXED(0xfd, 14), PREFIXED(0xfd, 20), 0, 0},  /* swizzle, splats */
    {PREFIXED(0xfd, 21), PREFIXED(0xfd, 34), 0, 1},  /* lanes */
    {PREFIXED(0xfd, 35), PREFIXED(0xfd, 83), 0, 0},  /* vector comparisons and logic */
    {PREFIXED(0xfd, 84), PREFIXED(0xfd, 91), 2, 1},  /* lane loads and stores */
    {PREFIXED(0xfd, 92), PREFIXED(0xfd, 93), 2, 0},  /* zero-filling loads */
    {PREFIXED(0xfd, 94), PREFIXED(0xfd, 255), 0, 0}, /* vector arithmetic */
};

enum { FIRST_PREFIX = 0xfb, NAMES_MEMORY = 0x40 };

static void skip_numbers(struct reader *code, uint64_t count)
{
    for (; count && !code->failed; count--)
        reader_number(code);
}

struct reader opcodes_of(isolet_bytes body)
{
    struct reader code = {body, false};
    skip_numbers(&code, 2 * reader_number(&code));
    return code;
}

/* An access that names its memory has one more immediate, which would hide the instructions after it. */
static bool names_memory(const struct form *form, struct reader code)
{
    return form->numbers == 2 && form->first != OP_CALL_INDIRECT && reader_number(&code) >= NAMES_MEMORY;
}

uint32_t opcode_read(struct reader *code)
{
    uint32_t opcode = (uint8_t)*reader_take(code, 1).data;
    if (opcode >= FIRST_PREFIX) {
        uint64_t number = reader_number(code);
        opcode = PREFIXED(opcode, number < UINT16_MAX ? (uint32_t)number : UINT16_MAX);
    }
    if (opcode == OP_BR_TABLE) {
        skip_numbers(code, reader_number(code) + 1);
        return opcode;
    }
    for (const struct form *form = forms; form < forms + COUNT_OF(forms); form++) {
        if (opcode >= form->first && opcode <= form->last && !names_memory(form, *code)) {
            skip_numbers(code, form->numbers);
            reader_take(code, form->bytes);
            return opcode;
        }
    }
    reader_take(code, UINT64_MAX);
    return opcode;
}
