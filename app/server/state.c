/* A session of the library and its options. The tenant's policy may change while a state lives, so a state
 * keeps only what its caller asked for, and that is fitted to the policy whenever it is used. */
#include "server/state.h"

#include "common/support.h"
#include "wire/limits.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>

/* ---- What the caller declares ---- */

bool caller_env_read(yyjson_val *object, struct words *env)
{
    env->items = object ? (const char **)allocate_zeroed(yyjson_obj_size(object), sizeof *env->items) : NULL;
    yyjson_obj_iter members = yyjson_obj_iter_with(object);
    for (yyjson_val *key; (key = yyjson_obj_iter_next(&members));) {
        const char *name = yyjson_get_str(key);
        yyjson_val *value = yyjson_obj_iter_get_val(key);
        char *entry = NULL;
        if (!json_expect(key, JSON_NAME, "a name in env") || !json_expect(value, JSON_NAME, "a value in env"))
            return false;
        if (!*name || strchr(name, '='))
            return problem("a name in env cannot be empty or hold '='");
        env->items[env->count++] =
            must(asprintf(&entry, "%s=%s", name, yyjson_get_str(value)) < 0 ? NULL : entry);
    }
    return true;
}

void caller_env_clear(struct words *env)
{
    for (size_t i = 0; i < env->count; i++)
        free((char *)env->items[i]);
    free((void *)env->items);
}

static void declared_clear(struct declared *declared)
{
    free(declared->json);
    isolet_tools_free(declared->tools);
    *declared = (struct declared){0};
}

static void declared_note(struct declared *declared, yyjson_val *list)
{
    declared_clear(declared);
    declared->json = list ? must(yyjson_val_write(list, 0, NULL)) : NULL;
}

static bool declared_make(struct declared *declared, const struct policy *policy, yyjson_val *list)
{
    isolet_tools *tools;
    if (!toolset_extend(policy->settings.tools, list, &tools))
        return false;
    isolet_tools_free(declared->tools);
    declared->tools = tools;
    declared->policy = policy->serial;
    return true;
}

static bool declared_read(struct declared *declared, const struct policy *policy, yyjson_val *list)
{
    declared_note(declared, list);
    if (!list || declared_make(declared, policy, list))
        return true;
    declared_clear(declared);
    return false;
}

/* A command is known by its place in the set, so the set must be of the policy whose commands are run. */
static bool declared_renew(struct declared *declared, const struct policy *policy)
{
    if (declared->policy == policy->serial)
        return true;
    yyjson_doc *list = json_parse(isolet_text(declared->json), "tools");
    bool done = list && declared_make(declared, policy, yyjson_doc_get_root(list));
    yyjson_doc_free(list);
    return done || problem("the tools that were declared no longer fit the operator's: %s", problem_text());
}

static struct declared declared_copy(const struct declared *declared)
{
    return (struct declared){.json = declared->json ? must(strdup(declared->json)) : NULL};
}

bool state_set_turn_tools(struct state *state, yyjson_val *list)
{
    return declared_read(&state->turn_tools, state->policy, list);
}

isolet_limits highest_limits(void)
{
    isolet_limits limits = ISOLET_LIMITS_INIT;
    for (const struct limit *limit = limit_table; limit < limit_table + LIMIT_ROWS; limit++)
        if (limit->kind == LIMIT_SECONDS)
            *limit_seconds(&limits, limit) = INFINITY;
        else
            *limit_amount(&limits, limit) = UINT64_MAX;
    return limits;
}

static enum status read_limits(const struct state *state, yyjson_val *object, isolet_limits *limits)
{
    isolet_engine *engine;
    enum status status = object ? state_engine(state, &engine) : STATUS_OK;
    if (!object || status != STATUS_OK)
        return status;
    uint64_t least = isolet_engine_describe(engine)->initial_memory;
    return limits_from_json(object, &state->policy->settings.limits, least, limits) ? STATUS_OK
                                                                                    : STATUS_BAD_REQUEST;
}

