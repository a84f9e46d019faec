/* Guests that break docs/guest-abi.md. Each gets an error, and the next run works. */
#include "base/base.h"
#include "puppet.h"

#define ECHO "`[\"echo\",[1],{}]`"

static isolet_engine *engine;

static void wrong_imports_return_minus_one(void **state)
{
    static const struct {
        const char *script, *steps;
    } cases[] = {
        /* Addresses and lengths. */
        {"call 0x1000000 1 0x1000 99\ncall 0xffffff 2 0x1000 99\ncall -1 2 0x1000 99\ncall 8 -1 0x1000 99",
         "-1 -1 -1 -1 "},
        {"call " ECHO " 0xffffff 99\ncall " ECHO " -4 99\ncall " ECHO " 0x1000 -1", "-1 -1 -1 "},
        {"start 0x1000000 1\nstart -1 -1\nstart 0x80000000 0x80000000", "-1 -1 -1 "},
        {"seed 0xffffe1\nseed -16\nseed 0xffffe0", "-1 -1 0 "},
        {"start " ECHO "\nwait -1 1\ntake 1 0xfffff4 13\ntake 1 -1 2\ntake 1 0x1000 -1\ntake 1 0xfffff3 13",
         "1 1 -1 -1 -1 13 "},
        {"start " ECHO "\nwait -1 1\ntake 1 0x1000 12\nload 0x1000\ntake 1 0x1000 13", "1 1 13 0 13 "},
        /* Handles. */
        {"take 1 0x1000 99\ntake 0 0x1000 99\ntake -1 0x1000 99\ndrop 1\ndrop 0\ndrop -1",
         "-1 -1 -1 -1 -1 -1 "},
        {"start " ECHO "\ntake 1 0x1000 99", "1 -1 "},
        {"start " ECHO "\nwait -1 1\ntake 1 0x1000 99\ntake 1 0x1000 99\ndrop 1", "1 1 13 -1 -1 "},
        {"start " ECHO "\ndrop 1\ndrop 1\ntake 1 0x1000 99\nstart " ECHO, "1 0 -1 -1 2 "},
        {"start " ECHO "\nwait -1 1\nwait -1 0", "1 1 0 "},
        {"call " ECHO " 0x1000 1\ntake 0 0x1000 99\ntake 0 0x1000 99", "13 13 -1 "},
        {"call " ECHO " 0x1000 1\ncall " ECHO " 0x1000 99\ntake 1 0x1000 99", "13 13 -1 "},
        /* Requests. */
        {"start ``\nstart `[`\nstart `echo`\nstart `[\"echo\",[]]`\nstart `[\"echo\",[],{},1]`",
         "-1 -1 -1 -1 -1 "},
        {"start `[1,[],{}]`\nstart `[\"echo\",{},{}]`\nstart `[\"echo\",[],[]]`", "-1 -1 -1 "},
        {"start `[ \"echo\",[],{}]`\nstart `[\"echo\",[] ,{}]`\nstart `[\"echo\",[],{}] `", "-1 -1 -1 "},
        {"start `[\"echo\",[\"\xff\"],{}]`\nstart `[\"echo\",[NaN],{}]`\nstart `[\"\\ud800\",[],{}]`",
         "-1 -1 -1 "},
    };
    (void)state;
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        isolet_run *run = puppet_run(engine, cases[i].script);
        assert_steps(run, cases[i].steps);
        assert_value(run, "\"done\"");
        assert_puppet_works(engine);
    }
}

