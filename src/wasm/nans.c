/* The pass of nans.h. A function that computes with floats gets three more locals of each type, for the two
 * operands and the result. */
#include "wasm/nans.h"

#include "wasm/walk.h"

enum { OP_LOCAL_GET = 0x20, OP_LOCAL_SET = 0x21, OP_LOCAL_TEE = 0x22, F32 = 0x7d, F64 = 0x7c, V128 = 0x7b };
enum temporary { LEFT, RIGHT, RESULT, TEMPORARIES };

#define SIMD(number) PREFIXED(0xfd, number)
#define NAN_32 "\0\0\xc0\xff"
#define NAN_64 "\0\0\0\0\0\0\xf8\xff"

/* In each family the square root is followed by +, -, * and /; and == by !=. */
static const struct family {
    uint32_t square_root, equals, either, choose, constant;
    uint8_t type;
    const char *nan;
    size_t size;
} families[] = {
    {0x91, 0x5b, 0x72, 0x1b, 0x43, F32, NAN_32, 4},
    {0x9f, 0x61, 0x72, 0x1b, 0x44, F64, NAN_64, 8},
    {SIMD(227), SIMD(65), SIMD(80), SIMD(82), SIMD(12), V128, NAN_32 NAN_32 NAN_32 NAN_32, 16},
    {SIMD(239), SIMD(71), SIMD(80), SIMD(82), SIMD(12), V128, NAN_64 NAN_64, 16},
};

struct pass {
    struct buffer parameters; /* a uint64_t for each type: how many it has */
    struct reader types;      /* of the functions that are still to come */
    bool failed;
};

static const struct family *family_of(uint32_t opcode)
{
    for (size_t i = 0; i < COUNT_OF(families); i++)
        if (opcode - families[i].square_root <= 4)
            return &families[i];
    return NULL;
}

static void put_opcode(struct buffer *body, uint32_t opcode)
{
    buffer_put(body, &(uint8_t){(uint8_t)(opcode >> 16 ?: opcode)}, 1);
    if (opcode >> 16)
        buffer_put_number(body, opcode & UINT16_MAX);
}

static void put_local(struct buffer *body, uint32_t opcode, uint64_t local)
{
    put_opcode(body, opcode);
    buffer_put_number(body, local);
}

static void compare_with_itself(struct buffer *body, uint64_t local, uint32_t opcode)
{
    put_local(body, OP_LOCAL_GET, local);
    put_local(body, OP_LOCAL_GET, local);
    put_opcode(body, opcode);
}

/* result == result || left != left || right != right ? result : x86's NaN */
static void put_settled(struct buffer *body, struct instruction each, const struct family *family,
                        uint64_t first)
{
    bool has_right = each.opcode != family->square_root;
    if (has_right)
        put_local(body, OP_LOCAL_SET, first + RIGHT);
    put_local(body, OP_LOCAL_TEE, first + LEFT);
    if (has_right)
        put_local(body, OP_LOCAL_GET, first + RIGHT);
    buffer_put_bytes(body, each.bytes);
    put_local(body, OP_LOCAL_TEE, first + RESULT);
    put_opcode(body, family->constant);
    buffer_put(body, family->nan, family->size);
    compare_with_itself(body, first + RESULT, family->equals);
    for (uint64_t operand = LEFT; operand <= (has_right ? RIGHT : LEFT); operand++) {
        compare_with_itself(body, first + operand, family->equals + 1);
        put_opcode(body, family->either);
    }
    put_opcode(body, family->choose);
}

static bool has_arithmetic(isolet_bytes original)
{
    struct instruction each;
    for (struct reader code = instructions_of(original); instructions_next(&code, &each);)
        if (family_of(each.opcode))
            return true;
    return false;
}

/* Writes the locals anew, with the temporaries, and returns how many there were before. */
static uint64_t put_locals(isolet_bytes original, struct buffer *body)
{
    struct reader locals = {original, false};
    uint64_t groups = reader_number(&locals);
    uint64_t count = 0;
    buffer_truncate(body, 0);
    buffer_put_number(body, groups + COUNT_OF(families));
    for (; groups; groups--) {
        uint64_t length = reader_number(&locals);
        buffer_put_number(body, length);
        buffer_put_bytes(body, reader_take(&locals, 1));
        count += length;
    }
    for (size_t i = 0; i < COUNT_OF(families); i++)
        buffer_put(body, (uint8_t[]){TEMPORARIES, families[i].type}, 2);
    return count;
}

static void put_function(void *context, uint64_t number, isolet_bytes original, struct buffer *body)
{
    struct pass *pass = context;
    uint64_t type = reader_number(&pass->types);
    (void)number;
    pass->failed |= type >= pass->parameters.size / sizeof(uint64_t);
    if (pass->failed || !has_arithmetic(original)) {
        buffer_put_bytes(body, instructions_of(original).rest);
        return;
    }
    uint64_t first = ((const uint64_t *)pass->parameters.data)[type] + put_locals(original, body);
    struct reader code = instructions_of(original);
    for (struct instruction each; instructions_next(&code, &each);) {
        const struct family *family = family_of(each.opcode);
        if (family)
            put_settled(body, each, family, first + TEMPORARIES * (uint64_t)(family - families));
        else
            buffer_put_bytes(body, each.bytes);
    }
    pass->failed |= code.failed;
}

/* Each type is a byte for its form, and then two fields with a byte for each parameter and result. */
static void read_types(struct pass *pass, struct reader section)
{
    for (uint64_t count = reader_number(&section); count && !section.failed; count--) {
        reader_take(&section, 1);
        buffer_put(&pass->parameters, &(uint64_t){reader_field(&section).size}, sizeof(uint64_t));
        reader_field(&section);
    }
    pass->failed |= section.failed || pass->parameters.status;
}

isolet_status nans_settle(isolet_bytes module, struct buffer *out)
{
    struct pass pass = {.parameters = TRUSTED_BUFFER};
    struct buffer code = TRUSTED_BUFFER;
    struct reader sections = sections_of(module);
    buffer_put_bytes(out, WASM_HEADER);
    for (struct section section; sections_next(&sections, &section);) {
        if (section.id == SECTION_TYPE)
            read_types(&pass, section.content);
        if (section.id == SECTION_FUNCTION) {
            pass.types = section.content;
            reader_number(&pass.types);
        }
        if (section.id == SECTION_CODE)
            bodies_rewrite(section.content, put_function, &pass, &code);
        section_put(out, section.id, section.id == SECTION_CODE ? buffer_bytes(&code) : section.content.rest);
    }
    out->status = out->status ?: code.status;
    buffer_clear(&code);
    buffer_clear(&pass.parameters);
    if (pass.failed)
        return fail(ISOLET_E_IMAGE, "the image's module uses a feature that a guest may not");
    return buffer_check(out, "the guest module");
}
