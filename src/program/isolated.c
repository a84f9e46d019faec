/* The isolated-run interface as a kind of run. */
#include "base/error.h"
#include "base/options.h"
#include "base/time.h"
#include "program/adapter.h"
#include "program/input.h"
#include "program/reply.h"
#include "program/request.h"
#include "program/traps.h"
#include "run/run.h"

#include <math.h>

/* V8 refuses an array from about this size on, whatever memory it has. */
#define ARRAY_BYTES_MAX (UINT64_C(1) << 30)

struct isolated {
    struct yuyan yuyan;
    struct adapter adapter;
    struct buffer module;
    /* The input is read at the start, but a fault in it is reported only for a program that compiles. */
    isolet_isolated_code input_code;
    bool answered;
    isolet_isolated_reply reply;
    struct buffer text;
};

static void refuse(struct isolated *call, isolet_isolated_code code, isolet_bytes detail)
{
    reply_write_message(&call->text, code, detail);
    call->reply.code = code;
    call->answered = true;
}

static void refuse_for_verdict(struct isolated *call, const struct program *program)
{
    if (program->verdict == VERDICT_INVALID)
        refuse(call, ISOLET_ISOLATED_PROGRAM_NOT_WASM, LITERAL(""));
    else
        refuse(call,
               program->verdict == VERDICT_FAILED ? ISOLET_ISOLATED_HOST_FAILURE
                                                  : ISOLET_ISOLATED_COMPILER_LIMIT,
               buffer_bytes(&program->reason));
}

static isolet_status open_command(struct isolated *call)
{
    isolet_status status = adapter_open(&call->adapter, &call->yuyan);
    if (status != ISOLET_E_ARGUMENT && status != ISOLET_E_LIMIT)
        return status;
    error_set("：%s", error_last());
    refuse(call, ISOLET_ISOLATED_FILES_INVALID, bytes_from(error_last()));
    return ISOLET_OK;
}

static isolet_status begin(struct isolated *call)
{
    struct execution *execution = &call->yuyan.execution;
    if (execution->program->verdict != VERDICT_COMPILED) {
        refuse_for_verdict(call, execution->program);
    } else if (call->input_code) {
        refuse(call, call->input_code, LITERAL(""));
    } else if (!execution->program->is_bridged) {
        /* Only a command can sleep, and it has no checkpoints. */
        execution->run.limits.wall = YUYAN_WALL_SECONDS;
        TRY(open_command(call));
    }
    if (call->answered)
        return ISOLET_OK;
    call->yuyan.instantiated = time_now();
    execution_begin(execution);
    return ISOLET_OK;
}

/* Appends the words for a trap, or refuses the call if it stands for the memory limit. */
static void explain_trap(struct isolated *call, struct buffer *error)
{
    const struct execution *execution = &call->yuyan.execution;
    const struct isolate *isolate = &execution->isolate;
    const char *text = trap_text(isolate->trap, buffer_bytes(&call->module));
    uint64_t allocation = text ? 0 : execution_failed_allocation(execution);
    if (execution->arenas.refused || (allocation && allocation < ARRAY_BYTES_MAX))
        refuse(call, ISOLET_ISOLATED_MEMORY_LIMIT, LITERAL(""));
    else if (text || allocation)
        buffer_put_bytes(error, bytes_from(text ? text : TRAP_ARRAY_TOO_LARGE));
    else
        execution_describe_failure(execution, error);
}

static void explain(struct isolated *call, enum ending ending)
{
    isolet_outcome stopped = call->yuyan.execution.stopped;
    struct buffer *error = &call->yuyan.error;
    if (ending == ENDING_TRAPPED)
        explain_trap(call, error);
    else if (ending == ENDING_NO_START)
        buffer_put_bytes(error, LITERAL(EXECUTION_NO_START));
    else if (ending == ENDING_STOPPED && stopped == ISOLET_OUTCOME_WALL)
        buffer_put_bytes(error, LITERAL(YUYAN_TOO_LATE));
    else if (ending == ENDING_STOPPED)
        refuse(call, stopped == ISOLET_OUTCOME_CPU ? ISOLET_ISOLATED_CPU_LIMIT : ISOLET_ISOLATED_CANCELLED,
               LITERAL(""));
}

static isolet_status conclude(struct isolated *call, enum ending ending)
{
    struct yuyan *yuyan = &call->yuyan;
    const struct execution *execution = &yuyan->execution;
    explain(call, ending);
    if (yuyan->status || yuyan->error.status)
        return fail_nomem();
    isolet_status status = execution->isolate.wasi && !call->answered ? adapter_collect(yuyan) : ISOLET_OK;
    if (status == ISOLET_E_LIMIT)
        refuse(call, ISOLET_ISOLATED_OUTPUT_FILES_TOO_LARGE, LITERAL(""));
    else
        TRY(status);
    if (call->answered)
        return ISOLET_OK;
    struct conclusion conclusion = {.exit_code = ending == ENDING_EXITED ? execution->exit_code : 1,
                                    .out = output_bytes(&execution->run.output, ISOLET_STDOUT),
                                    .err = output_bytes(&execution->run.output, ISOLET_STDERR),
                                    .error = {yuyan->error.data, yuyan->error.size},
                                    .files = &yuyan->files};
    call->reply.code = reply_write_result(&call->text, &conclusion);
    call->answered = true;
    return ISOLET_OK;
}

