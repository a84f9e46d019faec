/* Rewrites the Python guest's module. rewrite.h says what each pass leaves. */
#include "wasm/rewrite.h"

#include "wasm/walk.h"

#include <stdio.h>
#include <stdlib.h>

/* ---- For an image ---- */

/* Checks that a guest module keeps all of its state in its memory, and takes its data segments out. */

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

/* ---- Hints for branches ---- */

uint32_t branches_shape(isolet_bytes body)
{
    uint64_t shape = 0;
    struct instruction each;
    for (struct reader code = instructions_of(body); instructions_next(&code, &each);)
        shape = checksum_of((isolet_bytes){(const char *)&each.opcode, sizeof each.opcode}, shape);
    return (uint32_t)shape;
}

struct branches branches_of(isolet_bytes profile, isolet_bytes body)
{
    char key[sizeof "\n01234567 "];
    size_t size = (size_t)snprintf(key, sizeof key, "\n" BRANCHES_SHAPE_FORMAT " ", branches_shape(body));
    const char *line = profile.size ? memmem(profile.data, profile.size, key, size) : NULL;
    if (!line)
        return (struct branches){0};
    return (struct branches){.rest = {line + size, profile.size - size - (size_t)(line - profile.data)}};
}

static bool take_one_of(isolet_bytes *rest, char first, char last)
{
    if (!rest->size || *rest->data < first || *rest->data > last)
        return false;
    *rest = (isolet_bytes){rest->data + 1, rest->size - 1};
    return true;
}

enum way branches_next(struct branches *branches)
{
    while (take_one_of(&branches->rest, '0', '9'))
        branches->unknown = 10 * branches->unknown + (uint64_t)(branches->rest.data[-1] - '0');
    if (branches->unknown) {
        branches->unknown--;
        return WAY_UNKNOWN;
    }
    if (take_one_of(&branches->rest, 't', 't'))
        return WAY_TAKEN;
    return take_one_of(&branches->rest, 'n', 'n') ? WAY_NOT_TAKEN : WAY_UNKNOWN;
}

/* ---- Polls ---- */

/* The pass that adds polls to a module; rewrite.h says where they go. It first weighs each function, to find
 * the direct calls that need one. Then it writes the module again with a second memory, one more import, and
 * hints for its branches. The import takes a function number, so all later numbers go up by one. */

enum {
    /* Instructions that a direct call may run without a poll after it; about 30 microseconds' worth. */
    LIGHT = 100000,
    DEPTH_MAX = 256,
};

/* i32.const 0; i32.load8_u from memory 1. Then come `if`, the call and `end`. */
#define READ_FLAG LITERAL("\x41\x00\x2d\x40\x01\x00")

struct function {
    isolet_bytes body;
    uint64_t weight; /* its instructions, and those of the calls that no poll follows */
    bool is_seen, is_weighed, is_polled;
};

struct pass {
    struct reader sections[SECTION_COUNT];
    isolet_bytes profile;
    uint64_t imported, count;
    struct function *functions;
    struct buffer hints;
    bool failed;
};

/* ---- Weighing ---- */

/* The function that a call names, unless it is imported. */
static struct function *callee(const struct pass *pass, uint64_t index)
{
    return index >= pass->imported && index - pass->imported < pass->count
               ? &pass->functions[index - pass->imported]
               : NULL;
}

/* The import for ticks comes after the module's own. */
static uint64_t renumber(const struct pass *pass, uint64_t index)
{
    return index + (index >= pass->imported);
}

/* A function that is seen but not yet weighed is in a recursion, and one past DEPTH_MAX may be. Calls of
 * those are polled, and so are calls of a heavy one. */
static void weigh(const struct pass *pass, struct function *function, unsigned depth)
{
    function->is_seen = true;
    struct reader code = instructions_of(function->body);
    for (struct instruction each; instructions_next(&code, &each); function->weight++) {
        if (each.opcode != OP_CALL)
            continue;
        struct function *called = callee(pass, reader_number(&each.immediates));
        if (called && !called->is_seen && depth < DEPTH_MAX)
            weigh(pass, called, depth + 1);
        if (called && !called->is_weighed)
            called->is_polled = true;
        if (called && !called->is_polled)
            function->weight += called->weight;
    }
    function->is_weighed = true;
    function->is_polled |= function->weight > LIGHT;
}

/* ---- Rewriting a function ---- */

/* One function's entries in the standard section of branch hints. */
struct hints {
    struct buffer entries;
    uint64_t count;
};

