#include "server/state.h"

#include "common/support.h"
#include "server/config.h"
#include "server/limits.h"

#include <stdlib.h>
#include <string.h>

bool declared_read(struct declared *declared, yyjson_val *list)
{
    declared_clear(declared);
    if (!list)
        return true;
    if (!toolset_extend(config.settings.tools, list, &declared->tools))
        return false;
    declared->json = must(yyjson_val_write(list, 0, NULL));
    return true;
}

void declared_clear(struct declared *declared)
{
    free(declared->json);
    isolet_tools_free(declared->tools);
    *declared = (struct declared){0};
}

static bool declared_copy(const struct declared *declared, struct declared *copy)
{
    yyjson_doc *list = declared->json ? json_parse(isolet_text(declared->json), "tools") : NULL;
    bool done = declared_read(copy, yyjson_doc_get_root(list));
    yyjson_doc_free(list);
    return done;
}

/* The session gets the operator's limits, which bound what saved bytes may claim. Each turn gets its own. */
static enum status open_session(struct state *state, const isolet_bytes *saved)
{
    isolet_engine *engine = config.settings.engine;
    isolet_session_options options = ISOLET_SESSION_OPTIONS_INIT;
    options.limits = &config.settings.limits;
    options.flags = saved ? ISOLET_SESSION_LAZY : 0;
    isolet_status status = saved ? isolet_session_load(engine, *saved, &options, &state->session)
                                 : isolet_session_new(engine, &options, &state->session);
    if (status != ISOLET_OK)
        return status_of_failure(status);
    state->is_paused = isolet_session_is_paused(state->session);
    return STATUS_OK;
}

enum status state_open(struct state *state, yyjson_val *tools, yyjson_val *limits, const isolet_bytes *saved)
{
    state->limits = config.settings.limits;
    if (!declared_read(&state->tools, tools) || !limits_read(limits, &state->limits))
        return STATUS_BAD_REQUEST;
    return open_session(state, saved);
}

static isolet_status dump(struct state *state, isolet_buffer *out)
{
    isolet_status status = isolet_session_dump(state->session, 0, out);
    return status == ISOLET_E_LIMIT ? isolet_session_dump(state->session, ISOLET_DUMP_NOT_PORTABLE, out)
                                    : status;
}

void state_park(struct state *state)
{
    if (!state->session || dump(state, &state->parked) != ISOLET_OK)
        return;
    isolet_session_free(state->session);
    state->session = NULL;
}

enum status state_wake(struct state *state)
{
    if (state->session)
        return STATUS_OK;
    enum status status = open_session(state, &(isolet_bytes){state->parked.data, state->parked.size});
    if (status == STATUS_OK)
        isolet_buffer_free(&state->parked);
    return status;
}

enum status state_fork(struct state *state, struct state *twin)
{
    twin->limits = state->limits;
    twin->is_paused = state->is_paused;
    if (!declared_copy(&state->tools, &twin->tools) || !declared_copy(&state->turn_tools, &twin->turn_tools))
        return STATUS_OVERLOADED;
    isolet_status status = isolet_session_fork(state->session, &twin->session);
    return status == ISOLET_OK ? STATUS_OK : status_of_failure(status);
}

enum status state_export(struct state *state, struct evbuffer *out)
{
    isolet_buffer saved;
    isolet_status status = dump(state, &saved);
    if (status != ISOLET_OK)
        return status_of_failure(status);
    put_text(out, "{\"state\":");
    json_put_base64(out, (isolet_bytes){saved.data, saved.size});
    isolet_buffer_free(&saved);
    put_text(out, ",\"tools\":");
    json_put_text(out, isolet_text(state->tools.json ? state->tools.json : "[]"));
    if (state->is_paused && state->turn_tools.json) {
        put_text(out, ",\"turn_tools\":");
        json_put_text(out, isolet_text(state->turn_tools.json));
    }
    put_text(out, ",\"limits\":");
    limits_put(out, &state->limits);
    put_text(out, "}\n");
    return STATUS_OK;
}

enum status state_roll_back(struct state *state)
{
    isolet_run *run = NULL;
    isolet_run_options options = state_options(state);
    isolet_status status = isolet_session_resume(state->session, &options, &run);
    if (status == ISOLET_OK) {
        isolet_run_cancel(run);
        status = isolet_run_finish(run, NULL, NULL);
    }
    isolet_run_free(run);
    return status == ISOLET_OK ? STATUS_OK : status_of_failure(status);
}

isolet_run_options state_options(const struct state *state)
{
    isolet_run_options options = ISOLET_RUN_OPTIONS_INIT;
    options.tools = state->turn_tools.tools ? state->turn_tools.tools : state->tools.tools;
    if (!options.tools && config.settings.tools)
        options.tools = config.settings.tools->declared;
    options.flags = config.settings.no_early_reads ? ISOLET_RUN_NO_EARLY_READS : 0;
    return options;
}

void state_clear(struct state *state)
{
    isolet_session_free(state->session);
    isolet_buffer_free(&state->parked);
    declared_clear(&state->tools);
    declared_clear(&state->turn_tools);
    *state = (struct state){0};
}
