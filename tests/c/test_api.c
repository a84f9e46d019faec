/* Runs of Python through isolet.h: events, answers, streamed source and misuse. */
#include "base/base.h"
#include "runs.h"

#include <math.h>

static isolet_engine *engine;

static isolet_run *with_flags(const char *source, uint32_t flags)
{
    isolet_run_options options = options_for(source);
    options.flags = flags;
    return started(engine, options);
}

static void assert_output(isolet_run *run, isolet_stream stream, const char *expected)
{
    struct buffer text = BUFFER(SIZE_MAX);
    while (text.size < strlen(expected)) {
        isolet_event event = next_event(run, ISOLET_EVENT_OUTPUT);
        assert_int_equal(event.stream, stream);
        assert_true(utf8_is_valid(event.text));
        buffer_put_bytes(&text, event.text);
    }
    assert_text(&text, expected);
}

static void events_come_in_the_order_of_the_program(void **state)
{
    isolet_run *run = with_flags("import sys\nprint('a')\nprint('b', file=sys.stderr)\n"
                                 "x = echo(1, k='v')\nprint(x)\nx + 1",
                                 ISOLET_RUN_OUTPUT_EVENTS);
    (void)state;
    assert_output(run, ISOLET_STDOUT, "a\n");
    assert_output(run, ISOLET_STDERR, "b\n");
    isolet_call call = *next_event(run, ISOLET_EVENT_CALL).call;
    assert_string_equal(call.name, "echo");
    assert_bytes(call.args, "[1]");
    assert_bytes(call.kwargs, "{\"k\":\"v\"}");
    assert_true(next_event(run, ISOLET_EVENT_WAIT).timeout <= 60);
    assert_null(isolet_run_result(run));
    assert_works(isolet_run_answer(run, call.id, LITERAL("41")));
    assert_output(run, ISOLET_STDOUT, "41\n");
    next_event(run, ISOLET_EVENT_DONE);
    next_event(run, ISOLET_EVENT_DONE);
    const isolet_result *result = isolet_run_result(run);
    assert_bytes(result->out, "a\n41\n");
    assert_int_equal(result->call_count, 1);
    assert_int_equal(result->calls[0]->state, ISOLET_CALL_ANSWERED);
    assert_value(run, "42");
}

static void output_is_never_cut_inside_a_character(void **state)
{
    isolet_run *run = with_flags("import os, time\nfor byte in '\xe2\x82\xac!'.encode():\n"
                                 "    os.write(1, bytes([byte])); echo()",
                                 ISOLET_RUN_OUTPUT_EVENTS);
    (void)state;
    for (int i = 0; i < 4; i++) {
        if (i >= 2)
            assert_output(run, ISOLET_STDOUT, i == 2 ? "\xe2\x82\xac" : "!");
        assert_works(answer_call(run, next_event(run, ISOLET_EVENT_CALL).call));
    }
    assert_value(finished(run), "null");
}

static void answers_may_come_in_any_order(void **state)
{
    static const char *const orders[] = {"[0,1,2]", "[0,2,1]", "[1,0,2]", "[1,2,0]", "[2,0,1]", "[2,1,0]"};
    (void)state;
    for (size_t i = 0; i < COUNT_OF(orders); i++) {
        isolet_run *run = with_flags("import asyncio\nseen = []\nasync def one(i):\n"
                                     "    assert await fetch(i) == [i]\n    seen.append(i)\n"
                                     "await asyncio.gather(*map(one, range(3)))\nseen",
                                     0);
        isolet_call calls[3];
        for (size_t n = 0; n < COUNT_OF(calls); n++)
            calls[n] = *next_event(run, ISOLET_EVENT_CALL).call;
        for (size_t n = 0; n < COUNT_OF(calls); n++) {
            next_event(run, ISOLET_EVENT_WAIT);
            assert_works(answer_call(run, &calls[orders[i][1 + 2 * n] - '0']));
        }
        assert_value(finished(run), orders[i]);
    }
}