/* For the branch that comes next in `body`. */
static void put_hint(struct hints *hints, const struct buffer *body, enum way way)
{
    if (way == WAY_UNKNOWN)
        return;
    buffer_put_number(&hints->entries, body->size);
    buffer_put_field(&hints->entries, (isolet_bytes){&(char){(char)way}, 1});
    hints->count++;
}

/* The hint keeps the call out of the way of the code around it. */
static void put_poll(const struct pass *pass, struct buffer *body, struct hints *hints)
{
    buffer_put_bytes(body, READ_FLAG);
    put_hint(hints, body, WAY_NOT_TAKEN);
    buffer_put_bytes(body, LITERAL("\x04\x40\x10"));
    buffer_put_number(body, pass->imported);
    buffer_put_bytes(body, LITERAL("\x0b"));
}

/* `blocks` has the opcode of each block that is open, the innermost last. */
static bool may_go_back(struct instruction branch, const struct buffer *blocks)
{
    if (branch.opcode < OP_BR || branch.opcode > OP_BR_TABLE)
        return false;
    uint64_t labels = branch.opcode == OP_BR_TABLE ? reader_number(&branch.immediates) + 1 : 1;
    for (; labels; labels--) {
        uint64_t depth = reader_number(&branch.immediates);
        if (depth < blocks->size && blocks->data[blocks->size - 1 - depth] == OP_LOOP)
            return true;
    }
    return false;
}

/* Copies an instruction, and says whether a poll must follow it. */
static bool put_instruction(const struct pass *pass, struct instruction each, struct buffer *body)
{
    if (each.opcode != OP_CALL) {
        buffer_put_bytes(body, each.bytes);
        return each.opcode == OP_CALL_INDIRECT || each.opcode == OP_MEMORY_COPY ||
               each.opcode == OP_MEMORY_FILL;
    }
    uint64_t index = reader_number(&each.immediates);
    const struct function *called = callee(pass, index);
    buffer_put_number(body, OP_CALL);
    buffer_put_number(body, renumber(pass, index));
    return !called || called->is_polled;
}

static void put_function(void *context, uint64_t number, isolet_bytes original, struct buffer *body)
{
    struct pass *pass = context;
    struct hints hints = {TRUSTED_BUFFER, 0};
    struct buffer blocks = TRUSTED_BUFFER;
    struct branches branches = branches_of(pass->profile, original);
    struct reader code = instructions_of(original);
    bool is_due = false;
    for (struct instruction each; instructions_next(&code, &each);) {
        if (is_due || each.opcode == OP_THROW || each.opcode == OP_THROW_REF || may_go_back(each, &blocks))
            put_poll(pass, body, &hints);
        if (opcode_is_conditional(each.opcode))
            put_hint(&hints, body, branches_next(&branches));
        is_due = put_instruction(pass, each, body);
        if (opcode_opens_block(each.opcode))
            buffer_put_number(&blocks, each.opcode);
        else if (each.opcode == OP_END && blocks.size && !blocks.status)
            buffer_truncate(&blocks, blocks.size - 1);
    }
    buffer_put_number(&pass->hints, renumber(pass, pass->imported + number));
    buffer_put_number(&pass->hints, hints.count);
    buffer_put_bytes(&pass->hints, buffer_bytes(&hints.entries));
    body->status = body->status ?: hints.entries.status ?: blocks.status;
    pass->failed |= code.failed;
    buffer_clear(&hints.entries);
    buffer_clear(&blocks);
}

/* ---- Rewriting the sections ---- */

static const enum section_id section_order[] = {
    SECTION_TYPE,   SECTION_IMPORT, SECTION_FUNCTION, SECTION_TABLE,   SECTION_MEMORY, SECTION_TAG,
    SECTION_GLOBAL, SECTION_EXPORT, SECTION_START,    SECTION_ELEMENT, SECTION_CODE,
};

static struct reader open_section(const struct pass *pass, enum section_id id, uint64_t *count)
{
    struct reader reader = pass->sections[id];
    *count = reader.rest.size ? reader_number(&reader) : 0;
    return reader;
}

/* Copies the section, with room in its count for one more entry, which the caller appends. */
static uint64_t put_longer(const struct pass *pass, enum section_id id, struct buffer *out)
{
    uint64_t count = 0;
    isolet_bytes entries = open_section(pass, id, &count).rest;
    buffer_put_number(out, count + 1);
    buffer_put_bytes(out, entries);
    return count;
}

static void put_exports(const struct pass *pass, struct buffer *out)
{
    uint64_t count = 0;
    struct reader exports = open_section(pass, SECTION_EXPORT, &count);
    for (buffer_put_number(out, count); count; count--) {
        buffer_put_field(out, reader_field(&exports));
        uint64_t kind = reader_number(&exports);
        uint64_t index = reader_number(&exports);
        buffer_put_number(out, kind);
        buffer_put_number(out, kind == 0 ? renumber(pass, index) : index);
    }
}

