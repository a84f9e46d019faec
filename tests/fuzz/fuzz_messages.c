/* All that a Python guest can say to its host. The input is a script for tests/c/puppet.h. */
#include "base/base.h"
#include "base/json.h"
#include "puppet.h"
#include "target.h"

static isolet_engine *engine;

FUZZ_SET_UP
{
    assert_works(puppet_make("", ""));
    engine = puppet_engine(ISOLET_RESTORE_RESET, false);
}

static void check_result(const isolet_result *result)
{
    assert_works(json_check(result->value, YYJSON_TYPE_NONE, "the value"));
    assert_true(utf8_is_valid(result->error_type) && utf8_is_valid(result->error_message) &&
                utf8_is_valid(result->traceback));
    for (size_t i = 0; i < result->call_count; i++) {
        const isolet_call *call = result->calls[i];
        assert_in_range(call->tool, 0, TEST_TOOLS - 1);
        assert_true(call->state != ISOLET_CALL_OPEN || result->outcome == ISOLET_OUTCOME_PAUSED);
        if (call->args.size) {
            assert_works(json_check(call->args, YYJSON_TYPE_ARR, "args"));
            assert_works(json_check(call->kwargs, YYJSON_TYPE_OBJ, "kwargs"));
        }
    }
}

/* Whatever the guest did, it does the same on replay, so a pause can always be resumed. */
FUZZ_TARGET
{
    isolet_limits limits = small_limits(engine);
    isolet_run_options options = puppet_options(input);
    limits.cpu = limits.wall = 0.05;
    options.limits = &limits;
    isolet_run *run = finished(started(engine, options));
    for (check_result(isolet_run_result(run)); isolet_run_result(run)->outcome == ISOLET_OUTCOME_PAUSED;) {
        isolet_buffer saved = {0};
        isolet_run *resumed = NULL;
        assert_works(isolet_run_dump(run, 0, &saved));
        assert_works(isolet_run_resume(engine, bytes_of(saved), &options, &resumed));
        assert_works(answer_pending(run, resumed));
        isolet_buffer_free(&saved);
        isolet_run_free(run);
        run = finished(resumed);
        check_result(isolet_run_result(run));
    }
    isolet_run_free(run);
    assert_puppet_works(engine);
}
