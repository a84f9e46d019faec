/* The worker's side of a job. Its first step calls the route's action, which reads the body and may start a
 * run. Each step then takes the run on for one time slice, and the last writes the reply. */
#include "server/work.h"

#include "common/options.h"
#include "common/support.h"
#include "os/process.h"
#include "server/audit.h"
#include "server/config.h"

#include <resolv.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* ---- Actions that start a run ---- */

struct run_fields {
    yyjson_val *source, *inputs, *files, *limits, *tools, *seed, *returns, *frames, *input, *env, *is_wide,
        *image;
};

static bool read_program(yyjson_val *body, struct run_fields *program)
{
    const struct json_field fields[] = {
        {"source", JSON_STRING, &program->source, true},
        {"inputs", JSON_OBJECT, &program->inputs, false},
        {"files", JSON_OBJECT, &program->files, false},
        {"limits", JSON_OBJECT, &program->limits, false},
        {"tools", JSON_ARRAY, &program->tools, false},
        {"seed", JSON_NUMBER, &program->seed, false},
        {"returns", JSON_NAME, &program->returns, false},
        {"frames", JSON_BOOLEAN, &program->frames, false},
        {"stdin", JSON_ANY, &program->input, false},
        {"env", JSON_OBJECT, &program->env, false},
        {"wide_maxsize", JSON_BOOLEAN, &program->is_wide, false},
        {"image", JSON_NAME, &program->image, false},
        {0},
    };
    return json_fields(body, "", fields);
}

/* Appends what a string of Base64 holds. */
static bool json_decode_base64(yyjson_val *string, const char *where, struct evbuffer *out)
{
    if (!json_expect(string, JSON_NAME, where))
        return false;
    struct evbuffer_iovec space;
    evbuffer_reserve_space(out, (ssize_t)(yyjson_get_len(string) / 4 * 3 + 4), &space, 1);
    int size = b64_pton(yyjson_get_str(string), space.iov_base, space.iov_len);
    if (size < 0)
        return problem("%s must be Base64", where);
    space.iov_len = (size_t)size;
    evbuffer_commit_space(out, &space, 1);
    return true;
}

static bool read_content(yyjson_val *value, const char *where, struct evbuffer *out)
{
    yyjson_val *base64 = yyjson_obj_size(value) == 1 ? yyjson_obj_get(value, JSON_BYTES_TAG) : NULL;
    if (base64)
        return json_decode_base64(base64, where, out);
    if (!yyjson_is_str(value))
        return problem("%s must be a string, or {\"" JSON_BYTES_TAG "\": BASE64}", where);
    return evbuffer_add(out, json_bytes(value).data, json_bytes(value).size) == 0;
}

static bool read_files(yyjson_val *object, struct file_list *list)
{
    if (yyjson_obj_size(object) > FILES_MAX)
        return problem("files may hold at most %d files", FILES_MAX);
    bool done = true;
    yyjson_obj_iter members = yyjson_obj_iter_with(object);
    while (done && yyjson_obj_iter_has_next(&members)) {
        yyjson_val *key = yyjson_obj_iter_next(&members);
        char where[128];
        struct evbuffer *content = evbuffer_new();
        (void)snprintf(where, sizeof where, "files[\"%.100s\"]", json_bytes(key).data);
        done = json_expect(key, JSON_NAME, "a path in files") &&
               read_content(yyjson_obj_iter_get_val(key), where, content);
        if (done)
            files_append(list, must(strdup(yyjson_get_str(key))), content);
        evbuffer_free(content);
    }
    return done;
}

static bool read_returns(yyjson_val *name, uint64_t *returns)
{
    return !name || option_returns(yyjson_get_str(name), returns) ||
           problem("returns must be %s", problem_text());
}

static enum status options_for(const struct work *work, struct state *state, isolet_run_options *options)
{
    enum status status = state_options(state, options);
    if (status == STATUS_OK && work->streams)
        options->flags |= ISOLET_RUN_OUTPUT_EVENTS;
    return status;
}

