/* A guest that throws and catches keeps to its own memory and its limits, and is restored like any other. */
#include "puppet.h"

#include "wasm/code.h"
#include "wasm/rewrite.h"
#include "wasm/walk.h"

/* The step `recurse` runs `code` instead. */
#define RECURSE "end (call $recurse)\n    end unreachable)"
#define STEP_DOES(code)                                                                                      \
    "end (call $step) (return (i32.const 0)) end unreachable)"                                               \
    "(tag $error (param i32)) (tag $link (param exnref))"                                                    \
    "(func $throw (param i32) (throw $error (local.get 0)))"                                                 \
    "(func $step (local $count i32) (local $held exnref) " code ")"
#define CAUGHT(value) "(block (result i32) (try_table (catch $error 0) (call $throw " value ")) unreachable)"
#define COUNTS_TO(end)                                                                                       \
    "(br_if 0 (i32.ne (local.tee $count (i32.add (local.get $count) (i32.const 1))) (i32.const " end ")))"

static isolet_engine *engine_with(const char *step, isolet_restore restore)
{
    assert_works(puppet_make(RECURSE, step));
    return puppet_engine(restore, true);
}

/* Each catch adds what it caught to a word, and there are enough of them for many collections. */
static void a_catch_writes_the_guests_own_memory_and_is_restored(void **state)
{
    static const isolet_restore modes[] = {ISOLET_RESTORE_RESET, ISOLET_RESTORE_COW, ISOLET_RESTORE_COPY};
    static const char step[] = STEP_DOES("(loop (i32.store (i32.const 0x1000) (i32.add " CAUGHT(
        "(i32.const 3)") "(i32.load (i32.const 0x1000))))" COUNTS_TO("200000") ")");
    (void)state;
    for (size_t i = 0; i < COUNT_OF(modes); i++) {
        isolet_engine *engine = engine_with(step, modes[i]);
        for (int round = 0; round < 2; round++) {
            isolet_run *run = puppet_run(engine, "recurse\nload 0x1000");
            assert_steps(run, "0 600000 ");
            assert_value(run, "\"done\"");
        }
        assert_puppet_works(engine);
        isolet_engine_free(engine);
    }
}

/* Wasmtime stores the compiler's settings in the code. */
static bool is_pinned(const char *text)
{
    wasm_byte_vec_t wasm;
    wasm_byte_vec_t code;
    wasmtime_module_t *module = NULL;
    assert_null(wasmtime_wat2wasm(text, strlen(text), &wasm));
    wasm_config_t *config = wasm_config_new();
    code_configure(config, (isolet_bytes){wasm.data, wasm.size});
    wasm_engine_t *engine = wasm_engine_new_with_config(config);
    assert_null(wasmtime_module_new(engine, (const uint8_t *)wasm.data, wasm.size, &module));
    assert_null(wasmtime_module_serialize(module, &code));
    /* A setting is its name, a byte that says it is a Boolean, and its value. */
    static const char setting[] = "enable_pinned_reg\2";
    const char *found = memmem(code.data, code.size, setting, strlen(setting));
    assert_non_null(found);
    bool is_set = found[strlen(setting)];
    wasm_byte_vec_delete(&code);
    wasm_byte_vec_delete(&wasm);
    wasmtime_module_delete(module);
    wasm_engine_delete(engine);
    return is_set;
}

static void only_a_guest_without_exceptions_has_the_pinned_register(void **state)
{
    (void)state;
#ifdef STOCK_WASMTIME
    assert_false(is_pinned("(module (memory 1))"));
#else
    assert_true(is_pinned("(module (memory 1))"));
#endif
    assert_false(is_pinned("(module (memory 1) (tag))"));
}

static void wasmtime_refuses_the_pinned_register_with_exceptions(void **state)
{
    (void)state;
    wasm_config_t *config = wasm_config_new();
    wasmtime_config_cranelift_flag_enable(config, "enable_pinned_reg");
    wasmtime_config_wasm_exceptions_set(config, true);
    wasm_engine_t *engine = wasm_engine_new_with_config(config);
    wasmtime_module_t *module = NULL;
    wasmtime_error_t *error =
        wasmtime_module_new(engine, (const uint8_t *)WASM_HEADER.data, WASM_HEADER.size, &module);
    assert_status(check_wasmtime(error, ISOLET_E_IMAGE, "compiling"), ISOLET_E_IMAGE, "enable_pinned_reg");
    wasm_engine_delete(engine);
}

