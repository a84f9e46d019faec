/* isolet_wasm_start: a WASI command under the limits, and with the result, of a Python run. */
#include "base/digest.h"
#include "base/error.h"
#include "base/options.h"
#include "base/time.h"
#include "program/execution.h"
#include "program/world.h"
#include "run/run.h"

#include <inttypes.h>
#include <stdio.h>

enum { FRAME_NAME_MAX = 200 };

struct command {
    struct execution execution;
    struct buffer args, env, input;
    struct wasi_setup setup;
};

static void write_output(struct isolate *isolate, isolet_stream stream, isolet_bytes bytes)
{
    output_write(&execution_of(isolate)->run.output, stream, bytes);
}

static void describe_frames(const wasm_trap_t *trap, struct buffer *out)
{
    wasm_frame_vec_t frames;
    wasm_trap_trace(trap, &frames);
    if (frames.size)
        buffer_put_bytes(out, LITERAL("Traceback (most recent call last):\n"));
    for (size_t i = frames.size; i-- > 0;) {
        const wasm_name_t *name = wasmtime_frame_func_name(frames.data[i]);
        buffer_printf(out, "  function %" PRIu32, wasm_frame_func_index(frames.data[i]));
        if (name)
            buffer_printf(out, ", %.*s", (int)(name->size < FRAME_NAME_MAX ? name->size : FRAME_NAME_MAX),
                          name->data);
        buffer_put_bytes(out, LITERAL("\n"));
    }
    wasm_frame_vec_delete(&frames);
}

static void report_trap(struct execution *execution)
{
    struct buffer cause = BUFFER(SIZE_MAX);
    struct buffer traceback = BUFFER(SIZE_MAX);
    /* A start function runs, and may fail, while the module is still being linked. */
    bool has_run = execution->phase == PHASE_RUNNING || execution->isolate.trap ||
                   wasmtime_context_has_exception(execution->isolate.context);
    const char *type = has_run ? "Trap" : "LinkError";
    execution_describe_failure(execution, &cause);
    if (execution->isolate.trap)
        describe_frames(execution->isolate.trap, &traceback);
    if (traceback.size)
        buffer_printf(&traceback, "%s: %.*s\n", type, (int)cause.size, buffer_bytes(&cause).data);
    run_set_error(&execution->run, ISOLET_OUTCOME_CRASH, bytes_from(type), buffer_bytes(&cause),
                  buffer_bytes(&traceback));
    buffer_clear(&cause);
    buffer_clear(&traceback);
}

/* Each language has its own way to die when it is refused memory, so any failure after that is put down to
 * it. */
static void report_ending(struct execution *execution, enum ending ending)
{
    isolet_run *run = &execution->run;
    if (ending == ENDING_STOPPED) {
        run_set_stopped(run, execution->stopped);
    } else if (ending == ENDING_NO_START) {
        run_set_error(run, ISOLET_OUTCOME_CRASH, LITERAL("LinkError"),
                      LITERAL(EXECUTION_NO_START ": build it as a WASI command"), LITERAL(""));
    } else if (ending == ENDING_EXITED && execution->exit_code == 0) {
        return;
    } else if (execution->arenas.refused ||
               (ending == ENDING_TRAPPED && execution_failed_allocation(execution))) {
        run_set_stopped(run, ISOLET_OUTCOME_MEMORY);
    } else if (ending == ENDING_TRAPPED) {
        report_trap(execution);
    } else {
        char message[64];
        (void)snprintf(message, sizeof message, "the program exited with code %" PRId64,
                       execution->exit_code);
        run_set_error(run, ISOLET_OUTCOME_EXCEPTION, LITERAL("SystemExit"), bytes_from(message), LITERAL(""));
    }
    if (ending == ENDING_EXITED)
        run->result.exit_code = execution->exit_code;
}

static isolet_status check_verdict(const struct program *program)
{
    isolet_bytes reason = buffer_bytes(&program->reason);
    if (program->verdict == VERDICT_COMPILED)
        return ISOLET_OK;
    if (program->verdict == VERDICT_FAILED)
        return fail(ISOLET_E_SYSTEM, "%.*s", (int)reason.size, reason.data);
    return fail(ISOLET_E_MODULE, "the module %s: %.*s",
                program->verdict == VERDICT_INVALID ? "is not valid WebAssembly" : "was refused",
                (int)reason.size, reason.data);
}