static void wrong_answers_change_nothing(void **state)
{
    isolet_run *run = with_flags("echo()", 0);
    (void)state;
    assert_status(isolet_run_answer(run, 1, LITERAL("1")), ISOLET_E_ARGUMENT, "no open call");
    uint64_t id = next_event(run, ISOLET_EVENT_CALL).call->id;
    assert_status(isolet_run_answer(run, id + 1, LITERAL("1")), ISOLET_E_ARGUMENT, "no open call");
    assert_status(isolet_run_answer(run, id, (isolet_bytes){0}), ISOLET_E_ARGUMENT, "not JSON");
    assert_status(isolet_run_answer(run, id, LITERAL("1,\"error\":2")), ISOLET_E_ARGUMENT, "not JSON");
    assert_status(isolet_run_answer(run, id, LITERAL("\"\xff\"")), ISOLET_E_ARGUMENT, "not JSON");
    assert_works(isolet_run_answer(run, id, LITERAL(" 5\n")));
    assert_status(isolet_run_fail(run, id, LITERAL("late")), ISOLET_E_ARGUMENT, "has its answer");
    assert_value(finished(run), "5");
}

static void a_failure_reaches_the_program_as_text(void **state)
{
    isolet_run *run = with_flags("echo()", 0);
    (void)state;
    assert_works(isolet_run_fail(run, next_event(run, ISOLET_EVENT_CALL).call->id, LITERAL("\"}\xff")));
    assert_bytes(isolet_run_result(finished(run))->error_type, "ToolError");
    assert_outcome(run, ISOLET_OUTCOME_EXCEPTION, "\"}\xef\xbf\xbd");
}

static void an_open_call_is_dropped_before_the_end(void **state)
{
    isolet_run *run = with_flags("echo()", 0);
    uint64_t id = next_event(run, ISOLET_EVENT_CALL).call->id;
    (void)state;
    isolet_run_cancel(run);
    assert_int_equal(next_event(run, ISOLET_EVENT_DROP).call->id, id);
    assert_works(isolet_run_answer(run, id, LITERAL("1")));
    next_event(run, ISOLET_EVENT_DONE);
    assert_int_equal(isolet_run_result(run)->calls[0]->state, ISOLET_CALL_CANCELLED);
    assert_outcome(run, ISOLET_OUTCOME_CANCELLED, "cancelled");
}

static void a_run_can_be_freed_after_any_event(void **state)
{
    (void)state;
    for (int events = 0; events < 12; events++) {
        isolet_run *run = with_flags("print(1)\na = [read(i) for i in range(3)]\nwhile True: pass",
                                     ISOLET_RUN_OUTPUT_EVENTS);
        for (int i = 0; i < events; i++) {
            isolet_event event;
            assert_works(isolet_run_next(run, &event));
            if (event.type == ISOLET_EVENT_CALL && events % 2)
                assert_works(answer_call(run, event.call));
        }
        isolet_run_free(run);
        assert_value(finished(with_flags("'a' in globals()", 0)), "false");
    }
}

static void streamed_source_may_be_cut_anywhere(void **state)
{
    static const char source[] = "a = read('\xc3\xa9')\r\nb = read('\xf0\x9f\x90\x8d')\nlen(a[0] + b[0])";
    (void)state;
    for (size_t size = 1; size <= 4; size++) {
        isolet_run *run = with_flags("", ISOLET_RUN_STREAMED_SOURCE);
        size_t early = 0;
        for (size_t at = 0; source[at]; at += strnlen(source + at, size)) {
            assert_works(
                isolet_run_feed(run, (isolet_bytes){source + at, strnlen(source + at, size)}, false));
            for (isolet_event event = {0}; event.type != ISOLET_EVENT_WAIT || event.timeout < 10;) {
                assert_works(isolet_run_next(run, &event));
                if (event.type == ISOLET_EVENT_CALL)
                    assert_bytes(event.call->args, early ? "[\"\xf0\x9f\x90\x8d\"]" : "[\"\xc3\xa9\"]");
                if (event.type == ISOLET_EVENT_CALL && ++early)
                    assert_works(answer_call(run, event.call));
                isolet_run_sleep(run,
                                 event.type == ISOLET_EVENT_WAIT && event.timeout < 10 ? event.timeout : 0);
            }
        }
        assert_works(isolet_run_feed(run, LITERAL(""), true));
        assert_status(isolet_run_feed(run, LITERAL("x"), true), ISOLET_E_STATE, "complete");
        assert_int_equal(isolet_run_result(finished(run))->stats->early_claimed, early);
        assert_int_equal(early, 2);
        assert_value(run, "2");
    }
}