/* Of a request's fields, the library finds the files wrong, or names another option. */
static enum status status_of_start(isolet_status failure)
{
    enum status status = status_of(failure);
    if (failure == ISOLET_E_ARGUMENT && strncmp(problem_text(), "the option", strlen("the option")) != 0)
        problem("files: %s", problem_text());
    return status;
}

/* What a request's fields become. */
struct run_parts {
    isolet_limits limits;
    struct file_list files;
    struct words env;
    struct evbuffer *inputs, *input;
};

static bool read_options(const struct run_fields *program, struct run_parts *parts,
                         isolet_run_options *options)
{
    if ((program->seed && !json_count(program->seed, "seed", &options->seed)) ||
        !read_returns(program->returns, &options->returns) || !read_files(program->files, &parts->files) ||
        !caller_env_read(program->env, &parts->env) ||
        (program->input && !yyjson_is_null(program->input) &&
         !read_content(program->input, "stdin", parts->input)))
        return false;
    if (program->inputs)
        json_put_parsed(sink_for(parts->inputs), program->inputs);
    options->source = json_bytes(program->source);
    options->inputs = bytes_of(parts->inputs);
    options->input = bytes_of(parts->input);
    options->env = parts->env.items;
    options->env_count = parts->env.count;
    options->files = parts->files.items;
    options->file_count = parts->files.count;
    options->limits = &parts->limits;
    options->flags |= program->seed ? ISOLET_RUN_SEEDED : 0;
    options->flags |= yyjson_is_true(program->frames) ? ISOLET_RUN_FRAMES : 0;
    options->flags |= yyjson_is_true(program->is_wide) ? ISOLET_RUN_WIDE_MAXSIZE : 0;
    return true;
}

/* A state without a session gives a run that is no turn. */
static enum status start_run(struct work *work, struct state *state, const struct run_fields *program)
{
    struct run_parts parts = {.inputs = evbuffer_new(), .input = evbuffer_new()};
    isolet_run_options options;
    isolet_engine *engine;
    audit_put_content(work->audit, "source", json_bytes(program->source));
    enum status status = state_engine(state, &engine) ?: options_for(work, state, &options)
                                                      ?: state_limits(state, program->limits, &parts.limits);
    if (status == STATUS_OK && !read_options(program, &parts, &options))
        status = STATUS_BAD_REQUEST;
    if (status == STATUS_OK)
        status = status_of_start(state->session ? isolet_session_start(state->session, &options, &work->run)
                                                : isolet_run_start(engine, &options, &work->run));
    evbuffer_free(parts.inputs);
    evbuffer_free(parts.input);
    caller_env_clear(&parts.env);
    files_clear(&parts.files);
    return status;
}

static enum status make_entry(struct work *work, bool is_session)
{
    return store_entry_new(work->tenant, work->policy, is_session, &work->made);
}

enum status action_run(struct work *work, yyjson_val *body)
{
    struct run_fields program;
    if (!read_program(body, &program))
        return STATUS_BAD_REQUEST;
    if (!yyjson_arr_size(program.tools)) {
        struct state state = {.tenant = work->tenant, .policy = work->policy};
        return state_begin(&state, program.image) ?: start_run(work, &state, &program);
    }
    return make_entry(work, false) ?: state_begin(&work->made->state, program.image)
           ?: state_open(&work->made->state, program.tools, NULL, NULL, NULL)
           ?: start_run(work, &work->made->state, &program);
}

enum status work_ready_turn(struct work *work, yyjson_val *tools)
{
    struct state *state = &work->entry->state;
    if (!state->is_paused)
        return state_set_turn_tools(state, tools) ? state_unshelve(state) : STATUS_BAD_REQUEST;
    problem("the session has a run that waits for answers; answer it, or delete it");
    return STATUS_CONFLICT;
}

enum status action_turn(struct work *work, yyjson_val *body)
{
    struct run_fields program;
    struct state *state = &work->entry->state;
    if (!read_program(body, &program))
        return STATUS_BAD_REQUEST;
    if (program.image && !yyjson_equals_str(program.image, state->image.text)) {
        problem("image must be the session's own, which is '%s'", state->image.text);
        return STATUS_BAD_REQUEST;
    }
    return work_ready_turn(work, program.tools) ?: start_run(work, state, &program);
}