enum status state_limits(const struct state *state, yyjson_val *object, isolet_limits *out)
{
    *out = state->policy->settings.limits;
    for (const struct limit *limit = limit_table; limit < limit_table + LIMIT_ROWS; limit++)
        if (limit->kind == LIMIT_SECONDS)
            *limit_seconds(out, limit) = fmin(limit_value(out, limit), limit_value(&state->asked, limit));
        else
            *limit_amount(out, limit) =
                size_min(*limit_amount(out, limit), *limit_amount(&state->asked, limit));
    return read_limits(state, object, out);
}

enum status state_options(struct state *state, isolet_run_options *out)
{
    const struct settings *settings = &state->policy->settings;
    struct declared *declared = state->turn_tools.json ? &state->turn_tools : &state->tools;
    if (declared->json && !declared_renew(declared, state->policy))
        return STATUS_CONFLICT;
    *out = (isolet_run_options)ISOLET_RUN_OPTIONS_INIT;
    out->tools = declared->json || !settings->tools ? declared->tools : settings->tools->declared;
    out->mounts = settings->grants.mounts;
    out->network = settings->grants.network;
    out->flags = settings->no_early_reads ? ISOLET_RUN_NO_EARLY_READS : 0;
    return STATUS_OK;
}

/* ---- The session ---- */

enum status state_begin(struct state *state, yyjson_val *image)
{
    const char *found = policy_image(state->policy, yyjson_get_str(image));
    if (!found)
        return STATUS_BAD_REQUEST;
    state->image = image_name_of(found);
    state->asked = highest_limits();
    return STATUS_OK;
}

enum status state_engine(const struct state *state, isolet_engine **out)
{
    const char *image = policy_image(state->policy, state->image.text);
    return image ? status_of(tenant_engine(state->tenant, image, out)) : STATUS_FORBIDDEN;
}

/* The session gets the tenant's limits, which bound what saved bytes may claim. Each turn gets its own. */
static enum status open_session(struct state *state, struct words env, const isolet_bytes *saved)
{
    isolet_engine *engine;
    enum status status = state_engine(state, &engine);
    if (status != STATUS_OK)
        return status;
    isolet_session_options options = ISOLET_SESSION_OPTIONS_INIT;
    options.limits = &state->policy->settings.limits;
    options.env = env.items;
    options.env_count = env.count;
    options.flags = ISOLET_SESSION_LAZY | (state->allows_divergence ? ISOLET_SESSION_ALLOW_DIVERGENCE : 0);
    status = status_of(saved ? isolet_session_load(engine, *saved, &options, &state->session)
                             : isolet_session_new(engine, &options, &state->session));
    if (status == STATUS_OK)
        state->is_paused = isolet_session_is_paused(state->session);
    return status;
}

enum status state_open(struct state *state, yyjson_val *tools, yyjson_val *limits, yyjson_val *env,
                       const isolet_bytes *saved)
{
    struct words entries = {0};
    enum status status = declared_read(&state->tools, state->policy, tools)
                             ? read_limits(state, limits, &state->asked)
                             : STATUS_BAD_REQUEST;
    if (status == STATUS_OK)
        status = caller_env_read(env, &entries) ? open_session(state, entries, saved) : STATUS_BAD_REQUEST;
    caller_env_clear(&entries);
    return status;
}

static uint32_t dump_flags(const struct state *state)
{
    return isolet_session_is_portable(state->session) ? 0 : ISOLET_DUMP_NOT_PORTABLE;
}

void state_shelve(struct state *state)
{
    if (!state->session ||
        isolet_session_dump(state->session, dump_flags(state), &state->shelved) != ISOLET_OK)
        return;
    isolet_session_free(state->session);
    state->session = NULL;
}

/* Bytes of our own are refused only if the image or the limits have changed. */
enum status state_unshelve(struct state *state)
{
    if (state->session)
        return policy_image(state->policy, state->image.text) ? STATUS_OK : STATUS_FORBIDDEN;
    enum status status =
        open_session(state, (struct words){0}, &(isolet_bytes){state->shelved.data, state->shelved.size});
    if (status == STATUS_OK)
        isolet_buffer_free(&state->shelved);
    return status == STATUS_BAD_REQUEST ? STATUS_CONFLICT : status;
}

enum status state_fork(struct state *state, struct state *twin)
{
    twin->image = state->image;
    twin->asked = state->asked;
    twin->is_paused = state->is_paused;
    twin->allows_divergence = state->allows_divergence;
    twin->tools = declared_copy(&state->tools);
    twin->turn_tools = declared_copy(&state->turn_tools);
    return status_of(isolet_session_fork(state->session, &twin->session));
}