static void wrong_endings_are_crashes(void **state)
{
    static const struct {
        const char *script, *cause;
    } cases[] = {
        {"reply 0x1000000 1", "outside its memory"},
        {"reply 0xffffff 2", "outside its memory"},
        {"reply -1 -1", "outside its memory"},
        {"reply 32 -32", "outside its memory"},
        {"grow 256\nreply 32 0x1100001", "past the message limit"},
        {"reply 32 0", "not the JSON"},
        {"reply 0x1000 100", "not the JSON"},
        {"reply `hello`", "not the JSON"},
        {"reply `[{}]`", "not the JSON"},
        {"reply `[{},1`", "not the JSON"},
        {"reply `[{},1]]`", "not the JSON"},
        {"reply `[{},1,2]`", "not the JSON"},
        {"reply `[[],1]`", "not the JSON"},
        {"reply `[{},\"\xc0\x80\"]`", "not the JSON"},
        {"reply `[{},Infinity]`", "not the JSON"},
        {"store 0x1000 1\ntrap", "unreachable"},
        {"load 0xfffffd", "out of bounds"},
        {"grow 1\nstore 0x1010000 1", "out of bounds"},
        {"store -4 1", "out of bounds"},
        {"load 0x1000000", "out of bounds"},
        {"recurse", "stack"},
        {"start " ECHO "\nwait -1 0\nexit 0", "exited"},
        {"random 0x40000 0x100001", "too many random bytes"},
    };
    (void)state;
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        assert_outcome(puppet_run(engine, cases[i].script), ISOLET_OUTCOME_CRASH, cases[i].cause);
        assert_puppet_works(engine);
    }
}

static void a_status_of_the_wrong_types_says_nothing(void **state)
{
    (void)state;
    isolet_run *run =
        puppet_run(engine, "reply `[{\"type\":1,\"message\":[],\"exit\":\"0\",\"memory\":1},5]`");
    assert_bytes(isolet_run_result(run)->error_type, "");
    assert_bytes(isolet_run_result(run)->value, "null");
    assert_int_equal(isolet_run_result(run)->exit_code, 1);
    assert_outcome(run, ISOLET_OUTCOME_EXCEPTION, "");
    assert_outcome(puppet_run(engine, "reply 0 0"), ISOLET_OUTCOME_MEMORY, "memory limit");
}

static void refusals_are_replies(void **state)
{
    static const struct {
        const char *request, *reply;
    } cases[] = {
        {"`[\"nothing\",[],{}]`", "no tool named 'nothing'"},
        {"`[\"echo\\u0000\",[],{}]`", "no tool named ''"},
        {"`[\"\\u0065cho\",[5],{}]`", "{\"value\":[5]}"},
        {"`[\"echo\",[],{\"a\":1,\"\\u0061\":2}]`", "the same key twice"},
        {"`[\"echo\",[[{\"\":1,\"b\":{},\"\":2}]],{}]`", "the same key twice"},
        {"0x40000 0x1000001", "past the message limit"},
    };
    (void)state;
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct buffer script = BUFFER(SIZE_MAX);
        buffer_printf(&script, "grow 16\ncall %s 0x1000 200\nwrite 1 0x1000 200", cases[i].request);
        isolet_run *run = puppet_run(engine, script.data);
        assert_holds(isolet_run_result(run)->out, cases[i].reply);
        assert_value(run, "\"done\"");
        buffer_clear(&script);
    }
}

static void the_table_of_handles_is_bounded(void **state)
{
    struct buffer script = BUFFER(SIZE_MAX);
    struct buffer steps = BUFFER(SIZE_MAX);
    (void)state;
    for (int handle = 1; handle <= ISOLET_CALLS_IN_FLIGHT; handle++) {
        buffer_printf(&script, "start " ECHO "\n");
        buffer_printf(&steps, "%d ", handle);
    }
    buffer_printf(&script, "start " ECHO "\ndrop 7\nstart " ECHO "\nwait -1 0");
    buffer_printf(&steps, "-2 0 65 0 ");
    isolet_run *run = puppet_run(engine, script.data);
    assert_steps(run, steps.data);
    assert_value(run, "\"done\"");
    buffer_clear(&script);
    buffer_clear(&steps);
}

static void limits_end_a_guest_that_never_does(void **state)
{
    static const char *const waits[] = {"wait -1 1", "wait 0x7fffffff 1 32",
                                        "start `[\"x\",[],{}]`\ndrop 1\nspin"};
    isolet_limits limits = ISOLET_LIMITS_INIT;
    limits.wall = 0.02;
    (void)state;
    for (size_t i = 0; i < COUNT_OF(waits); i++) {
        isolet_run_options options = puppet_options(isolet_text(waits[i]));
        options.limits = &limits;
        assert_outcome(finished(started(engine, options)), ISOLET_OUTCOME_WALL, "wall limit");
        assert_puppet_works(engine);
    }
}