static bool give_answer(isolet_run *run, yyjson_val *answer, size_t index)
{
    struct {
        yyjson_val *id, *value, *error;
    } given;
    const struct json_field fields[] = {
        {"id", JSON_NUMBER, &given.id, true},
        {"value", JSON_ANY, &given.value, false},
        {"error", JSON_STRING, &given.error, false},
        {0},
    };
    char where[40];
    uint64_t id;
    (void)snprintf(where, sizeof where, "answers[%zu]", index);
    if (!json_fields(answer, where, fields))
        return false;
    if (!json_count(given.id, "id", &id))
        return problem("%s.%s", where, problem_text());
    if (given.error ? given.value && !yyjson_is_null(given.value) : !given.value)
        return problem("%s must have either value or error", where);
    struct evbuffer *value = evbuffer_new();
    if (!given.error)
        json_put_parsed(sink_for(value), given.value);
    isolet_status status = given.error ? isolet_run_fail(run, id, json_bytes(given.error))
                                       : isolet_run_answer(run, id, bytes_of(value));
    evbuffer_free(value);
    return status == ISOLET_OK || problem("%s.id: %s", where, isolet_last_error());
}

/* Continues the paused turn of `state`, with a list of answers or NULL.
 * After a refusal the run is freed before its first step, which leaves the turn as it was. */
static enum status resume_turn(struct work *work, struct state *state, yyjson_val *answers)
{
    isolet_run_options options;
    enum status status = options_for(work, state, &options)
                             ?: status_of(isolet_session_resume(state->session, &options, &work->run));
    if (status != STATUS_OK)
        return status;
    yyjson_arr_iter list = yyjson_arr_iter_with(answers);
    for (yyjson_val *answer; (answer = yyjson_arr_iter_next(&list));)
        if (!give_answer(work->run, answer, list.idx - 1))
            return STATUS_BAD_REQUEST;
    return STATUS_OK;
}

enum status action_answer(struct work *work, yyjson_val *body)
{
    yyjson_val *answers, *seen;
    const struct json_field fields[] = {
        {"answers", JSON_ARRAY, &answers, true},
        {"seen", JSON_NUMBER, &seen, false},
        {0},
    };
    if (!json_fields(body, "", fields) || (seen && !json_count(seen, "seen", &work->seen)))
        return STATUS_BAD_REQUEST;
    if (!work->was_paused) { /* these waited behind a request that was cancelled */
        problem("the run has ended");
        return STATUS_CONFLICT;
    }
    work->wants_all = !yyjson_arr_size(answers);
    enum status status = state_unshelve(&work->entry->state);
    return status == STATUS_OK ? resume_turn(work, &work->entry->state, answers) : status;
}

enum status action_isolated_run(struct work *work, yyjson_val *body)
{
    struct evbuffer *scratch = evbuffer_new();
    const struct policy *policy = work->policy;
    isolet_isolated_options options = isolated_options(&policy->runners, &policy->settings.limits);
    isolet_engine *engine;
    enum status status = STATUS_BAD_REQUEST;
    if (isolated_read_request(body, scratch, &options))
        status = status_of(tenant_engine(work->tenant, policy_image(policy, NULL), &engine)
                               ?: isolet_isolated_start(engine, &options, &work->run));
    evbuffer_free(scratch);
    return status;
}

/* ---- Actions that keep, copy and move state ---- */

/* A copy that is paused goes on until it pauses again, which gives its pending calls and an id for them. */
static enum status introduce(struct work *work, yyjson_val *answers)
{
    struct store_entry *entry = work->made;
    enum status made = entry->is_session ? STATUS_CREATED : STATUS_OK;
    if (entry->is_session)
        work->ids[ID_SESSION] = id_new();
    if (entry->state.is_paused) {
        enum status status = resume_turn(work, &entry->state, answers);
        return status == STATUS_OK ? made : status;
    }
    if (!entry->is_session || yyjson_arr_size(answers)) {
        problem("state holds no run that waits for answers");
        return STATUS_BAD_REQUEST;
    }
    evbuffer_add_printf(reply_text(work->reply), "{\"session\":\"%s\"}\n", work->ids[ID_SESSION].text);
    return made;
}