static isolet_status advance(struct isolated *call, isolet_event *event)
{
    struct execution *execution = &call->yuyan.execution;
    if (!execution->program) {
        if (execution->run.cancelled)
            refuse(call, ISOLET_ISOLATED_CANCELLED, LITERAL(""));
        else if (execution_await(execution, event))
            TRY(begin(call));
        if (call->answered || !execution->program)
            return ISOLET_OK;
    }
    enum ending ending = execution_advance(execution, event);
    return ending ? conclude(call, ending) : ISOLET_OK;
}

static void release_guest(struct isolated *call)
{
    execution_close(&call->yuyan.execution);
    yuyan_clear(&call->yuyan);
    buffer_clear(&call->adapter.args);
    buffer_clear(&call->module);
}

static isolet_status step(isolet_run *run, isolet_event *event)
{
    struct isolated *call = (struct isolated *)run;
    if (!call->answered)
        TRY(advance(call, event));
    if (!call->answered)
        return ISOLET_OK;
    release_guest(call);
    call->reply.text = buffer_bytes(&call->text);
    *event = (isolet_event){.type = ISOLET_EVENT_DONE};
    return buffer_check(&call->text, "the reply");
}

static void destroy(isolet_run *run)
{
    struct isolated *call = (struct isolated *)run;
    release_guest(call);
    execution_clear(&call->yuyan.execution);
    buffer_clear(&call->text);
}

static const struct run_kind kind = {.step = step, .destroy = destroy};

static isolet_status prepare(struct isolated *call, const isolet_isolated_options *request)
{
    struct execution *execution = &call->yuyan.execution;
    struct sha256 digest;
    yuyan_init(&call->yuyan);
    call->module = call->text = BUFFER(SIZE_MAX);
    call->reply.key = LITERAL("");
    isolet_isolated_code code = request_check(request, &call->module, &digest);
    TRY(buffer_check(&call->module, "the program"));
    if (code) {
        bool names_runner =
            code == ISOLET_ISOLATED_RUNNER_NOT_PERMITTED || code == ISOLET_ISOLATED_RUNNER_NOT_BOUND;
        refuse(call, code, names_runner ? request->runner : LITERAL(""));
        return ISOLET_OK;
    }
    struct input input = {.args = &call->yuyan.args, .files = &call->yuyan.files};
    TRY(input_read(request->input, &input));
    call->input_code = input.code;
    call->yuyan.arg_count = input.arg_count;
    TRY(programs_acquire(execution->run.engine->programs, request->scope, &digest,
                         buffer_bytes(&call->module), &execution->entry));
    call->reply.key = entry_key(execution->entry);
    return ISOLET_OK;
}

isolet_status isolet_isolated_start(isolet_engine *engine, const isolet_isolated_options *options,
                                    isolet_run **out)
{
    isolet_isolated_options request = ISOLET_ISOLATED_OPTIONS_INIT;
    TRY(options_read(&request, options, "isolet_isolated_options"));
    if (request.cpu > ISOLET_ISOLATED_CPU_MAX)
        return fail(ISOLET_E_ARGUMENT, "the cpu limit of an isolated run can be at most %g s, not %g",
                    ISOLET_ISOLATED_CPU_MAX, request.cpu);
    isolet_limits limits = ISOLET_LIMITS_INIT;
    limits.cpu = request.cpu;
    limits.wall = INFINITY;
    limits.memory = request.memory;
    limits.output = YUYAN_OUTPUT_MAX;
    isolet_run *run = NULL;
    TRY(run_new(engine, &kind, sizeof(struct isolated), &limits, 0, request.slice, &run));
    isolet_status status = prepare((struct isolated *)run, &request);
    if (status == ISOLET_OK)
        *out = run;
    else
        isolet_run_free(run);
    return status;
}

const isolet_isolated_reply *isolet_isolated_result(const isolet_run *run)
{
    return run->kind == &kind && run->done ? &((const struct isolated *)run)->reply : NULL;
}

isolet_status isolet_isolated_run(isolet_engine *engine, const isolet_isolated_options *options,
                                  isolet_isolated_code *code, isolet_buffer *text)
{
    isolet_run *run = NULL;
    TRY(isolet_isolated_start(engine, options, &run));
    struct isolated *call = (struct isolated *)run;
    isolet_status status = isolet_run_finish(run, NULL, NULL);
    if (status == ISOLET_OK)
        status = buffer_finish(&call->text, "the reply", text);
    if (status == ISOLET_OK)
        *code = call->reply.code;
    isolet_run_free(run);
    return status;
}