enum status state_roll_back(struct state *state)
{
    isolet_run *run = NULL;
    isolet_run_options options = ISOLET_RUN_OPTIONS_INIT;
    isolet_status status = isolet_session_resume(state->session, &options, &run);
    if (status == ISOLET_OK) {
        isolet_run_cancel(run);
        status = isolet_run_finish(run, NULL, NULL);
    }
    isolet_run_free(run);
    return status_of(status);
}

void state_clear(struct state *state)
{
    isolet_session_free(state->session);
    isolet_buffer_free(&state->shelved);
    declared_clear(&state->tools);
    declared_clear(&state->turn_tools);
    *state = (struct state){0};
}

/* ---- Exporting and saving ---- */

/* Members of an object. Of the limits, only those below `most` are there. */
static void put_options(const struct state *state, const isolet_limits *most, struct evbuffer *out)
{
    put_text(out, "\"tools\":");
    json_put_text(sink_for(out), isolet_text(state->tools.json ? state->tools.json : "[]"));
    if (state->is_paused && state->turn_tools.json) {
        put_text(out, ",\"turn_tools\":");
        json_put_text(sink_for(out), isolet_text(state->turn_tools.json));
    }
    put_text(out, ",\"limits\":");
    limits_put_lowered(sink_for(out), &state->asked, most);
}

enum status state_export(struct state *state, struct evbuffer *out)
{
    isolet_buffer saved;
    isolet_status status = isolet_session_dump(state->session, dump_flags(state), &saved);
    if (status != ISOLET_OK)
        return status_of(status);
    put_text(out, "{\"state\":");
    json_put_base64(sink_for(out), (isolet_bytes){saved.data, saved.size});
    isolet_buffer_free(&saved);
    put_text(out, ",");
    put_options(state, &state->policy->settings.limits, out);
    if (state->policy->settings.images.count > 1) {
        put_text(out, ",\"image\":");
        json_put_string(sink_for(out), isolet_text(state->image.text));
    }
    put_text(out, isolet_session_is_portable(state->session) ? "}\n" : ",\"portable\":false}\n");
    return STATUS_OK;
}

static void note_saved_end(struct state *state, isolet_buffer saved)
{
    state->saved_end_size = size_min(saved.size, sizeof state->saved_end);
    memcpy(state->saved_end, saved.data + saved.size - state->saved_end_size, state->saved_end_size);
}

enum status state_save(struct state *state, struct saving *saving)
{
    isolet_bytes earlier = {state->saved_end, saving->is_whole ? 0 : state->saved_end_size};
    isolet_status status =
        isolet_session_dump_after(state->session, earlier, dump_flags(state), &saving->piece);
    if (status != ISOLET_OK)
        return status_of(status);
    note_saved_end(state, saving->piece);
    isolet_limits highest = highest_limits();
    struct evbuffer *options = evbuffer_new();
    put_text(options, "{");
    put_options(state, &highest, options);
    put_text(options, state->allows_divergence ? ",\"allow_divergence\":true}" : "}");
    uint64_t checksum = checksum_of(bytes_of(options), 0);
    if (checksum == state->saved_options)
        evbuffer_free(options);
    else
        saving->options = options;
    state->saved_options = checksum;
    return STATUS_OK;
}

bool state_restore(struct state *state, isolet_buffer saved, isolet_bytes options)
{
    isolet_limits highest = state->asked = highest_limits();
    state->shelved = saved;
    note_saved_end(state, saved);
    state->saved_options = checksum_of(options, 0);
    yyjson_doc *document = json_parse(options, "what the database has of its options");
    yyjson_val *root = yyjson_doc_get_root(document);
    declared_note(&state->tools, yyjson_obj_get(root, "tools"));
    declared_note(&state->turn_tools, yyjson_obj_get(root, "turn_tools"));
    state->allows_divergence = yyjson_is_true(yyjson_obj_get(root, "allow_divergence"));
    bool done = document && limits_from_json(yyjson_obj_get(root, "limits"), &highest, 0, &state->asked);
    yyjson_doc_free(document);
    return done;
}