enum status action_create(struct work *work, yyjson_val *body)
{
    yyjson_val *tools, *limits, *env, *image;
    const struct json_field fields[] = {
        {"tools", JSON_ARRAY, &tools, false},
        {"limits", JSON_OBJECT, &limits, false},
        {"env", JSON_OBJECT, &env, false},
        {"image", JSON_NAME, &image, false},
        {0},
    };
    if (!json_fields(body, "", fields))
        return STATUS_BAD_REQUEST;
    return make_entry(work, true) ?: state_begin(&work->made->state, image)
           ?: state_open(&work->made->state, tools, limits, env, NULL) ?: introduce(work, NULL);
}

enum status action_fork(struct work *work, yyjson_val *body UNUSED)
{
    return make_entry(work, true) ?: state_unshelve(&work->entry->state)
           ?: state_fork(&work->entry->state, &work->made->state) ?: introduce(work, NULL);
}

enum status action_export(struct work *work, yyjson_val *body UNUSED)
{
    enum status status = state_unshelve(&work->entry->state);
    return status == STATUS_OK ? state_export(&work->entry->state, reply_text(work->reply)) : status;
}

static enum status load_state(struct state *state, yyjson_val *base64, yyjson_val *tools, yyjson_val *limits)
{
    struct evbuffer *decoded = evbuffer_new();
    enum status status = STATUS_BAD_REQUEST;
    if (json_decode_base64(base64, "state", decoded)) {
        isolet_bytes saved = bytes_of(decoded);
        status = state_open(state, tools, limits, NULL, &saved);
    }
    evbuffer_free(decoded);
    return status;
}

static enum status import(struct work *work, yyjson_val *body, bool as_session)
{
    struct {
        yyjson_val *state, *tools, *turn_tools, *limits, *answers, *portable, *allow_divergence, *image;
    } given;
    const struct json_field fields[] = {
        {"state", JSON_STRING, &given.state, true},
        {"tools", JSON_ARRAY, &given.tools, false},
        {"turn_tools", JSON_ARRAY, &given.turn_tools, false},
        {"limits", JSON_OBJECT, &given.limits, false},
        {"answers", JSON_ARRAY, &given.answers, false},
        {"portable", JSON_BOOLEAN, &given.portable, false},
        {"allow_divergence", JSON_BOOLEAN, &given.allow_divergence, false},
        {"image", JSON_NAME, &given.image, false},
        {0},
    };
    if (!json_fields(body, "", fields))
        return STATUS_BAD_REQUEST;
    enum status status = make_entry(work, as_session) ?: state_begin(&work->made->state, given.image);
    if (status != STATUS_OK)
        return status;
    if (!state_set_turn_tools(&work->made->state, given.turn_tools))
        return STATUS_BAD_REQUEST;
    work->made->state.allows_divergence = yyjson_is_true(given.allow_divergence);
    status = load_state(&work->made->state, given.state, given.tools, given.limits);
    return status == STATUS_OK ? introduce(work, given.answers) : status;
}

enum status action_import_session(struct work *work, yyjson_val *body)
{
    return import(work, body, true);
}

enum status action_import_run(struct work *work, yyjson_val *body)
{
    return import(work, body, false);
}

enum status action_roll_back(struct work *work, yyjson_val *body UNUSED)
{
    struct state *state = &work->entry->state;
    work->ends_run = true;
    if (!state->is_paused)
        return STATUS_NO_CONTENT;
    enum status status = state_unshelve(state);
    if (status == STATUS_OK)
        status = state_roll_back(state);
    return status == STATUS_OK ? STATUS_NO_CONTENT : status;
}

enum status action_shelve(struct work *work, yyjson_val *body UNUSED)
{
    state_shelve(&work->entry->state);
    return STATUS_NO_CONTENT;
}

