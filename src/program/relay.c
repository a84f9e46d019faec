/* The host has checked the options and has had the module compiled. It sends the worker both, asks it for one
 * slice after another, and checks all that comes back against the run's limits. */
#include "program/relay.h"

#include "base/json.h"
#include "engine/runtime.h"
#include "wasi/wasi.h"

#include <math.h>

/* The worker ends a run at its limits. It is given this much longer to say so. */
#define GRACE (10 * SECOND)

enum {
    TEXT_MAX = 64 << 10, /* of each part of an error */
    CANCELS_MAX = 16,    /* a slice may only bring output, and not look at the run */
};

/* ---- The options ---- */

static void put_strings(struct buffer *out, const char *const *strings, size_t count)
{
    buffer_put_number(out, count);
    for (size_t i = 0; i < count; i++)
        buffer_put_string(out, strings[i]);
}

/* `list` is an empty buffer, which is to hold the pointers. */
static const char *const *read_strings(struct reader *reader, struct buffer *list, size_t *count)
{
    *count = reader_number(reader);
    for (size_t i = 0; i < *count; i++)
        buffer_put(list, (const void *)&(const char *){reader_string(reader)}, sizeof(char *));
    return (const char *const *)list->data;
}

isolet_status relay_put_command(struct relay *relay, const isolet_wasm_options *options,
                                const isolet_limits *limits)
{
    struct buffer *out = &relay->options;
    *out = TRUSTED_BUFFER;
    limits_save(limits, out);
    put_strings(out, &options->name, options->name != NULL);
    put_strings(out, options->args, options->arg_count);
    put_strings(out, options->env, options->env_count);
    buffer_put_field(out, options->input);
    for (size_t i = 0; i < options->file_count; i++) {
        buffer_put_string(out, options->files[i].path);
        buffer_put_field(out, options->files[i].content);
    }
    return buffer_check(out, "the options");
}

static isolet_status start_command(isolet_engine *engine, struct reader reader, isolet_run **out)
{
    struct buffer lists[] = {TRUSTED_BUFFER, TRUSTED_BUFFER, TRUSTED_BUFFER, TRUSTED_BUFFER};
    isolet_limits limits = limits_load(&reader, NULL);
    isolet_wasm_options options = ISOLET_WASM_OPTIONS_INIT;
    size_t names = 0;
    const char *const *name = read_strings(&reader, &lists[0], &names);
    options.name = name ? *name : NULL;
    options.args = read_strings(&reader, &lists[1], &options.arg_count);
    options.env = read_strings(&reader, &lists[2], &options.env_count);
    options.input = reader_field(&reader);
    for (; reader.rest.size; options.file_count++) {
        isolet_file file = {.path = reader_string(&reader)};
        file.content = reader_field(&reader);
        buffer_put(&lists[3], &file, sizeof file);
    }
    options.files = (const isolet_file *)lists[3].data;
    options.limits = &limits;
    options.flags = ISOLET_RUN_OUTPUT_EVENTS;
    bool is_whole = !(lists[0].status || lists[1].status || lists[2].status || lists[3].status);
    isolet_status status = is_whole ? isolet_wasm_start(engine, &options, out) : fail_nomem();
    for (size_t i = 0; i < COUNT_OF(lists); i++)
        buffer_clear(&lists[i]);
    return status;
}

isolet_status relay_put_isolated(struct relay *relay, const isolet_isolated_options *options,
                                 size_t reply_max)
{
    const isolet_bytes parts[] = {options->scope, options->digest, options->program, options->input};
    relay->options = TRUSTED_BUFFER;
    relay->is_isolated = true;
    relay->reply_max = reply_max;
    buffer_put_number(&relay->options, (uint64_t)time_later(time_from_seconds(options->cpu), 1));
    buffer_put_number(&relay->options, options->memory);
    for (size_t i = 0; i < COUNT_OF(parts); i++)
        buffer_put_field(&relay->options, parts[i]);
    return buffer_check(&relay->options, "the options");
}

static isolet_status start_isolated(isolet_engine *engine, struct reader reader, isolet_run **out)
{
    static const char *const runner = "WORKER"; /* the host has judged the real one */
    isolet_isolated_options options = ISOLET_ISOLATED_OPTIONS_INIT;
    options.runner = bytes_from(runner);
    options.permitted = &runner;
    options.permitted_count = 1;
    options.cpu = time_to_seconds((int64_t)reader_number(&reader));
    options.memory = reader_number(&reader);
    options.scope = reader_field(&reader);
    options.digest = reader_field(&reader);
    options.program = reader_field(&reader);
    options.input = reader_field(&reader);
    return isolet_isolated_start(engine, &options, out);
}

isolet_status relay_serve_start(isolet_engine *engine, bool is_isolated, isolet_bytes options,
                                isolet_run **out)
{
    return (is_isolated ? start_isolated : start_command)(engine, (struct reader){options, false}, out);
}