static isolet_status finish(struct execution *execution, enum ending ending, isolet_event *event)
{
    report_ending(execution, ending);
    TRY(run_collect_files(&execution->run, execution->isolate.wasi, execution->run.limits.files));
    execution_close(execution);
    *event = (isolet_event){.type = ISOLET_EVENT_DONE};
    return ISOLET_OK;
}

static isolet_status step(isolet_run *run, isolet_event *event)
{
    struct execution *execution = (struct execution *)run;
    if (!execution->program) {
        execution->stopped = run_overdue(run);
        if (execution->stopped)
            return finish(execution, ENDING_STOPPED, event);
        if (!execution_await(execution, event))
            return ISOLET_OK;
        TRY(check_verdict(execution->program));
        execution_begin(execution);
    }
    enum ending ending = execution_advance(execution, event);
    return ending ? finish(execution, ending, event) : ISOLET_OK;
}

static void destroy(isolet_run *run)
{
    struct command *command = (struct command *)run;
    execution_clear(&command->execution);
    buffer_clear(&command->args);
    buffer_clear(&command->env);
    buffer_clear(&command->input);
}

static isolet_status put_strings(struct buffer *out, const char *const *strings, size_t count,
                                 const char *what)
{
    for (size_t i = 0; i < count; i++) {
        if (!strings || !strings[i])
            return fail(ISOLET_E_ARGUMENT, "%s has a NULL in it", what);
        buffer_put(out, strings[i], strlen(strings[i]) + 1);
    }
    return buffer_check(out, what);
}

static isolet_status copy_arguments(struct command *command, const isolet_wasm_options *options)
{
    const char *name = options->name ? options->name : "program.wasm";
    TRY(put_strings(&command->args, &name, 1, "the list of arguments"));
    TRY(put_strings(&command->args, options->args, options->arg_count, "the list of arguments"));
    TRY(put_strings(&command->env, options->env, options->env_count, "the environment"));
    for (size_t i = 0; i < options->env_count; i++)
        if (*options->env[i] == '=' || !strchr(options->env[i], '='))
            return fail(ISOLET_E_ARGUMENT, "the environment entry '%s' is not NAME=value", options->env[i]);
    buffer_put_bytes(&command->input, options->input);
    return buffer_check(&command->input, "stdin, which counts as a message,");
}

static isolet_status prepare(struct command *command, const isolet_wasm_options *options)
{
    static const struct wasi_host host = WORLD(write_output);
    struct execution *execution = &command->execution;
    const isolet_limits *limits = &execution->run.limits;
    command->args = command->env = command->input = BUFFER(limits->message);
    if (options->module.size > limits->message)
        return fail(ISOLET_E_LIMIT, "the module is larger than the message limit of %" PRIu64 " bytes",
                    limits->message);
    TRY(copy_arguments(command, options));
    command->setup = (struct wasi_setup){.host = &host,
                                         .relative_only = true,
                                         .args = buffer_bytes(&command->args),
                                         .env = buffer_bytes(&command->env),
                                         .input = buffer_bytes(&command->input)};
    TRY(wasi_new(&command->setup, &execution->isolate.wasi));
    TRY(wasi_begin_turn(execution->isolate.wasi, limits->files, options->files, options->file_count,
                        time_read(CLOCK_REALTIME)));
    struct sha256 digest = sha256_of(options->module);
    return programs_acquire(execution->run.engine->programs, LITERAL(""), &digest, options->module,
                            &execution->entry);
}

isolet_status isolet_wasm_start(isolet_engine *engine, const isolet_wasm_options *options, isolet_run **out)
{
    static const struct run_kind kind = {.step = step, .destroy = destroy};
    isolet_wasm_options chosen = ISOLET_WASM_OPTIONS_INIT;
    isolet_run *run = NULL;
    TRY(options_read(&chosen, options, "isolet_wasm_options"));
    TRY(run_new(engine, &kind, sizeof(struct command), chosen.limits, chosen.flags, chosen.slice, &run));
    isolet_status status = prepare((struct command *)run, &chosen);
    if (status == ISOLET_OK)
        *out = run;
    else
        isolet_run_free(run);
    return status;
}