/* ---- Writing the reply ---- */

static void put_output(struct evbuffer *out, const isolet_event *event)
{
    evbuffer_add_printf(out, "event: output\ndata: {\"stream\":\"%s\",\"text\":",
                        event->stream == ISOLET_STDOUT ? "stdout" : "stderr");
    json_put_string(sink_for(out), event->text);
    put_text(out, "}\n\n");
}

static struct store_entry *subject_of(const struct work *work)
{
    return work->made ? work->made : work->entry;
}

/* Gives the result a copy of its list of calls, and returns that. Free it afterwards. */
static isolet_call **copy_calls(isolet_result *result)
{
    isolet_call **list = (isolet_call **)allocate_zeroed(result->call_count, sizeof *list + sizeof **list);
    isolet_call *calls = (isolet_call *)(list + result->call_count);
    for (size_t i = 0; i < result->call_count; i++) {
        calls[i] = *result->calls[i];
        list[i] = &calls[i];
    }
    result->calls = (const isolet_call *const *)list;
    return list;
}

/* Returns whether they had more than `most` bytes, and so were dropped. */
static bool drop_arguments(isolet_call *call, size_t most)
{
    bool drops = call->args.size + call->kwargs.size > most;
    if (drops)
        call->args = call->kwargs = isolet_text("");
    return drops;
}

/* A client that answers call after call would get the same files each time, and the arguments of every open
 * call twice. The calls are in the order of their ids. */
static void put_minimal(const struct work *work, isolet_result result)
{
    enum { PENDING_BYTES = 16 << 20, LISTED_BYTES = 64 << 10, REPEATED_BYTES = 256 };
    struct evbuffer *out = reply_text(work->reply);
    bool lacks = result.file_count + result.deleted_count;
    isolet_call **calls = copy_calls(&result);
    size_t count = 0;
    for (size_t i = 0, pending = 0; i < result.call_count; i++) {
        bool is_open = calls[i]->state == ISOLET_CALL_OPEN;
        bool is_first = !pending;
        pending += is_open ? calls[i]->args.size + calls[i]->kwargs.size : 0;
        if (is_open && !is_first && pending > PENDING_BYTES)
            continue;
        if (!work->wants_all && calls[i]->id <= work->seen)
            lacks |= drop_arguments(calls[i], REPEATED_BYTES) && is_open;
        calls[count++] = calls[i];
    }
    bool is_abridged = lacks && result.outcome == ISOLET_OUTCOME_PAUSED && !work->wants_all;
    result.call_count = count;
    result_put_pending(sink_for(out), &result);
    put_text(out, is_abridged ? ",\"abridged\":true," : ",");
    if (is_abridged)
        result.file_count = result.deleted_count = 0;
    for (size_t i = 0; i < count; i++)
        drop_arguments(calls[i], LISTED_BYTES);
    result_put_members(sink_for(out), &result);
    free((void *)calls);
}

static void put_result(struct work *work, const isolet_result *result)
{
    struct evbuffer *out = reply_text(work->reply);
    put_text(out, "{");
    if (*work->ids[ID_SESSION].text)
        evbuffer_add_printf(out, "\"session\":\"%s\",", work->ids[ID_SESSION].text);
    if (result->outcome == ISOLET_OUTCOME_PAUSED)
        evbuffer_add_printf(out, "\"run\":\"%s\",", work->ids[ID_RUN].text);
    if (work->is_minimal) {
        put_minimal(work, *result);
    } else {
        result_put_pending(sink_for(out), result);
        put_text(out, ",");
        result_put_members(sink_for(out), result);
    }
    put_text(out, "}\n");
    work->outcome = result->outcome;
}

void work_set_status(struct work *work, enum status status)
{
    work->status = status;
    if (status < STATUS_BAD_REQUEST)
        return;
    reply_release(work->reply);
    work->reply = status_refusal(status);
    work->headers = NULL;
}