/* The code goes only to a worker that says that it lacks it. */
static isolet_status start(struct relay *relay, const struct program *program)
{
    const struct order load = {.kind = ORDER_LOAD,
                               .a = program->number,
                               .b = program->module_size << TRAIT_BITS |
                                    (program->may_bridge ? TRAIT_MAY_BRIDGE : 0) |
                                    (program->has_empty_memory ? TRAIT_EMPTY_MEMORY : 0)};
    isolet_status status = ISOLET_OK;
    for (int tries = 0; status == ISOLET_OK && !relay->handle; tries++) {
        if (tries == 2)
            return worker_distrust(relay->worker);
        struct buffer request = TRUSTED_BUFFER;
        if (tries) {
            worker_leave(relay->worker);
            relay->worker = NULL;
            order_put(&request, load, buffer_bytes(&program->code));
        }
        order_put(&request,
                  (struct order){.kind = ORDER_START, .a = program->number, .b = relay->is_isolated},
                  buffer_bytes(&relay->options));
        status = buffer_check(&request, "the program")
                     ?: workers_ask_any(program->linkage->workers, buffer_bytes(&request), false,
                                        &relay->reply, &relay->worker);
        relay->handle = status == ISOLET_OK ? relay->reply.report.handle : 0;
        buffer_clear(&request);
    }
    buffer_clear(&relay->options);
    return status;
}

/* ---- A slice: each stream and what was written to it, then 0, and at the end the result ---- */

static void put_result(const isolet_run *run, struct buffer *out)
{
    const isolet_isolated_reply *reply = isolet_isolated_result(run);
    const isolet_result *result = &run->result;
    buffer_put_number(out, reply ? reply->code : result->outcome);
    if (reply) {
        buffer_put_bytes(out, reply->text);
        return;
    }
    buffer_put_number(out, (uint64_t)result->exit_code);
    buffer_put_number(out, result->truncated);
    const isolet_bytes texts[] = {result->error_type, result->error_message, result->traceback};
    for (size_t i = 0; i < COUNT_OF(texts); i++)
        buffer_put_field(out, (isolet_bytes){texts[i].data, size_min(texts[i].size, TEXT_MAX)});
    buffer_put_bytes(out, buffer_bytes(&run->file_bytes));
}

isolet_status relay_serve_step(isolet_run *run, struct report *report, struct buffer *out)
{
    isolet_event event;
    do {
        TRY(isolet_run_next(run, &event));
        buffer_put_number(out, event.type == ISOLET_EVENT_OUTPUT ? event.stream : 0);
        if (event.type == ISOLET_EVENT_OUTPUT)
            buffer_put_field(out, event.text);
    } while (event.type == ISOLET_EVENT_OUTPUT && (output_has_event(&run->output) || run->holding));
    if (event.type == ISOLET_EVENT_OUTPUT)
        buffer_put_number(out, 0);
    if (event.type == ISOLET_EVENT_DONE)
        put_result(run, out);
    report->state = event.type == ISOLET_EVENT_OUTPUT ? ISOLET_EVENT_SLICE : event.type;
    report->cpu = (uint64_t)run->cpu.used;
    report->values[0] = event.type == ISOLET_EVENT_WAIT ? (uint64_t)time_from_seconds(event.timeout) : 0;
    return ISOLET_OK;
}

static isolet_status ask_for_slice(struct relay *relay, isolet_run *run, struct reader *rest)
{
    const struct report *report = &relay->reply.report;
    struct buffer request = TRUSTED_BUFFER;
    bool cancels = run->cancelled;
    /* Each byte of output may come by itself. */
    size_t most = buffer_bound(run->limits.output, 3, relay->reply_max + (size_t)4 * TEXT_MAX);
    most = buffer_bound(run_changes_buffer(run->limits.files).ceiling, 1, most);
    order_put(&request, (struct order){.kind = ORDER_STEP, .handle = relay->handle, .b = cancels},
              LITERAL(""));
    isolet_status status = worker_ask(relay->worker, &request, most, &relay->reply);
    buffer_clear(&request);
    TRY(status);
    *rest = (struct reader){relay->reply.bytes, false};
    for (uint64_t stream = 0; (stream = reader_number(rest));)
        output_write(&run->output, stream == ISOLET_STDOUT ? ISOLET_STDOUT : ISOLET_STDERR,
                     reader_field(rest));
    int64_t now = time_now();
    run->cpu.used = time_later(run->cpu.used, (int64_t)size_min(report->cpu, (uint64_t)(now - run->began)));
    run->worker_memory +=
        report->memory > run->worker_memory ? size_min(report->memory, INT64_MAX) - run->worker_memory : 0;
    run->stats.memory = run->worker_memory;
    if (report->state == ISOLET_EVENT_DONE) {
        relay->handle = 0; /* the worker has freed it */
        return ISOLET_OK;
    }
    relay->cancels += cancels;
    bool is_late = relay->cancels > CANCELS_MAX || now > run->wall_deadline + GRACE ||
                   run->cpu.used > run->cpu.budget + GRACE;
    bool is_event = report->state == ISOLET_EVENT_WAIT || report->state == ISOLET_EVENT_SLICE;
    return is_event && !is_late ? ISOLET_OK : worker_distrust(relay->worker);
}

