/* A WASI command as a kind of run, with the limits and the result of a Python run. execution.c runs the
 * program; this file gives it its arguments and files, and turns the way it ended into an outcome. */
#include "program/command.h"

#include "base/base.h"

#include <inttypes.h>
#include <stdio.h>

enum {
    FRAME_NAME_MAX = 200,
    /* For Wasmtime's account of a failure, which quotes the module's names and types. */
    FAILURE_TEXT_MAX = 64 << 20,
};

static void write_command_output(struct isolate *isolate, isolet_stream stream, isolet_bytes bytes)
{
    output_write(&execution_of(isolate)->run.output, stream, bytes);
}

/* ---- The result ---- */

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

static isolet_status report_trap(struct execution *execution)
{
    struct buffer cause = BUFFER(FAILURE_TEXT_MAX);
    struct buffer traceback = BUFFER(FAILURE_TEXT_MAX);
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
    isolet_status status = buffer_check(cause.status ? &cause : &traceback, "the description of the trap");
    buffer_clear(&cause);
    buffer_clear(&traceback);
    return status;
}

/* Each language has its own way to die when it is refused memory, so any failure after that is put down to
 * it. */
static isolet_status report_end(struct execution *execution, enum execution_end ending)
{
    isolet_run *run = &execution->run;
    if (ending == END_STOPPED) {
        run_set_stopped(run, execution->stopped);
    } else if (ending == END_NO_START) {
        run_set_error(run, ISOLET_OUTCOME_CRASH, LITERAL("LinkError"),
                      LITERAL(EXECUTION_NO_START ": build it as a WASI command"), LITERAL(""));
    } else if (ending == END_EXITED && execution->exit_code == 0) {
        return ISOLET_OK;
    } else if (execution->arenas.refused || (ending == END_TRAPPED && execution_heap_failure(execution))) {
        run_set_stopped(run, ISOLET_OUTCOME_MEMORY);
    } else if (ending == END_TRAPPED) {
        return report_trap(execution);
    } else {
        char message[64];
        (void)snprintf(message, sizeof message, "the program exited with code %" PRId64,
                       execution->exit_code);
        run_set_error(run, ISOLET_OUTCOME_EXCEPTION, LITERAL("SystemExit"), bytes_from(message), LITERAL(""));
    }
    if (ending == END_EXITED)
        run->result.exit_code = execution->exit_code;
    return ISOLET_OK;
}

/* ---- Running ---- */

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

static isolet_status finish_command(struct execution *execution, enum execution_end ending,
                                    isolet_event *event)
{
    TRY(report_end(execution, ending));
    TRY(run_collect_files(&execution->run, execution->isolate.wasi, execution->run.limits.files));
    execution_close(execution);
    *event = (isolet_event){.type = ISOLET_EVENT_DONE};
    return ISOLET_OK;
}

/* The run that has been prepared here has served only to check the options. */
static isolet_status relay_command(struct execution *execution, isolet_event *event)
{
    isolet_run *run = &execution->run;
    struct reader result;
    if (execution->isolate.wasi)
        execution_close(execution);
    isolet_status status = relay_step(&execution->relay, run, execution->program, event, &result);
    if (status == ISOLET_OK && event->type == ISOLET_EVENT_DONE)
        status = relay_read_result(&execution->relay, run, &result);
    if (status == ISOLET_OK || !relay_loss(&execution->relay))
        return status;
    char message[160];
    (void)snprintf(message, sizeof message, "the guest crashed: %s", relay_loss(&execution->relay));
    run_set_error(run, ISOLET_OUTCOME_CRASH, LITERAL("Crash"), bytes_from(message), LITERAL(""));
    run->result.file_count = run->result.deleted_count = 0;
    *event = (isolet_event){.type = ISOLET_EVENT_DONE};
    return ISOLET_OK;
}

static isolet_status step_command(isolet_run *run, isolet_event *event)
{
    struct execution *execution = (struct execution *)run;
    if (!execution->program) {
        execution->stopped = run_overdue(run);
        if (execution->stopped)
            return finish_command(execution, END_STOPPED, event);
        if (!execution_await(execution, event))
            return ISOLET_OK;
        TRY(check_verdict(execution->program));
        if (!run->engine->has_workers)
            execution_begin(execution);
    }
    if (run->engine->has_workers)
        return relay_command(execution, event);
    enum execution_end ending = execution_advance(execution, event);
    return ending ? finish_command(execution, ending, event) : ISOLET_OK;
}

static void destroy_command(isolet_run *run)
{
    struct wasi_command *command = (struct wasi_command *)run;
    execution_clear(&command->execution);
    buffer_clear(&command->args);
    buffer_clear(&command->env);
    buffer_clear(&command->input);
}

const struct run_kind command_kind = {.step = step_command, .destroy = destroy_command};

/* ---- Starting ---- */

static isolet_status put_c_strings(struct buffer *out, const char *const *strings, size_t count,
                                   const char *what)
{
    for (size_t i = 0; i < count; i++) {
        if (!strings || !strings[i])
            return fail(ISOLET_E_ARGUMENT, "%s has a NULL in it", what);
        buffer_put(out, strings[i], strlen(strings[i]) + 1);
    }
    return buffer_check(out, what);
}

static isolet_status copy_arguments(struct wasi_command *command, const isolet_wasm_options *options)
{
    const char *name = options->name ? options->name : "program.wasm";
    TRY(put_c_strings(&command->args, &name, 1, "the list of arguments"));
    TRY(put_c_strings(&command->args, options->args, options->arg_count, "the list of arguments"));
    TRY(put_c_strings(&command->env, options->env, options->env_count, "the environment"));
    for (size_t i = 0; i < options->env_count; i++)
        if (*options->env[i] == '=' || !strchr(options->env[i], '='))
            return fail(ISOLET_E_ARGUMENT, "the environment entry '%s' is not NAME=value", options->env[i]);
    buffer_put_bytes(&command->input, options->input);
    return buffer_check(&command->input, "stdin, which counts as a message,");
}

isolet_status command_prepare(struct wasi_command *command, const isolet_wasm_options *options)
{
    static const struct wasi_host host = EXECUTION_WASI_HOST(write_command_output);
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
    if (!execution->run.engine->programs)
        return ISOLET_OK;
    if (execution->run.engine->has_workers)
        TRY(relay_put_command(&execution->relay, options, limits));
    struct sha256 digest = sha256_of(options->module);
    return programs_acquire(execution->run.engine->programs, LITERAL(""), &digest, options->module, NULL,
                            &execution->entry);
}