static void blame_memory(isolet_result *result, const char *message)
{
    result->outcome = ISOLET_OUTCOME_MEMORY;
    result->error_type = isolet_text("MemoryError");
    result->error_message = isolet_text(message);
    result->traceback = isolet_text("");
    result->exit_code = 1;
}

static void blame_shedding(isolet_result *result, enum shedding shedding)
{
    static const char *const messages[] = {
        [SHED_FOR_SERVICE] = "the service ran out of memory, and this run had taken the most",
        [SHED_FOR_MEMORY_QUOTA] = "you passed your quota-memory, and this run had taken the most",
        [SHED_FOR_CPU_QUOTA] = "you used up your quota-cpu for this period",
    };
    blame_memory(result, messages[shedding]);
    if (shedding != SHED_FOR_CPU_QUOTA)
        return;
    result->outcome = ISOLET_OUTCOME_CPU;
    result->error_type = isolet_text("TimeoutError");
}

/* Leaves out all that can be large: the value, the displays, the files and the calls' arguments. */
static void put_outline(struct work *work, isolet_result result)
{
    isolet_call **calls = copy_calls(&result);
    for (size_t i = 0; i < result.call_count; i++)
        drop_arguments(calls[i], 0);
    result.value = isolet_text("null");
    result.displays = isolet_text("[]");
    result.value_is_repr = false;
    result.file_count = result.deleted_count = 0;
    result.rolled_back |= result.outcome == ISOLET_OUTCOME_PAUSED && subject_of(work)->is_session;
    blame_memory(&result, "the result, with its files, is larger than the service has memory to send");
    reply_restart(work->reply, UINT64_MAX);
    put_result(work, &result);
    free((void *)calls);
}

static void write_result(struct work *work)
{
    isolet_result result = *isolet_run_result(work->run);
    bool is_paused = result.outcome == ISOLET_OUTCOME_PAUSED;
    struct id named = work->ids[ID_RUN];
    result.rolled_back = result.rolled_back && subject_of(work)->is_session;
    if (work->shedding && result.outcome == ISOLET_OUTCOME_CANCELLED)
        blame_shedding(&result, work->shedding);
    audit_put_calls(work->audit, &result);
    if (work->conclude) {
        work_set_status(work, work->conclude(work, &result));
        return;
    }
    if (is_paused && !*named.text)
        work->ids[ID_RUN] = id_new();
    work->has_result = true;
    work->stats = *result.stats;
    reply_restart(work->reply, work->promised);
    put_result(work, &result);
    if (reply_is_whole(work->reply))
        return;
    work->ids[ID_RUN] = named;
    work->is_unanswerable = is_paused;
    put_outline(work, result);
}

static enum status status_of_isolated(isolet_isolated_code code)
{
    switch (code) {
    case ISOLET_ISOLATED_OK:
        return STATUS_OK;
    case ISOLET_ISOLATED_INPUT_TOO_LARGE:
        return STATUS_TOO_LARGE;
    case ISOLET_ISOLATED_RUNNER_NOT_PERMITTED:
    case ISOLET_ISOLATED_RUNNER_NOT_BOUND:
        return STATUS_FORBIDDEN;
    case ISOLET_ISOLATED_COMPILER_LIMIT:
    case ISOLET_ISOLATED_CPU_LIMIT:
    case ISOLET_ISOLATED_MEMORY_LIMIT:
    case ISOLET_ISOLATED_CANCELLED:
    case ISOLET_ISOLATED_OUTPUT_FILES_TOO_LARGE:
    case ISOLET_ISOLATED_OUTPUT_FILE_NOT_UTF8:
        return STATUS_UNPROCESSABLE;
    case ISOLET_ISOLATED_HOST_FAILURE:
        return STATUS_HOST_FAILURE;
    default:
        return STATUS_BAD_REQUEST;
    }
}

static void write_isolated(struct work *work, const isolet_isolated_reply *isolated)
{
    struct evbuffer *out = reply_text(work->reply);
    work->status = status_of_isolated(isolated->code);
    work->is_isolated = isolated->key.size > 0;
    audit_put(work->audit, "outcome", isolet_text(isolet_isolated_code_name(isolated->code)));
    result_put_isolated(sink_for(out), isolated);
    put_text(out, "\n");
}