static void assert_refused(isolet_run_options options, isolet_status status, const char *cause)
{
    isolet_run *run = NULL;
    assert_status(isolet_run_start(engine, &options, &run), status, cause);
    assert_null(run);
}

#define OPTIONS(...) ((isolet_run_options){.size = sizeof(isolet_run_options), .slice = 1, __VA_ARGS__})

static void wrong_options_are_refused_with_the_cause(void **state)
{
    isolet_limits limits = ISOLET_LIMITS_INIT;
    (void)state;
    assert_refused((isolet_run_options){0}, ISOLET_E_ARGUMENT, "_INIT");
    assert_refused((isolet_run_options){.size = 9999}, ISOLET_E_ARGUMENT, "later release");
    assert_refused((isolet_run_options){.size = sizeof(isolet_run_options)}, ISOLET_E_ARGUMENT, "slice");
    assert_refused(OPTIONS(.inputs = LITERAL("[]")), ISOLET_E_ARGUMENT, "object");
    assert_refused(OPTIONS(.inputs = LITERAL("{")), ISOLET_E_ARGUMENT, "not JSON");
    assert_refused(OPTIONS(.file_count = 1), ISOLET_E_ARGUMENT, "NULL");
    assert_refused(OPTIONS(.arg_count = 1), ISOLET_E_ARGUMENT, "NULL");
    assert_refused(OPTIONS(.source.size = 1), ISOLET_E_ARGUMENT, "NULL");
    limits.message = 3;
    assert_refused(OPTIONS(.limits = &limits, .source = LITERAL("1234")), ISOLET_E_LIMIT, "message limit");
    limits.memory = 1 << 20;
    assert_refused(OPTIONS(.limits = &limits), ISOLET_E_ARGUMENT, "memory limit");
    limits.cpu = NAN;
    assert_refused(OPTIONS(.limits = &limits), ISOLET_E_ARGUMENT, "cpu limit");
    assert_status(isolet_tools_add(test_tools(), &(isolet_tool){.size = sizeof(isolet_tool), .name = "late"}),
                  ISOLET_E_STATE, "cannot change");

    isolet_run *run = with_flags("echo()", 0);
    assert_status(isolet_run_finish(run, NULL, NULL), ISOLET_E_ARGUMENT, "no handler");
    isolet_run_free(run);
}

static void the_options_of_an_earlier_release_work(void **state)
{
    isolet_run_options options = {.size = offsetof(isolet_run_options, inputs), .source = LITERAL("6 * 7")};
    (void)state;
    options.inputs = LITERAL("not read");
    assert_value(finished(started(engine, options)), "42");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(events_come_in_the_order_of_the_program),
        cmocka_unit_test(output_is_never_cut_inside_a_character),
        cmocka_unit_test(answers_may_come_in_any_order),
        cmocka_unit_test(wrong_answers_change_nothing),
        cmocka_unit_test(a_failure_reaches_the_program_as_text),
        cmocka_unit_test(an_open_call_is_dropped_before_the_end),
        cmocka_unit_test(a_run_can_be_freed_after_any_event),
        cmocka_unit_test(streamed_source_may_be_cut_anywhere),
        cmocka_unit_test(wrong_options_are_refused_with_the_cause),
        cmocka_unit_test(the_options_of_an_earlier_release_work),
    };
    assert_works(isolet_engine_new(NULL, &engine));
    int failed = cmocka_run_group_tests(tests, NULL, NULL);
    isolet_engine_free(engine);
    return failed;
}
