/* Sessions, pauses and saved state through isolet.h. */
#include "runs.h"

static isolet_engine *engine;

static isolet_run *turn(isolet_session *session, const char *source)
{
    return finished(turn_started(session, options_for(source)));
}

static void a_busy_session_refuses_and_an_abandoned_turn_is_undone(void **state)
{
    isolet_session *session = session_in(engine);
    isolet_session *twin = NULL;
    isolet_run *other = NULL;
    isolet_buffer saved = {0};
    (void)state;
    assert_value(turn(session, "x = 1"), "null");
    assert_status(isolet_session_resume(session, NULL, &other), ISOLET_E_STATE, "nothing is paused");
    isolet_run *run = turn_started(session, options_for("x = 2; echo()"));
    next_event(run, ISOLET_EVENT_CALL);
    assert_status(isolet_session_start(session, NULL, &other), ISOLET_E_STATE, "middle of a turn");
    assert_status(isolet_session_fork(session, &twin), ISOLET_E_STATE, "middle of a turn");
    assert_status(isolet_session_dump(session, 0, &saved), ISOLET_E_STATE, "middle of a turn");
    isolet_run_free(run);
    assert_outcome(turn(session, "x += 10; 1 / 0"), ISOLET_OUTCOME_EXCEPTION, "division");
    assert_value(turn(session, "x"), "11");
    isolet_session_free(session);
}

static void objects_can_be_freed_in_any_order(void **state)
{
    isolet_engine *own = NULL;
    isolet_session *twin = NULL;
    (void)state;
    assert_works(isolet_engine_new(NULL, &own));
    isolet_session *session = session_in(own);
    isolet_engine_free(own);
    isolet_run *first = turn(session, "x = echo(1)");
    assert_works(isolet_session_fork(session, &twin));
    isolet_run *second = turn_started(session, options_for("x += echo(2); x"));
    isolet_session_free(session);
    assert_value(finished(second), "[1,2]");
    assert_value(turn(twin, "x"), "[1]");
    isolet_session_free(twin);
    assert_bytes(isolet_run_result(first)->calls[0]->args, "[1]");
    assert_value(first, "null");
}

static isolet_run *resumed(isolet_run *run, uint32_t flags)
{
    isolet_buffer saved = {0};
    isolet_run_options options = options_for("");
    isolet_run *copy = NULL;
    assert_works(isolet_run_dump(run, flags, &saved));
    assert_works(isolet_run_resume(engine, bytes_of(saved), &options, &copy));
    isolet_buffer_free(&saved);
    return copy;
}

static void a_paused_run_ignores_the_answer_to_a_call_that_it_dropped(void **state)
{
    isolet_run *run = started(engine, options_for("import asyncio\n"
                                                  "try: await asyncio.wait_for(fetch(), 0.05)\n"
                                                  "except TimeoutError: ask()"));
    uint64_t id = next_event(run, ISOLET_EVENT_CALL).call->id;
    (void)state;
    for (isolet_event event = {0}; event.type != ISOLET_EVENT_DONE;) {
        assert_works(isolet_run_next(run, &event));
        isolet_run_sleep(run, event.type == ISOLET_EVENT_WAIT ? event.timeout : 0);
    }
    assert_works(isolet_run_answer(run, id, LITERAL("1")));
    assert_outcome(run, ISOLET_OUTCOME_PAUSED, "");
}

static void a_paused_run_resumes_and_repeats_nothing(void **state)
{
    isolet_run *run =
        finished(started(engine, options_for("print(echo(1)); a = ask(2); print(a); a + ask(3)")));
    (void)state;
    assert_bytes(isolet_run_result(run)->out, "[1]\n");
    assert_status(isolet_run_answer(run, 2, LITERAL("1")), ISOLET_E_STATE, "resume it");
    for (int pause = 0; pause < 2; pause++) {
        isolet_run *next = resumed(run, pause ? ISOLET_DUMP_NOT_PORTABLE : 0);
        assert_status(isolet_run_answer(next, 1, LITERAL("1")), ISOLET_E_ARGUMENT, "no open call");
        assert_works(answer_pending(run, next));
        assert_outcome(run, ISOLET_OUTCOME_PAUSED, "");
        run = next;
        next_event(run, ISOLET_EVENT_DONE);
        assert_bytes(isolet_run_result(run)->out, pause ? "" : "[2]\n");
    }
    assert_value(run, "[2,3]");
}