static isolet_run *turn(isolet_session *session, const char *script)
{
    return finished(turn_started(session, puppet_options(isolet_text(script))));
}

static void a_handle_ends_with_its_turn(void **state)
{
    isolet_session *session = session_in(engine);
    (void)state;
    assert_value(turn(session, "start " ECHO "\nwait -1 1\ncall " ECHO " 0x1000 1"), "\"done\"");
    isolet_run *run = turn(session, "take 1 0x1000 99\ntake 0 0x1000 99\ndrop 2\nstart " ECHO);
    assert_steps(run, "-1 -1 -1 3 ");
    assert_value(run, "\"done\"");
    isolet_session_free(session);
}

static void alloc_is_not_believed(void **state)
{
    static const char *const lies[] = {"store 0 0x1000000", "store 0 0xfffff8", "store 0 -1", "store 0 0"};
    (void)state;
    for (size_t i = 0; i < COUNT_OF(lies); i++) {
        isolet_session *session = session_in(engine);
        bool is_null = i == COUNT_OF(lies) - 1;
        assert_value(turn(session, lies[i]), "\"done\"");
        assert_outcome(turn(session, ""), is_null ? ISOLET_OUTCOME_MEMORY : ISOLET_OUTCOME_CRASH,
                       is_null ? "memory limit" : "outside its memory");
        isolet_session_free(session);
        assert_puppet_works(engine);
    }
}

static void exports_of_the_wrong_type_are_crashes(void **state)
{
    static const char *const changes[][2] = {
        {"(export \"execute\" (func $execute))",
         "(func (export \"execute\") (param i32 i32) (result i32) (i32.const 32))"},
        {"(export \"execute\" (func $execute))", "(func (export \"execute\") (result i64) (i64.const 32))"},
        {"(export \"execute\" (func $execute))", "(func (export \"execute\") (param i32 i32))"},
        {"(func (export \"alloc\")",
         "(func (export \"alloc\") (param i32) (result f64) (f64.const 1)) (func"},
        {"(func (export \"alloc\")",
         "(func (export \"alloc\") (param i32) (result i32 i32) (i32.const 1) (i32.const 1)) (func"},
        {"(func (export \"alloc\")",
         "(func (export \"alloc\") (param i32) (result v128) (v128.const i64x2 1 1)) (func"},
    };
    (void)state;
    for (size_t i = 0; i < COUNT_OF(changes); i++) {
        assert_works(puppet_make(changes[i][0], changes[i][1]));
        isolet_engine *other = puppet_engine(ISOLET_RESTORE_RESET, true);
        for (int again = 0; again < 2; again++)
            assert_outcome(puppet_run(other, ""), ISOLET_OUTCOME_CRASH, "the guest crashed");
        isolet_engine_free(other);
    }
}

static void the_seed_of_random_does_not_give_the_other_random_bytes(void **state)
{
    (void)state;
    isolet_run *run = puppet_run(engine, "seed 0x1000\nrandom 0x1028 32\nwrite 1 0x1000 72");
    isolet_bytes seen = isolet_run_result(run)->out;
    assert_int_equal(seen.size, 72);
    struct sha256 guess = sha256_of((isolet_bytes){seen.data, 40});
    assert_memory_not_equal(&guess, seen.data + 40, sizeof guess);
    isolet_run_free(run);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(wrong_imports_return_minus_one),
        cmocka_unit_test(wrong_endings_are_crashes),
        cmocka_unit_test(a_status_of_the_wrong_types_says_nothing),
        cmocka_unit_test(refusals_are_replies),
        cmocka_unit_test(the_table_of_handles_is_bounded),
        cmocka_unit_test(limits_end_a_guest_that_never_does),
        cmocka_unit_test(a_handle_ends_with_its_turn),
        cmocka_unit_test(alloc_is_not_believed),
        cmocka_unit_test(the_seed_of_random_does_not_give_the_other_random_bytes),
        cmocka_unit_test(exports_of_the_wrong_type_are_crashes),
    };
    assert_works(puppet_make("", ""));
    engine = puppet_engine(ISOLET_RESTORE_RESET, true);
    int failed = cmocka_run_group_tests(tests, NULL, NULL);
    isolet_engine_free(engine);
    return failed;
}
