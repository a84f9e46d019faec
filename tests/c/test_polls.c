/* No shape of code gets past a time limit, and none can reach the flag that stops it. */
#include "puppet.h"

#define RELEASE "(func (export \"release\") (param i32))"
#define RELEASE_DOES(code) "(func (export \"release\") (param i32) " code ")"
#define TWICE(call) "(if (local.get 0) (then " call call "))"
#define DESCENDS(code) RELEASE_DOES("(call $f)") "(func $f " code "(call $f))"
#define LESS "(i32.sub (local.get 0) (i32.const 1))"

static void assert_stopped(const char *release)
{
    assert_works(puppet_make(RELEASE, release));
    isolet_engine *engine = puppet_engine(ISOLET_RESTORE_RESET, true);
    isolet_session *session = session_in(engine);
    isolet_limits limits = ISOLET_LIMITS_INIT;
    isolet_run_options options = puppet_options(LITERAL(""));
    limits.cpu = 0.02;
    options.limits = &limits;
    assert_outcome(finished(turn_started(session, options)), ISOLET_OUTCOME_CPU, "cpu limit");
    assert_puppet_works(engine);
    isolet_session_free(session);
    isolet_engine_free(engine);
}

static void endless_loops_and_recursions_are_stopped(void **state)
{
    static const char *const shapes[] = {
        RELEASE_DOES("(loop (br 0))"),
        RELEASE_DOES("(loop (block (br_table 1 1 (local.get 0))))"),
        RELEASE_DOES("(i32.const 1) (loop (param i32) (br 0))"),
        RELEASE_DOES("(loop (memory.fill (i32.const 0) (i32.const 0) (i32.const 0x10000)) (br 0))"),
        RELEASE_DOES("(call $f (i32.const 99))") "(func $f (param i32)" TWICE("(call $f " LESS ")") ")",
        RELEASE_DOES("(call $f (i32.const 99))") "(func $f (param i32) (call $g (local.get 0)))"
                                                 "(func $g (param i32)" TWICE("(call $f " LESS ")") ")",
        RELEASE_DOES("(call $f (i32.const 99))") "(table 1 funcref) (elem (i32.const 0) $f)"
                                                 "(func $f (param i32)" TWICE(
                                                     "(call_indirect (param i32) " LESS
                                                     " (i32.const 0))") ")",
    };
    (void)state;
    for (size_t i = 0; i < COUNT_OF(shapes); i++)
        assert_stopped(shapes[i]);
}

/* Polls follow calls, so a descent meets none until the stack is full: far too late if each level is slow. */
static void a_descent_with_slow_steps_is_stopped(void **state)
{
    (void)state;
    assert_stopped(DESCENDS("(memory.fill (i32.const 0) (i32.const 0) (i32.const 0x10000))"));
    assert_stopped(DESCENDS("(memory.copy (i32.const 0) (i32.const 0x8000) (i32.const 0x8000))"));
    assert_stopped(DESCENDS("(drop (call $random_get (i32.const 0) (i32.const 0x400)))"));
}

/* Each function calls the next one twice: no loop, no recursion, and no end in sight. */
static void a_tree_of_calls_is_stopped(void **state)
{
    static const int depths[] = {60, 1000};
    (void)state;
    for (size_t i = 0; i < COUNT_OF(depths); i++) {
        struct buffer text = BUFFER(SIZE_MAX);
        buffer_put_bytes(&text, LITERAL(RELEASE_DOES("(call $f0)")));
        for (int n = 0; n < depths[i]; n++)
            buffer_printf(&text, "(func $f%d (call $f%d) (call $f%d))", n, n + 1, n + 1);
        buffer_printf(&text, "(func $f%d)%c", depths[i], 0);
        assert_stopped(text.data);
        buffer_clear(&text);
    }
}

static void code_that_names_the_flag_or_hides_a_loop_is_refused(void **state)
{
    static const char *const shapes[] = {
        RELEASE_DOES("(i32.store8 1 (i32.const 0) (i32.const 0))"),
        RELEASE_DOES("(memory.fill 1 (i32.const 0) (i32.const 0) (i32.const 1))"),
        RELEASE_DOES("(memory.copy 0 1 (i32.const 0) (i32.const 0) (i32.const 9))"),
        RELEASE_DOES("(drop (memory.grow 1 (i32.const 1)))"),
        "(func $f (export \"release\") (param i32) (return_call $f (local.get 0)))",
    };
    (void)state;
    for (size_t i = 0; i < COUNT_OF(shapes); i++)
        assert_int_equal(puppet_make(RELEASE, shapes[i]), ISOLET_E_IMAGE);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(endless_loops_and_recursions_are_stopped),
        cmocka_unit_test(a_descent_with_slow_steps_is_stopped),
        cmocka_unit_test(a_tree_of_calls_is_stopped),
        cmocka_unit_test(code_that_names_the_flag_or_hides_a_loop_is_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
