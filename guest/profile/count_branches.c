/* count-branches OUT.wasm <GUEST.wasm
 * Runs on the host. Makes a guest count both ways of each branch, and prints each function's shape and its
 * number of branches. The counts are pairs of 32 bits from address 0, the far end of the guest's stack. */
#include "wasm/branches.h"
#include "wasm/opcodes.h"

#include <stdio.h>

static uint64_t next_counter;

/* Adds one to a new counter. */
static void put_count(struct buffer *body)
{
    buffer_put_bytes(body, LITERAL("\x41\x00\x41\x00\x28\x02"));
    buffer_put_number(body, next_counter);
    buffer_put_bytes(body, LITERAL("\x41\x01\x6a\x36\x02"));
    buffer_put_number(body, next_counter);
    next_counter += sizeof(uint32_t);
}

static void put_function(isolet_bytes original, struct buffer *out)
{
    struct buffer body = BUFFER(SIZE_MAX);
    struct reader code = opcodes_of(original);
    unsigned branches = 0;
    buffer_put(&body, original.data, original.size - code.rest.size);
    while (code.rest.size) {
        isolet_bytes at = code.rest;
        if (opcode_is_conditional(opcode_read(&code))) {
            /* if (result i32); count; i32.const 1; else; count; i32.const 0; end */
            buffer_put_bytes(&body, LITERAL("\x04\x7f"));
            put_count(&body);
            buffer_put_bytes(&body, LITERAL("\x41\x01\x05"));
            put_count(&body);
            buffer_put_bytes(&body, LITERAL("\x41\x00\x0b"));
            branches++;
        }
        buffer_put(&body, at.data, at.size - code.rest.size);
    }
    printf(BRANCHES_SHAPE_FORMAT " %u\n", branches_shape(original), branches);
    buffer_put_field(out, buffer_bytes(&body));
    out->status = out->status ?: body.status;
    buffer_clear(&body);
}

static void put_code(struct reader section, struct buffer *out)
{
    struct buffer code = BUFFER(SIZE_MAX);
    uint64_t count = reader_number(&section);
    for (buffer_put_number(&code, count); count && !section.failed; count--)
        put_function(reader_field(&section), &code);
    buffer_put_field(out, buffer_bytes(&code));
    out->status = out->status ?: code.status;
    buffer_clear(&code);
}

int main(int count, char **arguments)
{
    static struct buffer guest = {.ceiling = SIZE_MAX}, out = {.ceiling = SIZE_MAX};
    char chunk[BUFSIZ];
    while (!feof(stdin) && !ferror(stdin))
        buffer_put(&guest, chunk, fread(chunk, 1, sizeof chunk, stdin));
    struct reader file = {buffer_bytes(&guest), guest.status || ferror(stdin)};
    buffer_put_bytes(&out, reader_take(&file, sizeof WASM_HEADER - 1));
    while (file.rest.size) {
        uint64_t id = reader_number(&file);
        isolet_bytes content = reader_field(&file);
        buffer_put_number(&out, id);
        if (id == SECTION_CODE)
            put_code((struct reader){content, false}, &out);
        else
            buffer_put_field(&out, content);
    }
    FILE *written = count == 2 && !file.failed && !out.status ? fopen(arguments[1], "wbe") : NULL;
    if (!written)
        return 1;
    size_t size = fwrite(out.data, 1, out.size, written);
    return fclose(written) != 0 || size != out.size;
}
