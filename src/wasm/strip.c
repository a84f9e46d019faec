#include "wasm/strip.h"

#include "base/error.h"
#include "wasm/opcodes.h"

enum { I32 = 0x7f, WASM_PAGE = 1 << 16 };

static isolet_status refuse(const char *reason)
{
    return fail(ISOLET_E_IMAGE, "the guest module cannot be used for an image: %s", reason);
}

static isolet_status read_memory(struct reader *section, struct stripped *out)
{
    uint64_t count = reader_number(section);
    if (count != 1 || reader_number(section) > 1)
        return refuse("it must have one memory, 32-bit and not shared");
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
            return refuse("it has a mutable global besides the stack pointer");
        while (opcode_read(section) != OP_END && !section->failed)
            ;
    }
    return ISOLET_OK;
}

/* opcode_read knows no other instruction that changes a table or drops a segment. */
static isolet_status check_code(struct reader *section)
{
    for (uint64_t count = reader_number(section); count && !section->failed; count--) {
        struct reader body = opcodes_of(reader_field(section));
        while (body.rest.size)
            if (opcode_read(&body) == OP_TABLE_SET || body.failed)
                return refuse("it has an instruction that may change a table or a segment");
    }
    return ISOLET_OK;
}

static isolet_status move_data(struct reader *section, struct stripped *out)
{
    for (uint64_t count = reader_number(section); count && !section->failed; count--) {
        uint64_t mode = reader_number(section);
        if (mode != 0 || reader_number(section) != OP_I32_CONST)
            return refuse("it has a data segment without a fixed address");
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
        return refuse("it has a start function");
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
    *out = (struct stripped){BUFFER(SIZE_MAX), BUFFER(SIZE_MAX), 0};
    struct reader file = {wasm, false};
    isolet_bytes header = reader_take(&file, 8);
    if (!bytes_equal(header, LITERAL(WASM_HEADER)))
        return refuse("it is not WebAssembly");
    buffer_put_bytes(&out->module, header);
    while (file.rest.size) {
        uint64_t id = reader_number(&file);
        isolet_bytes content = reader_field(&file);
        struct reader section = {content, file.failed};
        TRY(read_section(id, &section, out));
        if (section.failed)
            return refuse("it is cut short");
        if (id != SECTION_DATA && id != SECTION_DATA_COUNT) {
            buffer_put_number(&out->module, id);
            buffer_put_field(&out->module, content);
        }
    }
    if (!out->memory_size)
        return refuse("it has no memory");
    TRY(buffer_check(&out->data, "the guest's data"));
    return buffer_check(&out->module, "the guest module");
}
