/* The profile of branches: its text, and the hints that it becomes. */
#include "runs.h"

#include "wasm/rewrite.h"
#include "wasm/walk.h"

#include <wasmtime.h>

/* No locals; then i32.const and br_if, twice. */
#define BODY LITERAL("\0\x41\x01\x0d\0\x41\x02\x0d\0\x0b")

static void a_shape_depends_on_the_opcodes_alone(void **state)
{
    (void)state;
    assert_int_equal(branches_shape(BODY), branches_shape(LITERAL("\0\x41\x80\x01\x0d\0\x41\x07\x0d\0\x0b")));
    assert_int_not_equal(branches_shape(BODY), branches_shape(LITERAL("\0\x41\x01\x0d\0\x41\x02\x1a\x0b")));
}

static void put_profile(struct buffer *profile, const char *line)
{
    buffer_printf(profile, "# title\n00000000 ttt\n" BRANCHES_SHAPE_FORMAT " %s", branches_shape(BODY), line);
}

static void a_line_gives_each_way_in_turn(void **state)
{
    static const char *const cases[][2] = {
        {"tn", "tn............"}, {"1t10nn", ".t..........nn"}, {"n\n11111111 t", "n............."},
        {"", ".............."},   {"t?n", "t............."},    {"99999999999999999999t", ".............."},
    };
    (void)state;
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct buffer profile = BUFFER(SIZE_MAX);
        put_profile(&profile, cases[i][0]);
        struct branches branches = branches_of(buffer_bytes(&profile), BODY);
        for (const char *expected = cases[i][1]; *expected; expected++)
            assert_int_equal("nt."[branches_next(&branches)], *expected);
        branches = branches_of(buffer_bytes(&profile), LITERAL("\0\x0b"));
        assert_int_equal(branches_next(&branches), WAY_UNKNOWN);
        buffer_clear(&profile);
    }
}

static void each_way_becomes_a_hint_at_its_branch(void **state)
{
    static const char text[] = "(module (memory 1) (func (br_if 0 (i32.const 1)) (br_if 0 (i32.const 2))))";
    struct buffer module = BUFFER(SIZE_MAX);
    struct buffer section = BUFFER(SIZE_MAX);
    struct buffer polled = BUFFER(SIZE_MAX);
    wasm_byte_vec_t wasm;
    (void)state;
    assert_null(wasmtime_wat2wasm(text, strlen(text), &wasm));
    buffer_put(&module, wasm.data, wasm.size);
    buffer_put_field(&section, BRANCHES_SECTION);
    put_profile(&section, "nt");
    buffer_put_number(&module, SECTION_CUSTOM);
    buffer_put_field(&module, buffer_bytes(&section));
    assert_works(polls_insert(buffer_bytes(&module), &polled));
    /* One function, number 1, with two hints of a byte each: 0 at offset 3, and 1 at offset 7. */
    isolet_bytes hints = LITERAL("metadata.code.branch_hint\1\1\2\3\1\0\7\1\1");
    assert_non_null(memmem(polled.data, polled.size, hints.data, hints.size));
    wasm_byte_vec_delete(&wasm);
    buffer_clear(&module);
    buffer_clear(&section);
    buffer_clear(&polled);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_shape_depends_on_the_opcodes_alone),
        cmocka_unit_test(a_line_gives_each_way_in_turn),
        cmocka_unit_test(each_way_becomes_a_hint_at_its_branch),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