isolet_status relay_step(struct relay *relay, isolet_run *run, const struct program *program,
                         isolet_event *event, struct reader *result)
{
    const struct report *report = &relay->reply.report;
    if (!relay->worker) {
        TRY(start(relay, program));
        run_start_wall(run, 0);
    }
    do
        TRY(ask_for_slice(relay, run, result));
    while (report->state == ISOLET_EVENT_SLICE && time_now() < run->slice_end &&
           !output_has_event(&run->output));
    *event = (isolet_event){.type = (isolet_event_type)report->state};
    if (event->type == ISOLET_EVENT_WAIT)
        *event = run_wait_event(run, time_now() + (int64_t)size_min(report->values[0], FOREVER));
    return ISOLET_OK;
}

/* ---- The result ---- */

static bool are_files_sound(const isolet_run *run)
{
    const isolet_result *result = &run->result;
    for (size_t i = 0; i < result->deleted_count; i++)
        if (wasi_check_files(&(isolet_file){result->deleted[i], LITERAL("")}, 1, UINT64_MAX) != ISOLET_OK)
            return false;
    return wasi_check_files(result->files, result->file_count, run->limits.files) == ISOLET_OK;
}

isolet_status relay_read_result(struct relay *relay, isolet_run *run, struct reader *result)
{
    uint64_t outcome = reader_number(result);
    int64_t exit_code = (int64_t)reader_number(result);
    run->output.truncated |= reader_number(result);
    isolet_bytes type = reader_field(result);
    isolet_bytes message = reader_field(result);
    isolet_bytes traceback = reader_field(result);
    if (result->failed || outcome > ISOLET_OUTCOME_CRASH || outcome == ISOLET_OUTCOME_PAUSED ||
        type.size > TEXT_MAX || message.size > TEXT_MAX || traceback.size > TEXT_MAX)
        return worker_distrust(relay->worker);
    if (outcome != ISOLET_OUTCOME_OK) {
        run_set_error(run, (isolet_outcome)outcome, type, message, traceback);
        run->result.exit_code = exit_code;
    }
    run->file_bytes = run_changes_buffer(run->limits.files);
    buffer_put_bytes(&run->file_bytes, result->rest);
    buffer_clear(&relay->reply.storage);
    isolet_status status = buffer_check(&run->file_bytes, "the files") ?: run_list_files(run);
    return status == ISOLET_E_NOMEM || (status == ISOLET_OK && are_files_sound(run))
               ? status
               : worker_distrust(relay->worker);
}

/* A path in it may hold the escape of a lone surrogate, which yyjson refuses. So those are left out of the
 * check. */
static isolet_status check_reply(isolet_bytes reply)
{
    struct buffer copy = buffer_copy(reply);
    for (size_t i = 2; i < copy.size; i++)
        if (memcmp(copy.data + i - 2, "\\ud", 3) == 0)
            copy.data[i] = '0';
    isolet_status status =
        buffer_check(&copy, "the reply") ?: json_check(buffer_bytes(&copy), YYJSON_TYPE_OBJ, "the reply");
    buffer_clear(&copy);
    return status;
}

isolet_status relay_read_reply(struct relay *relay, struct reader *result, isolet_isolated_code *code,
                               struct buffer *text)
{
    uint64_t given = reader_number(result);
    if (result->failed || given > ISOLET_ISOLATED_HOST_FAILURE || result->rest.size > text->ceiling ||
        !utf8_is_valid(result->rest))
        return worker_distrust(relay->worker);
    isolet_status status = given == ISOLET_ISOLATED_OK ? check_reply(result->rest) : ISOLET_OK;
    if (status != ISOLET_OK)
        return status == ISOLET_E_NOMEM ? status : worker_distrust(relay->worker);
    *code = (isolet_isolated_code)given;
    buffer_put_bytes(text, result->rest);
    return ISOLET_OK;
}

const char *relay_loss(const struct relay *relay)
{
    return relay->worker ? worker_loss(relay->worker) : NULL;
}

void relay_clear(struct relay *relay)
{
    if (relay->handle && !relay_loss(relay))
        worker_tell(relay->worker, (struct order){.kind = ORDER_FREE, .handle = relay->handle});
    if (relay->worker)
        worker_leave(relay->worker);
    buffer_clear(&relay->options);
    buffer_clear(&relay->reply.storage);
}
