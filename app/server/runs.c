/* The actions that start a run. */
#include "common/files.h"
#include "common/isolated_request.h"
#include "common/support.h"
#include "server/actions.h"
#include "server/config.h"
#include "server/limits.h"

#include <stdio.h>
#include <string.h>

struct program {
    yyjson_val *source, *inputs, *files, *limits, *tools, *seed;
};

static bool read_program(yyjson_val *body, struct program *program)
{
    const struct json_field fields[] = {
        {"source", JSON_STRING, &program->source, true},
        {"inputs", JSON_OBJECT, &program->inputs, false},
        {"files", JSON_OBJECT, &program->files, false},
        {"limits", JSON_OBJECT, &program->limits, false},
        {"tools", JSON_ARRAY, &program->tools, false},
        {"seed", JSON_NUMBER, &program->seed, false},
        {0},
    };
    return json_fields(body, "", fields);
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

static isolet_run_options options_for(const struct work *work, const struct state *state)
{
    isolet_run_options options = state_options(state);
    options.flags |= work->streams ? ISOLET_RUN_OUTPUT_EVENTS : 0;
    return options;
}

/* Of a request's fields, only the files are left for the library to find wrong. */
static enum status status_of_start(isolet_status failure)
{
    enum status status = failure == ISOLET_OK ? STATUS_OK : status_of_failure(failure);
    if (failure == ISOLET_E_ARGUMENT)
        problem("files: %s", problem_text());
    return status;
}

/* A state without a session gives a plain run. */
static enum status start(struct work *work, struct state *state, const struct program *program)
{
    isolet_limits limits = state->limits;
    struct file_list files = {0};
    isolet_run_options options = options_for(work, state);
    if (!limits_read(program->limits, &limits) ||
        (program->seed && !json_count(program->seed, "seed", &options.seed)) ||
        !read_files(program->files, &files)) {
        files_clear(&files);
        return STATUS_BAD_REQUEST;
    }
    struct evbuffer *inputs = evbuffer_new();
    if (program->inputs)
        json_put_parsed(inputs, program->inputs);
    options.source = json_bytes(program->source);
    options.inputs = bytes_of(inputs);
    options.files = files.items;
    options.file_count = files.count;
    options.limits = &limits;
    options.flags |= program->seed ? ISOLET_RUN_SEEDED : 0;
    isolet_status status = state->session ? isolet_session_start(state->session, &options, &work->run)
                                          : isolet_run_start(config.settings.engine, &options, &work->run);
    evbuffer_free(inputs);
    files_clear(&files);
    return status_of_start(status);
}

enum status action_run(struct work *work, yyjson_val *body)
{
    struct program program;
    if (!read_program(body, &program))
        return STATUS_BAD_REQUEST;
    if (!yyjson_arr_size(program.tools))
        return start(work, &(struct state){.limits = config.settings.limits}, &program);
    work->made = entry_new(false);
    if (!work->made)
        return STATUS_OVERLOADED;
    enum status status = state_open(&work->made->state, program.tools, NULL, NULL);
    return status == STATUS_OK ? start(work, &work->made->state, &program) : status;
}

enum status action_turn(struct work *work, yyjson_val *body)
{
    struct program program;
    struct state *state = &work->entry->state;
    if (state->is_paused) {
        problem("the session has a run that waits for answers; answer it, or delete it");
        return STATUS_CONFLICT;
    }
    if (!read_program(body, &program) || !declared_read(&state->turn_tools, program.tools))
        return STATUS_BAD_REQUEST;
    enum status status = state_wake(state);
    return status == STATUS_OK ? start(work, state, &program) : status;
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
        json_put_parsed(value, given.value);
    isolet_status status = given.error ? isolet_run_fail(run, id, json_bytes(given.error))
                                       : isolet_run_answer(run, id, bytes_of(value));
    evbuffer_free(value);
    return status == ISOLET_OK || problem("%s.id: %s", where, isolet_last_error());
}

/* After a refusal the run is freed before its first step, which leaves the turn as it was. */
enum status resume_turn(struct work *work, struct state *state, yyjson_val *answers)
{
    isolet_run_options options = options_for(work, state);
    isolet_status status = isolet_session_resume(state->session, &options, &work->run);
    if (status != ISOLET_OK)
        return status_of_failure(status);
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
    enum status status = state_wake(&work->entry->state);
    return status == STATUS_OK ? resume_turn(work, &work->entry->state, answers) : status;
}

enum status action_isolated_run(struct work *work, yyjson_val *body)
{
    struct evbuffer *scratch = evbuffer_new();
    isolet_isolated_options options = isolated_options(&config.runners, &config.settings.limits);
    enum status status = STATUS_BAD_REQUEST;
    if (isolated_read_request(body, scratch, &options)) {
        isolet_status failure = isolet_isolated_start(config.settings.engine, &options, &work->run);
        status = failure == ISOLET_OK ? STATUS_OK : status_of_failure(failure);
    }
    evbuffer_free(scratch);
    return status;
}
