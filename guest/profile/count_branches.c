/* count-branches OUT.wasm <GUEST.wasm
 * Runs on the host. Makes a guest count both ways of each branch, and prints each function's shape and its
 * number of branches. The counts are pairs of 32 bits from address 0, the far end of the guest's stack. */
#include "wasm/rewrite.h"
#include "wasm/walk.h"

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

static void put_counted(void *unused, uint64_t number, isolet_bytes original, struct buffer *body)
{
    (void)unused, (void)number;
    struct reader code = instructions_of(original);
    unsigned branches = 0;
    for (struct instruction each; instructions_next(&code, &each);) {
        if (opcode_is_conditional(each.opcode)) {
            /* if (result i32); count; i32.const 1; else; count; i32.const 0; end */
            buffer_put_bytes(body, LITERAL("\x04\x7f"));
            put_count(body);
            buffer_put_bytes(body, LITERAL("\x41\x01\x05"));
            put_count(body);
            buffer_put_bytes(body, LITERAL("\x41\x00\x0b"));
            branches++;
        }
        buffer_put_bytes(body, each.bytes);
    }
    printf(BRANCHES_SHAPE_FORMAT " %u\n", branches_shape(original), branches);
}

int main(int count, char **arguments)
{
    static struct buffer guest = {.ceiling = SIZE_MAX}, code = {.ceiling = SIZE_MAX},
                         out = {.ceiling = SIZE_MAX};
    char chunk[BUFSIZ];
    while (!feof(stdin) && !ferror(stdin))
        buffer_put(&guest, chunk, fread(chunk, 1, sizeof chunk, stdin));
    struct reader sections = sections_of(buffer_bytes(&guest));
    buffer_put_bytes(&out, WASM_HEADER);
    for (struct section section; sections_next(&sections, &section);) {
        if (section.id == SECTION_CODE)
            bodies_rewrite(section.content, put_counted, NULL, &code);
        section_put(&out, section.id,
                    section.id == SECTION_CODE ? buffer_bytes(&code) : section.content.rest);
    }
    bool failed = ferror(stdin) || sections.failed || guest.status || code.status || out.status;
    FILE *written = count == 2 && !failed ? fopen(arguments[1], "wbe") : NULL;
    if (!written)
        return 1;
    size_t size = fwrite(out.data, 1, out.size, written);
    return fclose(written) != 0 || size != out.size;
}