static void put_elements(struct pass *pass, struct buffer *out)
{
    uint64_t count = 0;
    struct reader elements = open_section(pass, SECTION_ELEMENT, &count);
    for (buffer_put_number(out, count); count && !pass->failed; count--) {
        struct reader start = elements;
        struct instruction offset;
        pass->failed = reader_number(&elements) != 0 || !instructions_next(&elements, &offset) ||
                       offset.opcode != OP_I32_CONST || reader_number(&elements) != OP_END;
        uint64_t length = reader_number(&elements);
        buffer_put(out, start.rest.data, start.rest.size - elements.rest.size);
        for (; length && !elements.failed; length--)
            buffer_put_number(out, renumber(pass, reader_number(&elements)));
    }
}

static void put_content(struct pass *pass, enum section_id id, struct buffer *out)
{
    uint64_t types = 0;
    switch (id) {
    case SECTION_TYPE:
        put_longer(pass, id, out);
        buffer_put_bytes(out, LITERAL("\x60\x00\x00"));
        break;
    case SECTION_IMPORT:
        put_longer(pass, id, out);
        open_section(pass, SECTION_TYPE, &types);
        buffer_put_bytes(out, LITERAL("\5clock\4tick\0"));
        buffer_put_number(out, types);
        break;
    case SECTION_MEMORY:
        pass->failed |= put_longer(pass, id, out) != 1;
        buffer_put_bytes(out, LITERAL("\1\1\1"));
        break;
    case SECTION_EXPORT:
        put_exports(pass, out);
        break;
    case SECTION_ELEMENT:
        put_elements(pass, out);
        break;
    case SECTION_CODE:
        buffer_put_field(&pass->hints, LITERAL("metadata.code.branch_hint"));
        buffer_put_number(&pass->hints, pass->count);
        bodies_rewrite(pass->sections[id], put_function, pass, out);
        break;
    case SECTION_START:
        pass->failed |= pass->sections[id].rest.size > 0;
        break;
    default:
        buffer_put_bytes(out, pass->sections[id].rest);
    }
}

static void flush_section(struct buffer *out, enum section_id id, struct buffer *content)
{
    if (content->size)
        section_put(out, id, buffer_bytes(content));
    out->status = out->status ?: content->status;
    buffer_clear(content);
}

static isolet_status index_module(struct pass *pass, isolet_bytes module)
{
    struct reader sections = sections_of(module);
    for (struct section section; sections_next(&sections, &section);) {
        pass->failed |= section.id > SECTION_CODE && section.id != SECTION_TAG;
        pass->sections[section.id % SECTION_COUNT] = section.content;
        if (section.id == SECTION_CUSTOM && bytes_equal(reader_field(&section.content), BRANCHES_SECTION))
            pass->profile = section.content.rest;
    }
    struct reader imports = open_section(pass, SECTION_IMPORT, &pass->imported);
    for (uint64_t i = 0; i < pass->imported && !pass->failed; i++) {
        reader_field(&imports);
        reader_field(&imports);
        pass->failed = reader_number(&imports) != 0; /* not a function */
        reader_number(&imports);
    }
    struct bodies bodies = bodies_of(pass->sections[SECTION_CODE]);
    pass->count = bodies.left;
    pass->functions = calloc(pass->count + 1, sizeof *pass->functions);
    if (!pass->functions)
        return fail_nomem();
    for (struct function *function = pass->functions; bodies_next(&bodies, &function->body);)
        function++;
    return ISOLET_OK;
}

isolet_status polls_insert(isolet_bytes module, struct buffer *out)
{
    struct pass pass = {.hints = TRUSTED_BUFFER};
    buffer_put_bytes(out, WASM_HEADER);
    TRY(index_module(&pass, module));
    for (uint64_t i = 0; i < pass.count; i++)
        if (!pass.functions[i].is_seen)
            weigh(&pass, &pass.functions[i], 0);
    for (size_t i = 0; i < COUNT_OF(section_order) && !pass.failed; i++) {
        enum section_id id = section_order[i];
        struct buffer content = TRUSTED_BUFFER;
        put_content(&pass, id, &content);
        flush_section(out, SECTION_CUSTOM, &pass.hints);
        flush_section(out, id, &content);
    }
    free(pass.functions);
    if (pass.failed)
        return fail(ISOLET_E_IMAGE, "the image's module uses a feature that a guest may not");
    return buffer_check(out, "the guest module");
}