static void a_waiting_run_is_saved_only_with_a_journal_and_goes_on_too(void **state)
{
    isolet_run_options options = options_for("echo(1) + echo(2)");
    isolet_buffer saved = {0};
    (void)state;
    options.flags = ISOLET_RUN_SAVABLE;
    isolet_run *run = started(engine, options);
    assert_status(isolet_run_dump(run, 0, &saved), ISOLET_E_STATE, "paused or waiting");
    isolet_call call = *next_event(run, ISOLET_EVENT_CALL).call;
    next_event(run, ISOLET_EVENT_WAIT);
    assert_value(finished(resumed(run, 0)), "[1,2]");
    assert_works(isolet_run_answer(run, call.id, LITERAL("[9]")));
    assert_value(finished(resumed(run, 0)), "[9,2]");
    assert_status(isolet_run_dump(finished(run), 0, &saved), ISOLET_E_STATE, "paused or waiting");
    assert_value(run, "[9,2]");

    options = options_for("import time; time.sleep(30)");
    options.tools = NULL;
    run = started(engine, options);
    next_event(run, ISOLET_EVENT_WAIT);
    assert_status(isolet_run_dump(run, 0, &saved), ISOLET_E_STATE, "ISOLET_RUN_SAVABLE");
    isolet_run_free(run);
}

static void a_paused_turn_stays_until_it_is_answered_or_cancelled(void **state)
{
    isolet_run_options options = options_for("");
    isolet_session *session = session_in(engine);
    isolet_session *twin = NULL;
    isolet_run *run = NULL;
    (void)state;
    assert_value(turn(session, "x = 1"), "null");
    isolet_run *paused = turn(session, "x = 2; x = ask(3)");
    assert_status(isolet_session_start(session, NULL, &run), ISOLET_E_STATE, "paused turn");
    assert_works(isolet_session_resume(session, &options, &run));
    assert_works(answer_pending(paused, run));
    isolet_run_free(run);
    assert_true(isolet_session_is_paused(session));
    assert_works(isolet_session_fork(session, &twin));

    assert_works(isolet_session_resume(session, &options, &run));
    isolet_run_cancel(run);
    assert_true(isolet_run_result(finished(run))->rolled_back);
    assert_outcome(run, ISOLET_OUTCOME_CANCELLED, "");
    assert_value(turn(session, "x"), "1");

    assert_works(isolet_session_resume(twin, &options, &run));
    assert_works(answer_pending(paused, run));
    assert_value(finished(run), "null");
    assert_value(turn(twin, "x"), "[3]");
    isolet_run_free(paused);
    isolet_session_free(session);
    isolet_session_free(twin);
}

static void a_session_loads_in_each_way(void **state)
{
    isolet_session *session = session_in(engine);
    (void)state;
    assert_value(turn(session, "f = open('log', 'w+'); n = 0"), "null");
    for (uint32_t way = 0; way < 4; way++) {
        isolet_session_options options = {.size = sizeof options, .flags = way % 2 ? ISOLET_SESSION_LAZY : 0};
        isolet_buffer saved = {0};
        assert_value(turn(session, "n += 1; f.write(str(echo(n)))"), "3");
        assert_works(isolet_session_dump(session, way / 2 ? ISOLET_DUMP_NOT_PORTABLE : 0, &saved));
        isolet_session_free(session);
        assert_works(isolet_session_load(engine, bytes_of(saved), &options, &session));
        isolet_buffer_free(&saved);
    }
    assert_value(turn(session, "f.seek(0); f.read()"), "\"[1][2][3][4]\"");
    isolet_session_free(session);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_busy_session_refuses_and_an_abandoned_turn_is_undone),
        cmocka_unit_test(objects_can_be_freed_in_any_order),
        cmocka_unit_test(a_paused_run_ignores_the_answer_to_a_call_that_it_dropped),
        cmocka_unit_test(a_paused_run_resumes_and_repeats_nothing),
        cmocka_unit_test(a_waiting_run_is_saved_only_with_a_journal_and_goes_on_too),
        cmocka_unit_test(a_paused_turn_stays_until_it_is_answered_or_cancelled),
        cmocka_unit_test(a_session_loads_in_each_way),
    };
    assert_works(isolet_engine_new(NULL, &engine));
    int failed = cmocka_run_group_tests(tests, NULL, NULL);
    isolet_engine_free(engine);
    return failed;
}
