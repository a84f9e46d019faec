/* The actions that keep, copy and move state. */
#include "common/support.h"
#include "server/actions.h"

/* A copy that is paused goes on until it pauses again, which gives its pending calls and an id for them. */
static enum status introduce(struct work *work, yyjson_val *answers)
{
    struct entry *entry = work->made;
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
    yyjson_val *tools;
    yyjson_val *limits;
    const struct json_field fields[] = {
        {"tools", JSON_ARRAY, &tools, false},
        {"limits", JSON_OBJECT, &limits, false},
        {0},
    };
    if (!json_fields(body, "", fields))
        return STATUS_BAD_REQUEST;
    work->made = entry_new(true);
    if (!work->made)
        return STATUS_OVERLOADED;
    enum status status = state_open(&work->made->state, tools, limits, NULL);
    return status == STATUS_OK ? introduce(work, NULL) : status;
}

enum status action_fork(struct work *work, yyjson_val *body)
{
    (void)body;
    work->made = entry_new(true);
    if (!work->made)
        return STATUS_OVERLOADED;
    enum status status = state_wake(&work->entry->state);
    if (status == STATUS_OK)
        status = state_fork(&work->entry->state, &work->made->state);
    return status == STATUS_OK ? introduce(work, NULL) : status;
}

enum status action_export(struct work *work, yyjson_val *body)
{
    (void)body;
    enum status status = state_wake(&work->entry->state);
    return status == STATUS_OK ? state_export(&work->entry->state, reply_text(work->reply)) : status;
}

static enum status load(struct state *state, yyjson_val *base64, yyjson_val *tools, yyjson_val *limits)
{
    struct evbuffer *decoded = evbuffer_new();
    enum status status = STATUS_BAD_REQUEST;
    if (json_decode_base64(base64, "state", decoded)) {
        isolet_bytes saved = bytes_of(decoded);
        status = state_open(state, tools, limits, &saved);
    }
    evbuffer_free(decoded);
    return status;
}

static enum status import(struct work *work, yyjson_val *body, bool as_session)
{
    struct {
        yyjson_val *state, *tools, *turn_tools, *limits, *answers;
    } given;
    const struct json_field fields[] = {
        {"state", JSON_STRING, &given.state, true},           {"tools", JSON_ARRAY, &given.tools, false},
        {"turn_tools", JSON_ARRAY, &given.turn_tools, false}, {"limits", JSON_OBJECT, &given.limits, false},
        {"answers", JSON_ARRAY, &given.answers, false},       {0},
    };
    if (!json_fields(body, "", fields))
        return STATUS_BAD_REQUEST;
    work->made = entry_new(as_session);
    if (!work->made)
        return STATUS_OVERLOADED;
    if (!declared_read(&work->made->state.turn_tools, given.turn_tools))
        return STATUS_BAD_REQUEST;
    enum status status = load(&work->made->state, given.state, given.tools, given.limits);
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

enum status action_roll_back(struct work *work, yyjson_val *body)
{
    (void)body;
    struct state *state = &work->entry->state;
    work->ends_run = true;
    if (!state->is_paused)
        return STATUS_NO_CONTENT;
    enum status status = state_wake(state);
    if (status == STATUS_OK)
        status = state_roll_back(state);
    return status == STATUS_OK ? STATUS_NO_CONTENT : status;
}

enum status action_park(struct work *work, yyjson_val *body)
{
    (void)body;
    state_park(&work->entry->state);
    return STATUS_NO_CONTENT;
}
