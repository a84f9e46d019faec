/* Checks that a guest module keeps all of its state in its memory, and takes its data segments out. */
#include "wasm/strip.h"

#include "base/error.h"
#include "wasm/walk.h"

enum { I32 = 0x7f };

static isolet_status refuse_module(const char *reason)
{
    return fail(ISOLET_E_IMAGE, "the guest module cannot be used for an image: %s", reason);
}

static isolet_status read_memory(struct reader *section, struct stripped *out)
{
    uint64_t count = reader_number(section);
    if (count != 1 || reader_number(section) > 1)
        return refuse_module("it must have one memory, 32-bit and not shared");
    uint64_t pages = reader_number(section);
    out->memory_size = pages <= WASM_PAGE ? pages * WASM_PAGE : 0;
    return ISOLET_OK;
}

static isolet_status check_globals(struct reader *section)
{
    unsigned mutable = 0;
    for (uint64_t count = reader_number(section); count && !section->failed; count--) {
        uint64_t type = reader_number(section);
        if (reader_number(section) && (++mutable > 1 || type != I32))
            return refuse_module("it has a mutable global besides the stack pointer");
        struct instruction last = {0};
        while (last.opcode != OP_END && instructions_next(section, &last))
            ;
        section->failed |= last.opcode != OP_END;
    }
    return ISOLET_OK;
}

/* The walk knows no other instruction that changes a table or drops a segment. */
static isolet_status check_code(struct reader *section)
{
    struct bodies bodies = bodies_of(*section);
    for (isolet_bytes body; bodies_next(&bodies, &body);) {
        struct reader code = instructions_of(body);
        for (struct instruction each; instructions_next(&code, &each);)
            if (each.opcode == OP_TABLE_SET || code.failed)
                return refuse_module("it has an instruction that may change a table or a segment");
    }
    *section = bodies.section;
    return ISOLET_OK;
}

static isolet_status move_data(struct reader *section, struct stripped *out)
{
    for (uint64_t count = reader_number(section); count && !section->failed; count--) {
        uint64_t mode = reader_number(section);
        if (mode != 0 || reader_number(section) != OP_I32_CONST)
            return refuse_module("it has a data segment without a fixed address");
        buffer_put_number(&out->data, reader_number(section));
        reader_number(section);
        buffer_put_field(&out->data, reader_field(section));
    }
    return ISOLET_OK;
}

static isolet_status read_section(uint64_t id, struct reader *section, struct stripped *out)
{
    switch (id) {
    case SECTION_MEMORY:
        return read_memory(section, out);
    case SECTION_GLOBAL:
        return check_globals(section);
    case SECTION_START:
        return refuse_module("it has a start function");
    case SECTION_CODE:
        return check_code(section);
    case SECTION_DATA:
        return move_data(section, out);
    default:
        return ISOLET_OK;
    }
}

isolet_status strip_module(isolet_bytes wasm, struct stripped *out)
{
    *out = (struct stripped){TRUSTED_BUFFER, TRUSTED_BUFFER, 0};
    struct reader sections = sections_of(wasm);
    if (sections.failed)
        return refuse_module("it is not WebAssembly");
    buffer_put_bytes(&out->module, WASM_HEADER);
    for (struct section section; sections_next(&sections, &section);) {
        struct reader content = section.content;
        TRY(read_section(section.id, &content, out));
        if (content.failed)
            return refuse_module("it is cut short");
        if (section.id != SECTION_DATA && section.id != SECTION_DATA_COUNT)
            section_put(&out->module, section.id, section.content.rest);
    }
    if (!out->memory_size)
        return refuse_module("it has no memory");
    TRY(buffer_check(&out->data, "the guest's data"));
    return buffer_check(&out->module, "the guest module");
}