static void a_guest_without_a_tag_cannot_catch(void **state)
{
    (void)state;
    assert_int_equal(puppet_make(RECURSE, "(block (try_table (catch_all 0)))" RECURSE), ISOLET_E_IMAGE);
}

static void assert_ends(const char *step, double cpu, isolet_outcome outcome, const char *words)
{
    isolet_engine *engine = engine_with(step, ISOLET_RESTORE_RESET);
    isolet_limits limits = ISOLET_LIMITS_INIT;
    isolet_run_options options = puppet_options(LITERAL("recurse"));
    limits.cpu = cpu;
    options.limits = &limits;
    assert_outcome(finished(started(engine, options)), outcome, words);
    assert_puppet_works(engine);
    isolet_engine_free(engine);
}

/* In the first three, no branch goes back: only a catch does. */
static void endless_throws_are_stopped(void **state)
{
    static const char *const steps[] = {
        STEP_DOES("(loop (try_table (catch_all 0) (throw $error (i32.const 0))))"),
        STEP_DOES("(loop (try_table (catch_all 0) (call $throw (i32.const 0))))"),
        STEP_DOES(
            "(block (result exnref) (try_table (catch_all_ref 0) (call $throw (i32.const 0))) unreachable)"
            "(local.set $held) (loop (try_table (catch_all 0) (throw_ref (local.get $held))))"),
        STEP_DOES("(loop (try_table (br 1)))"),
        STEP_DOES("(loop (try_table) (br 0))"),
    };
    (void)state;
    for (size_t i = 0; i < COUNT_OF(steps); i++)
        assert_ends(steps[i], 0.02, ISOLET_OUTCOME_CPU, "cpu limit");
}

/* Wasmtime yields when it collects, which would also end those loops, though later. */
static void a_poll_precedes_a_throw(void **state)
{
    static const char text[] = "(module (memory 1) (tag) (func (throw 0)))";
    static const char tick_end_throw[] = {OP_CALL, 0, OP_END, OP_THROW};
    struct buffer polled = BUFFER(SIZE_MAX);
    wasm_byte_vec_t wasm;
    (void)state;
    assert_null(wasmtime_wat2wasm(text, strlen(text), &wasm));
    assert_works(polls_insert((isolet_bytes){wasm.data, wasm.size}, &polled));
    assert_non_null(memmem(polled.data, polled.size, tick_end_throw, sizeof tick_end_throw));
    wasm_byte_vec_delete(&wasm);
    buffer_clear(&polled);
}

static void an_exception_that_is_not_caught_ends_the_run(void **state)
{
    (void)state;
    assert_ends(STEP_DOES("(call $throw (i32.const 0))"), 10, ISOLET_OUTCOME_CRASH, "exception");
}

/* Each exception holds the one before. */
static void exceptions_cannot_fill_the_hosts_memory(void **state)
{
    (void)state;
    assert_ends(
        STEP_DOES("(loop (block (result exnref) (try_table (catch_all_ref 0) (throw $link (local.get $held)))"
                  "unreachable) (local.set $held)" COUNTS_TO("1000000") ")"),
        60, ISOLET_OUTCOME_CRASH, "");
}

static void an_exception_cannot_be_kept_for_the_next_run(void **state)
{
    static const char *const steps[] = {
        STEP_DOES("") "(global (mut exnref) (ref.null exn))",
        STEP_DOES("(table.set (i32.const 0) (local.get $held))") "(table 1 exnref)",
        STEP_DOES("(table.fill (i32.const 0) (local.get $held) (i32.const 1))") "(table 1 exnref)",
        STEP_DOES("(drop (table.grow (local.get $held) (i32.const 1)))") "(table 1 exnref)",
    };
    (void)state;
    for (size_t i = 0; i < COUNT_OF(steps); i++)
        assert_status(puppet_make(RECURSE, steps[i]), ISOLET_E_IMAGE, "cannot be used for an image");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_catch_writes_the_guests_own_memory_and_is_restored),
        cmocka_unit_test(only_a_guest_without_exceptions_has_the_pinned_register),
        cmocka_unit_test(wasmtime_refuses_the_pinned_register_with_exceptions),
        cmocka_unit_test(a_guest_without_a_tag_cannot_catch),
        cmocka_unit_test(endless_throws_are_stopped),
        cmocka_unit_test(a_poll_precedes_a_throw),
        cmocka_unit_test(an_exception_that_is_not_caught_ends_the_run),
        cmocka_unit_test(exceptions_cannot_fill_the_hosts_memory),
        cmocka_unit_test(an_exception_cannot_be_kept_for_the_next_run),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
