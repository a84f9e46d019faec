#include "wasm/polls.h"

#include "base/error.h"
#include "wasm/branches.h"
#include "wasm/opcodes.h"

#include <stdlib.h>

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
    isolet_bytes sections[SECTION_COUNT];
    isolet_bytes profile;
    uint64_t imported, count;
    struct function *functions;
    struct buffer hints;
    bool failed;
};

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

static void weigh(const struct pass *pass, struct function *function, unsigned depth)
{
    function->is_seen = true;
    for (struct reader code = opcodes_of(function->body); code.rest.size; function->weight++) {
        struct reader at = code;
        if (opcode_read(&code) != OP_CALL)
            continue;
        reader_take(&at, 1);
        struct function *called = callee(pass, reader_number(&at));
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
static bool may_go_back(uint32_t opcode, struct reader at, const struct buffer *blocks)
{
    if (opcode < OP_BR || opcode > OP_BR_TABLE)
        return false;
    reader_take(&at, 1);
    for (uint64_t labels = opcode == OP_BR_TABLE ? reader_number(&at) + 1 : 1; labels; labels--) {
        uint64_t depth = reader_number(&at);
        if (depth < blocks->size && blocks->data[blocks->size - 1 - depth] == OP_LOOP)
            return true;
    }
    return false;
}

static void put_function(struct pass *pass, uint64_t number, struct buffer *out)
{
    isolet_bytes original = pass->functions[number].body;
    struct buffer body = BUFFER(SIZE_MAX);
    struct hints hints = {BUFFER(SIZE_MAX), 0};
    struct buffer blocks = BUFFER(SIZE_MAX);
    struct branches branches = branches_of(pass->profile, original);
    struct reader code = opcodes_of(original);
    buffer_put(&body, original.data, original.size - code.rest.size);
    for (bool is_due = false; code.rest.size;) {
        struct reader at = code;
        uint32_t opcode = opcode_read(&code);
        if (is_due || may_go_back(opcode, at, &blocks))
            put_poll(pass, &body, &hints);
        if (opcode_is_conditional(opcode))
            put_hint(&hints, &body, branches_next(&branches));
        buffer_put_bytes(&body, reader_take(&at, opcode == OP_CALL ? 1 : at.rest.size - code.rest.size));
        is_due = opcode == OP_CALL_INDIRECT || opcode == OP_MEMORY_COPY || opcode == OP_MEMORY_FILL;
        if (opcode == OP_CALL) {
            uint64_t index = reader_number(&at);
            const struct function *called = callee(pass, index);
            buffer_put_number(&body, renumber(pass, index));
            is_due = !called || called->is_polled;
        } else if (opcode >= OP_BLOCK && opcode <= OP_IF) {
            buffer_put(&blocks, &(char){(char)opcode}, 1);
        } else if (opcode == OP_END && blocks.size && !blocks.status) {
            buffer_truncate(&blocks, blocks.size - 1);
        }
    }
    buffer_put_field(out, buffer_bytes(&body));
    buffer_put_number(&pass->hints, renumber(pass, pass->imported + number));
    buffer_put_number(&pass->hints, hints.count);
    buffer_put_bytes(&pass->hints, buffer_bytes(&hints.entries));
    out->status = out->status ?: body.status ?: hints.entries.status ?: blocks.status;
    pass->failed |= code.failed;
    buffer_clear(&body);
    buffer_clear(&hints.entries);
    buffer_clear(&blocks);
}

static struct reader open_section(const struct pass *pass, enum section id, uint64_t *count)
{
    struct reader reader = {pass->sections[id], false};
    *count = reader.rest.size ? reader_number(&reader) : 0;
    return reader;
}

/* Copies the section, with room in its count for one more entry, which the caller appends. */
static uint64_t put_longer(const struct pass *pass, enum section id, struct buffer *out)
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
        pass->failed = reader_number(&elements) != 0 || opcode_read(&elements) != OP_I32_CONST ||
                       reader_number(&elements) != OP_END;
        uint64_t length = reader_number(&elements);
        buffer_put(out, start.rest.data, start.rest.size - elements.rest.size);
        for (; length && !elements.failed; length--)
            buffer_put_number(out, renumber(pass, reader_number(&elements)));
    }
}

static void put_content(struct pass *pass, enum section id, struct buffer *out)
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
        buffer_put_number(out, pass->count);
        for (uint64_t i = 0; i < pass->count; i++)
            put_function(pass, i, out);
        break;
    case SECTION_START:
        pass->failed |= pass->sections[id].size > 0;
        break;
    default:
        buffer_put_bytes(out, pass->sections[id]);
    }
}

static void put_section(struct buffer *out, enum section id, struct buffer *content)
{
    if (content->size) {
        buffer_put_number(out, id);
        buffer_put_field(out, buffer_bytes(content));
    }
    out->status = out->status ?: content->status;
    buffer_clear(content);
}

static isolet_status read_module(struct pass *pass, struct reader *file)
{
    while (file->rest.size) {
        uint64_t id = reader_number(file);
        isolet_bytes content = reader_field(file);
        pass->failed |= id > SECTION_CODE;
        pass->sections[id % SECTION_COUNT] = content;
        struct reader named = {content, false};
        if (id == SECTION_CUSTOM && bytes_equal(reader_field(&named), BRANCHES_SECTION))
            pass->profile = named.rest;
    }
    struct reader imports = open_section(pass, SECTION_IMPORT, &pass->imported);
    for (uint64_t i = 0; i < pass->imported && !pass->failed; i++) {
        reader_field(&imports);
        reader_field(&imports);
        pass->failed = reader_number(&imports) != 0; /* not a function */
        reader_number(&imports);
    }
    struct reader code = open_section(pass, SECTION_CODE, &pass->count);
    pass->functions = calloc(pass->count + 1, sizeof *pass->functions);
    if (!pass->functions)
        return fail_nomem();
    for (uint64_t i = 0; i < pass->count; i++)
        pass->functions[i].body = reader_field(&code);
    return ISOLET_OK;
}

isolet_status polls_insert(isolet_bytes module, struct buffer *out)
{
    struct pass pass = {.hints = BUFFER(SIZE_MAX)};
    struct reader file = {module, false};
    buffer_put_bytes(out, reader_take(&file, sizeof WASM_HEADER - 1));
    TRY(read_module(&pass, &file));
    for (uint64_t i = 0; i < pass.count; i++)
        if (!pass.functions[i].is_seen)
            weigh(&pass, &pass.functions[i], 0);
    for (enum section id = SECTION_TYPE; id <= SECTION_CODE && !pass.failed; id++) {
        struct buffer content = BUFFER(SIZE_MAX);
        put_content(&pass, id, &content);
        put_section(out, SECTION_CUSTOM, &pass.hints);
        put_section(out, id, &content);
    }
    free(pass.functions);
    if (pass.failed)
        return fail(ISOLET_E_IMAGE, "the image's module uses a feature that a guest may not");
    return buffer_check(out, "the guest module");
}
