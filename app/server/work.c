/* The worker's side of a job. Its first step calls the route's action, which reads the body and may start a
 * run. Each step then takes the run on for one time slice, and the last writes the reply. */
#include "server/work.h"

#include "common/options.h"
#include "common/support.h"
#include "os/process.h"
#include "server/config.h"

#include <pthread.h>
#include <resolv.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* ---- Actions that start a run ---- */

struct run_fields {
    yyjson_val *source, *inputs, *files, *limits, *tools, *seed, *returns, *frames, *input, *env, *is_wide;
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

static isolet_run_options options_for(const struct work *work, const struct state *state)
{
    isolet_run_options options = state_options(state);
    options.flags |= work->streams ? ISOLET_RUN_OUTPUT_EVENTS : 0;
    return options;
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
    if (!caller_limits_read(program->limits, &parts->limits) ||
        (program->seed && !json_count(program->seed, "seed", &options->seed)) ||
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
    struct run_parts parts = {.limits = state->limits, .inputs = evbuffer_new(), .input = evbuffer_new()};
    isolet_run_options options = options_for(work, state);
    enum status status = STATUS_BAD_REQUEST;
    if (read_options(program, &parts, &options))
        status =
            status_of_start(state->session ? isolet_session_start(state->session, &options, &work->run)
                                           : isolet_run_start(config.settings.engine, &options, &work->run));
    evbuffer_free(parts.inputs);
    evbuffer_free(parts.input);
    caller_env_clear(&parts.env);
    files_clear(&parts.files);
    return status;
}

enum status action_run(struct work *work, yyjson_val *body)
{
    struct run_fields program;
    if (!read_program(body, &program))
        return STATUS_BAD_REQUEST;
    if (!yyjson_arr_size(program.tools))
        return start_run(work, &(struct state){.limits = config.settings.limits}, &program);
    work->made = store_entry_new(false);
    if (!work->made)
        return STATUS_OVERLOADED;
    enum status status = state_open(&work->made->state, program.tools, NULL, NULL, NULL);
    return status == STATUS_OK ? start_run(work, &work->made->state, &program) : status;
}

enum status action_turn(struct work *work, yyjson_val *body)
{
    struct run_fields program;
    struct state *state = &work->entry->state;
    if (state->is_paused) {
        problem("the session has a run that waits for answers; answer it, or delete it");
        return STATUS_CONFLICT;
    }
    if (!read_program(body, &program) || !declared_read(&state->turn_tools, program.tools))
        return STATUS_BAD_REQUEST;
    enum status status = state_unshelve(state);
    return status == STATUS_OK ? start_run(work, state, &program) : status;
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
    isolet_run_options options = options_for(work, state);
    isolet_status status = isolet_session_resume(state->session, &options, &work->run);
    if (status != ISOLET_OK)
        return status_of(status);
    yyjson_arr_iter list = yyjson_arr_iter_with(answers);
    for (yyjson_val *answer; (answer = yyjson_arr_iter_next(&list));)
        if (!give_answer(work->run, answer, list.idx - 1))
            return STATUS_BAD_REQUEST;
    return STATUS_OK;
}

enum status action_answer(struct work *work, yyjson_val *body)
{
    yyjson_val *answers;
    if (!json_fields(body, "", (struct json_field[]){{"answers", JSON_ARRAY, &answers, true}, {0}}))
        return STATUS_BAD_REQUEST;
    enum status status = state_unshelve(&work->entry->state);
    return status == STATUS_OK ? resume_turn(work, &work->entry->state, answers) : status;
}

enum status action_isolated_run(struct work *work, yyjson_val *body)
{
    struct evbuffer *scratch = evbuffer_new();
    isolet_isolated_options options = isolated_options(&config.runners, &config.settings.limits);
    enum status status = STATUS_BAD_REQUEST;
    if (isolated_read_request(body, scratch, &options))
        status = status_of(isolet_isolated_start(config.settings.engine, &options, &work->run));
    evbuffer_free(scratch);
    return status;
}

/* ---- Actions that look at a session's files ---- */

static void put_found(struct work *work, const char *name, void (*put)(struct sink, isolet_bytes),
                      isolet_buffer *found)
{
    struct evbuffer *out = reply_text(work->reply);
    evbuffer_add_printf(out, "{\"%s\":", name);
    put(sink_for(out), (isolet_bytes){found->data, found->size});
    put_text(out, "}\n");
    isolet_buffer_free(found);
}

enum status action_list_files(struct work *work, yyjson_val *body UNUSED)
{
    isolet_buffer list;
    enum status status = state_unshelve(&work->entry->state);
    if (status == STATUS_OK)
        status = status_of(isolet_session_files(work->entry->state.session, &list));
    if (status == STATUS_OK)
        put_found(work, "files", json_put_text, &list);
    return status;
}

enum status action_read_file(struct work *work, yyjson_val *body)
{
    yyjson_val *path;
    isolet_buffer content;
    if (!json_fields(body, "", (struct json_field[]){{"path", JSON_NAME, &path, true}, {0}}))
        return STATUS_BAD_REQUEST;
    enum status status = state_unshelve(&work->entry->state);
    if (status != STATUS_OK)
        return status;
    /* A file is copied whole, and its holes cost nothing until then, so only one is copied at a time. */
    static pthread_mutex_t copying = PTHREAD_MUTEX_INITIALIZER;
    pthread_mutex_lock(&copying);
    isolet_status outcome = isolet_session_read(work->entry->state.session, yyjson_get_str(path), &content);
    status = status_of(outcome);
    if (status == STATUS_OK)
        put_found(work, "content", json_put_content, &content);
    pthread_mutex_unlock(&copying);
    return outcome == ISOLET_E_ARGUMENT ? STATUS_NOT_FOUND : status;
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
    yyjson_val *tools, *limits, *env;
    const struct json_field fields[] = {
        {"tools", JSON_ARRAY, &tools, false},
        {"limits", JSON_OBJECT, &limits, false},
        {"env", JSON_OBJECT, &env, false},
        {0},
    };
    if (!json_fields(body, "", fields))
        return STATUS_BAD_REQUEST;
    work->made = store_entry_new(true);
    if (!work->made)
        return STATUS_OVERLOADED;
    enum status status = state_open(&work->made->state, tools, limits, env, NULL);
    return status == STATUS_OK ? introduce(work, NULL) : status;
}

enum status action_fork(struct work *work, yyjson_val *body UNUSED)
{
    work->made = store_entry_new(true);
    if (!work->made)
        return STATUS_OVERLOADED;
    enum status status = state_unshelve(&work->entry->state);
    if (status == STATUS_OK)
        status = state_fork(&work->entry->state, &work->made->state);
    return status == STATUS_OK ? introduce(work, NULL) : status;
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
        yyjson_val *state, *tools, *turn_tools, *limits, *answers, *portable, *allow_divergence;
    } given;
    const struct json_field fields[] = {
        {"state", JSON_STRING, &given.state, true},
        {"tools", JSON_ARRAY, &given.tools, false},
        {"turn_tools", JSON_ARRAY, &given.turn_tools, false},
        {"limits", JSON_OBJECT, &given.limits, false},
        {"answers", JSON_ARRAY, &given.answers, false},
        {"portable", JSON_BOOLEAN, &given.portable, false},
        {"allow_divergence", JSON_BOOLEAN, &given.allow_divergence, false},
        {0},
    };
    if (!json_fields(body, "", fields))
        return STATUS_BAD_REQUEST;
    work->made = store_entry_new(as_session);
    if (!work->made)
        return STATUS_OVERLOADED;
    if (!declared_read(&work->made->state.turn_tools, given.turn_tools))
        return STATUS_BAD_REQUEST;
    work->made->state.allows_divergence = yyjson_is_true(given.allow_divergence);
    enum status status = load_state(&work->made->state, given.state, given.tools, given.limits);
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

static void put_result(struct work *work, const isolet_result *result)
{
    struct evbuffer *out = reply_text(work->reply);
    put_text(out, "{");
    if (*work->ids[ID_SESSION].text)
        evbuffer_add_printf(out, "\"session\":\"%s\",", work->ids[ID_SESSION].text);
    if (result->outcome == ISOLET_OUTCOME_PAUSED)
        evbuffer_add_printf(out, "\"run\":\"%s\",", work->ids[ID_RUN].text);
    result_put_pending(sink_for(out), result);
    put_text(out, ",");
    result_put_members(sink_for(out), result);
    put_text(out, "}\n");
    work->outcome = result->outcome;
}

static void set_status(struct work *work, enum status status)
{
    work->status = status;
    if (status < STATUS_BAD_REQUEST)
        return;
    reply_release(work->reply);
    work->reply = status_refusal(status);
}

static void blame_memory(isolet_result *result, const char *message)
{
    result->outcome = ISOLET_OUTCOME_MEMORY;
    result->error_type = isolet_text("MemoryError");
    result->error_message = isolet_text(message);
    result->traceback = isolet_text("");
    result->exit_code = 1;
}

/* Leaves out all that can be large: the value, the displays, the files and the calls' arguments. */
static void put_outline(struct work *work, isolet_result result)
{
    isolet_call *calls = allocate_zeroed(result.call_count, sizeof *calls);
    const isolet_call **list = (const isolet_call **)allocate_zeroed(result.call_count, sizeof *list);
    for (size_t i = 0; i < result.call_count; i++) {
        calls[i] = *result.calls[i];
        calls[i].args = calls[i].kwargs = isolet_text("");
        list[i] = &calls[i];
    }
    result.calls = list;
    result.value = isolet_text("null");
    result.displays = isolet_text("[]");
    result.value_is_repr = false;
    result.file_count = result.deleted_count = 0;
    result.rolled_back |= result.outcome == ISOLET_OUTCOME_PAUSED && subject_of(work)->is_session;
    blame_memory(&result, "the result, with its files, is larger than the service has memory to send");
    reply_restart(work->reply, UINT64_MAX);
    put_result(work, &result);
    free((void *)list);
    free(calls);
}

static void write_result(struct work *work)
{
    isolet_result result = *isolet_run_result(work->run);
    bool is_paused = result.outcome == ISOLET_OUTCOME_PAUSED;
    struct id named = work->ids[ID_RUN];
    result.rolled_back = result.rolled_back && subject_of(work)->is_session;
    if (work->is_shed && result.outcome == ISOLET_OUTCOME_CANCELLED)
        blame_memory(&result, "the service ran out of memory, and this run had taken the most");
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
    result_put_isolated(sink_for(out), isolated);
    put_text(out, "\n");
}

/* ---- Steps ---- */

#define SLICE_SECONDS 0.002

static void end_work(struct work *work)
{
    struct store_entry *entry = subject_of(work);
    isolet_run_free(work->run);
    work->run = NULL;
    enum status status = work->is_unanswerable ? state_roll_back(&entry->state) : STATUS_OK;
    if (status != STATUS_OK)
        set_status(work, status);
    reply_seal(work->reply);
    if (entry && entry->state.session)
        entry->state.is_paused = isolet_session_is_paused(entry->state.session);
    if (entry && !entry->is_session && !entry->state.is_paused)
        state_clear(&entry->state);
}

static void call_action(struct work *work)
{
    isolet_bytes text = bytes_of(work->body);
    yyjson_doc *body = json_parse(text.size ? text : isolet_text("{}"), "the body");
    evbuffer_drain(work->body, SIZE_MAX);
    set_status(work, body ? work->action(work, yyjson_doc_get_root(body)) : STATUS_BAD_REQUEST);
    yyjson_doc_free(body);
    work->action = NULL;
}

/* Returns whether the run goes on. */
static bool advance_run(struct work *work)
{
    double until = seconds_now() + SLICE_SECONDS;
    do {
        isolet_status status = isolet_run_next(work->run, &work->event);
        if (status != ISOLET_OK) {
            set_status(work, status_of(status));
            return false;
        }
        if (work->event.type == ISOLET_EVENT_OUTPUT)
            put_output(work->events, &work->event);
    } while (work->event.type == ISOLET_EVENT_OUTPUT && seconds_now() < until);
    if (work->event.type != ISOLET_EVENT_DONE)
        return true;
    if (isolet_isolated_result(work->run))
        write_isolated(work, isolet_isolated_result(work->run));
    else
        write_result(work);
    return false;
}

static uint64_t touched_so_far(const struct work *work)
{
    return process_thread_touched() + (work->run ? isolet_run_worker_memory(work->run) : 0);
}

/* Most runs end in their first slice, which is too short to touch much, so that one is not measured. */
void work_step(struct work *work)
{
    bool is_first = work->action != NULL;
    uint64_t before = is_first ? 0 : touched_so_far(work);
    if (is_first)
        call_action(work);
    if (!work->run || work->status >= STATUS_BAD_REQUEST || !advance_run(work))
        end_work(work);
    else if (!is_first)
        work->touched += touched_so_far(work) - before;
}
