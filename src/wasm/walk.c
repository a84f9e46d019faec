/* The one walk through a module that every pass uses. It only finds where each part ends, and validates
 * nothing. */
#include "wasm/walk.h"

/* ---- Sections ---- */

struct reader sections_of(isolet_bytes module)
{
    struct reader sections = {module, false};
    bool is_wasm = bytes_equal(reader_take(&sections, WASM_HEADER.size), WASM_HEADER);
    return is_wasm ? sections : (struct reader){LITERAL(""), true};
}

bool sections_next(struct reader *sections, struct section *out)
{
    if (!sections->rest.size)
        return false;
    out->id = reader_number(sections);
    out->content.rest = reader_field(sections);
    out->content.failed = sections->failed;
    return true;
}

void section_put(struct buffer *out, uint64_t id, isolet_bytes content)
{
    buffer_put_number(out, id);
    buffer_put_field(out, content);
}

bool module_has_exceptions(isolet_bytes module)
{
    struct reader sections = sections_of(module);
    for (struct section section; sections_next(&sections, &section);)
        if (section.id == SECTION_TAG)
            return true;
    return false;
}

/* ---- Function bodies ---- */

struct bodies bodies_of(struct reader code_section)
{
    uint64_t count = reader_number(&code_section);
    return (struct bodies){code_section, count};
}

bool bodies_next(struct bodies *bodies, isolet_bytes *out)
{
    if (!bodies->left)
        return false;
    bodies->left--;
    *out = reader_field(&bodies->section);
    return !bodies->section.failed;
}

void bodies_rewrite(struct reader code_section, rewrite_fn rewrite, void *context, struct buffer *out)
{
    struct bodies bodies = bodies_of(code_section);
    isolet_bytes original;
    buffer_put_number(out, bodies.left);
    for (uint64_t number = 0; bodies_next(&bodies, &original); number++) {
        struct buffer body = TRUSTED_BUFFER;
        buffer_put(&body, original.data, original.size - instructions_of(original).rest.size);
        rewrite(context, number, original, &body);
        buffer_put_field(out, buffer_bytes(&body));
        out->status = out->status ?: body.status;
        buffer_clear(&body);
    }
}

/* ---- Instructions ---- */

/* A range of opcodes whose immediates are some LEB128 numbers and then some bytes. */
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
    {0x08, 0x08, 1, 0},                              /* throw */
    {0x0a, 0x0b, 0, 0},                              /* throw_ref, end */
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

enum { FIRST_PREFIX = 0xfb, NAMES_MEMORY = 0x40, CATCH_ALL = 2 };

static void skip_numbers(struct reader *code, uint64_t count)
{
    for (; count && !code->failed; count--)
        reader_number(code);
}

struct reader instructions_of(isolet_bytes body)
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

/* Each clause has a kind and a label. The kinds before CATCH_ALL have a tag between the two. */
static void skip_catches(struct reader *code)
{
    for (uint64_t count = reader_number(code); count && !code->failed; count--)
        skip_numbers(code, reader_number(code) < CATCH_ALL ? 2 : 1);
}

static void skip_immediates(struct reader *code, uint32_t opcode)
{
    if (opcode == OP_BR_TABLE) {
        skip_numbers(code, reader_number(code) + 1);
        return;
    }
    if (opcode == OP_TRY_TABLE) {
        reader_number(code);
        skip_catches(code);
        return;
    }
    for (const struct form *form = forms; form < forms + COUNT_OF(forms); form++) {
        if (opcode >= form->first && opcode <= form->last && !names_memory(form, *code)) {
            skip_numbers(code, form->numbers);
            reader_take(code, form->bytes);
            return;
        }
    }
    reader_take(code, UINT64_MAX); /* an unknown opcode fails the reader */
}

bool instructions_next(struct reader *code, struct instruction *out)
{
    isolet_bytes start = code->rest;
    if (!start.size)
        return false;
    out->opcode = (uint8_t)*reader_take(code, 1).data;
    if (out->opcode >= FIRST_PREFIX) {
        uint64_t number = reader_number(code);
        out->opcode = PREFIXED(out->opcode, number < UINT16_MAX ? (uint32_t)number : UINT16_MAX);
    }
    out->immediates = *code;
    skip_immediates(code, out->opcode);
    out->bytes = (isolet_bytes){start.data, start.size - code->rest.size};
    return true;
}