/* ---- Steps ---- */

#define SLICE_SECONDS 0.002

/* With --state, takes what is new of the entry while the work still has a thread. */
static enum status save_state(struct work *work)
{
    struct store_entry *entry = subject_of(work);
    struct keeping *keeping = &work->keeping;
    bool has_changed = work->was_paused || (work->has_run && !work->is_rolled_back);
    if (!config.state || !entry || !entry->state.session ||
        !(work->made || (keeping->may_change && has_changed)))
        return STATUS_OK;
    keeping->state.is_whole |= work->made != NULL;
    return state_save(&entry->state, &keeping->state);
}

static void prepare_keeping(struct work *work)
{
    enum status status = work->status < STATUS_BAD_REQUEST ? save_state(work) : work->status;
    if (status != STATUS_OK && work->status < STATUS_BAD_REQUEST)
        work_set_status(work, status);
    if (status != STATUS_OK ||
        !(work->keeping.has_key || (config.state && work->has_result && *work->ids[ID_RUN].text)))
        return;
    work->keeping.reply = evbuffer_new();
    reply_pack(work->reply, work->keeping.reply);
}

static void end_work(struct work *work)
{
    struct store_entry *entry = subject_of(work);
    isolet_run_free(work->run);
    work->run = NULL;
    enum status status = work->is_unanswerable ? state_roll_back(&entry->state) : STATUS_OK;
    if (status != STATUS_OK)
        work_set_status(work, status);
    reply_seal(work->reply);
    if (entry && entry->state.session)
        entry->state.is_paused = isolet_session_is_paused(entry->state.session);
    if (entry && !entry->is_session && !entry->state.is_paused)
        state_clear(&entry->state);
    prepare_keeping(work);
}

static void call_action(struct work *work)
{
    if (work->entry) {
        work->entry->state.tenant = work->tenant;
        work->entry->state.policy = work->policy;
        work->was_paused = work->entry->state.is_paused;
    }
    isolet_bytes text = work->path ? LITERAL("") : bytes_of(work->body);
    yyjson_doc *body = json_parse(text.size ? text : LITERAL("{}"), "the body");
    evbuffer_drain(work->body, text.size);
    work_set_status(work, body ? work->action(work, yyjson_doc_get_root(body)) : STATUS_BAD_REQUEST);
    evbuffer_drain(work->body, SIZE_MAX);
    yyjson_doc_free(body);
    work->action = NULL;
}

/* Returns whether the run goes on. */
static bool advance_run(struct work *work)
{
    double until = seconds_now() + SLICE_SECONDS;
    work->has_run = true;
    do {
        isolet_status status = isolet_run_next(work->run, &work->event);
        if (status != ISOLET_OK) {
            work_set_status(work, status_of(status));
            return false;
        }
        if (work->event.type == ISOLET_EVENT_OUTPUT)
            put_output(work->events, &work->event);
    } while (work->event.type == ISOLET_EVENT_OUTPUT && seconds_now() < until);
    if (work->event.type != ISOLET_EVENT_DONE)
        return true;
    work->is_rolled_back = isolet_run_result(work->run)->rolled_back;
    work->is_cancelled = isolet_run_result(work->run)->outcome == ISOLET_OUTCOME_CANCELLED;
    if (isolet_isolated_result(work->run))
        write_isolated(work, isolet_isolated_result(work->run));
    else
        write_result(work);
    return false;
}

/* Even one slice can fill the guest's memory. A run that ends in its first is not measured. */
void work_step(struct work *work)
{
    uint64_t here = process_thread_touched();
    uint64_t elsewhere = work->run ? isolet_run_worker_memory(work->run) : 0;
    if (work->action)
        call_action(work);
    if (!work->run || work->status >= STATUS_BAD_REQUEST || !advance_run(work)) {
        end_work(work);
        return;
    }
    here = process_thread_touched() - here;
    work->touched_here += here;
    work->touched += here + isolet_run_worker_memory(work->run) - elsewhere;
}
