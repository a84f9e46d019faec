#include "runs.h"

isolet_tools *test_tools(void)
{
    static const struct {
        const char *name;
        uint32_t flags;
    } rows[TEST_TOOLS] = {{"echo", 0},
                          {"fetch", ISOLET_TOOL_AWAITABLE},
                          {"read", ISOLET_TOOL_EARLY},
                          {"ask", ISOLET_TOOL_PAUSES},
                          {"submit", ISOLET_TOOL_FINAL},
                          {"refuse", 0}};
    static isolet_tools *tools;
    if (tools)
        return tools;
    assert_works(isolet_tools_new(&tools));
    for (size_t i = 0; i < COUNT_OF(rows); i++) {
        isolet_tool tool = {.size = sizeof tool, .name = rows[i].name, .flags = rows[i].flags};
        assert_works(isolet_tools_add(tools, &tool));
    }
    return tools;
}

isolet_status answer_call(isolet_run *run, const isolet_call *call)
{
    return strcmp(call->name, "refuse") == 0 ? isolet_run_fail(run, call->id, LITERAL("refused"))
                                             : isolet_run_answer(run, call->id, call->args);
}

/* The copies borrow from calls that are open, so a DROP takes one off the list. */
struct open_calls {
    isolet_call all[4 * ISOLET_CALLS_IN_FLIGHT];
    size_t count;
};

static void forget(struct open_calls *open, uint64_t id)
{
    size_t at = 0;
    while (at < open->count && open->all[at].id != id)
        at++;
    assert_true(at < open->count);
    open->all[at] = open->all[--open->count];
}

isolet_status drive(isolet_run *run)
{
    struct open_calls open = {.count = 0};
    for (isolet_event event = {.type = ISOLET_EVENT_SLICE}; event.type != ISOLET_EVENT_DONE;) {
        TRY(isolet_run_next(run, &event));
        if (event.type == ISOLET_EVENT_CALL) {
            assert_true(open.count < COUNT_OF(open.all));
            open.all[open.count++] = *event.call;
        } else if (event.type == ISOLET_EVENT_DROP) {
            forget(&open, event.call->id);
        } else if (event.type == ISOLET_EVENT_WAIT && open.count) {
            TRY(answer_call(run, &open.all[--open.count]));
        } else if (event.type == ISOLET_EVENT_WAIT) {
            if (event.timeout > 1)
                isolet_run_cancel(run);
            isolet_run_sleep(run, event.timeout);
        }
    }
    assert_int_equal(open.count, 0);
    return ISOLET_OK;
}

isolet_status answer_pending(const isolet_run *paused, isolet_run *resumed)
{
    const isolet_result *result = isolet_run_result(paused);
    for (size_t i = 0; i < result->call_count; i++)
        if (result->calls[i]->state == ISOLET_CALL_OPEN)
            TRY(answer_call(resumed, result->calls[i]));
    return ISOLET_OK;
}

isolet_run_options options_for(const char *source)
{
    isolet_run_options options = ISOLET_RUN_OPTIONS_INIT;
    options.source = isolet_text(source);
    options.tools = test_tools();
    return options;
}

isolet_limits small_limits(const isolet_engine *engine)
{
    isolet_limits limits = ISOLET_LIMITS_INIT;
    limits.cpu = limits.wall = limits.replay = 0.5;
    limits.memory = isolet_engine_describe(engine)->initial_memory + (4 << 20);
    limits.message = limits.files = limits.journal = 1 << 20;
    return limits;
}

isolet_session *session_in(isolet_engine *engine)
{
    isolet_session *session = NULL;
    assert_works(isolet_session_new(engine, NULL, &session));
    return session;
}

isolet_run *started(isolet_engine *engine, isolet_run_options options)
{
    isolet_run *run = NULL;
    assert_works(isolet_run_start(engine, &options, &run));
    return run;
}

isolet_run *turn_started(isolet_session *session, isolet_run_options options)
{
    isolet_run *run = NULL;
    assert_works(isolet_session_start(session, &options, &run));
    return run;
}

isolet_run *finished(isolet_run *run)
{
    assert_works(drive(run));
    return run;
}

isolet_event next_event(isolet_run *run, isolet_event_type expected)
{
    isolet_event event;
    do
        assert_works(isolet_run_next(run, &event));
    while (event.type == ISOLET_EVENT_SLICE);
    assert_int_equal(event.type, expected);
    return event;
}

void assert_value(isolet_run *run, const char *json)
{
    assert_bytes(isolet_run_result(run)->error_message, "");
    assert_bytes(isolet_run_result(run)->value, json);
    assert_outcome(run, ISOLET_OUTCOME_OK, "");
}

void assert_outcome(isolet_run *run, isolet_outcome outcome, const char *part_of_message)
{
    assert_holds(isolet_run_result(run)->error_message, part_of_message);
    assert_string_equal(isolet_outcome_name(isolet_run_result(run)->outcome), isolet_outcome_name(outcome));
    isolet_run_free(run);
}
