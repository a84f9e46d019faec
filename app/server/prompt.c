/* The words and the stubs have one home, in the Python SDK. So the service has those modules built in, and
 * runs prompt.py with them in a guest. That is also where a caller's schemas are read. */
#include "server/prompt.h"

#include "common/support.h"
#include "server/pages.h"

#include <math.h>
#include <string.h>

EMBED(python_program, "prompt.py");
EMBED(python_annotations, "_annotations.py");
EMBED(python_schemas, "_schemas.py");
EMBED(python_stubs, "_stubs.py");
EMBED(python_tools, "_tools.py");
EMBED(python_typelist, "_typelist.py");
EMBED(python_wording, "_wording.py");

#define MODULE(name) {"isolet/_" #name ".py", isolet_text(python_##name)}

static bool check_tool(yyjson_val *tool, size_t index)
{
    yyjson_val *unused, *signature, *input, *output;
    const struct json_field fields[] = {
        {"name", JSON_NAME, &unused, true},
        {"early", JSON_BOOLEAN, &unused, false},
        {"async", JSON_BOOLEAN, &unused, false},
        {"final", JSON_BOOLEAN, &unused, false},
        {"validate", JSON_BOOLEAN, &unused, false},
        {"description", JSON_NAME, &unused, false},
        {"signature", JSON_NAME, &signature, false},
        {"input_schema", JSON_OBJECT, &input, false},
        {"output_schema", JSON_OBJECT, &output, false},
        {0},
    };
    char where[32];
    (void)snprintf(where, sizeof where, "tools[%zu]", index);
    return json_fields(tool, where, fields) &&
           (!(signature && input) ||
            problem("%s may have a signature or an input_schema, not both", where)) &&
           (input || !output || problem("%s needs an input_schema beside its output_schema", where));
}

static bool check_tools(yyjson_val *tools)
{
    if (yyjson_arr_size(tools) > TOOLS_MAX)
        return problem("tools may list at most %d tools", TOOLS_MAX);
    yyjson_arr_iter each = yyjson_arr_iter_with(tools);
    for (yyjson_val *tool; (tool = yyjson_arr_iter_next(&each));)
        if (!check_tool(tool, each.idx - 1))
            return false;
    return true;
}

static void put_words(struct evbuffer *out, struct words words)
{
    put_text(out, "[");
    for (size_t i = 0; i < words.count; i++) {
        put_text(out, i ? "," : "");
        json_put_string(sink_for(out), isolet_text(words.items[i]));
    }
    put_text(out, "]");
}

/* The arguments of sandbox_with. They hold no path of the host, and no header. */
static void put_grants(struct evbuffer *out, const struct grants *grants)
{
    put_text(out, "{\"folders\":[");
    for (size_t i = 0; i < grants->writable.count + grants->read_only.count; i++) {
        bool read_only = i >= grants->writable.count;
        const char *word =
            read_only ? grants->read_only.items[i - grants->writable.count] : grants->writable.items[i];
        put_text(out, i ? ",[" : "[");
        json_put_string(sink_for(out), (isolet_bytes){word, strcspn(word, "=")});
        put_text(out, read_only ? ",true]" : ",false]");
    }
    put_text(out, "],\"allow\":");
    put_words(out, grants->allow);
    put_text(out, ",\"methods\":");
    if (grants->methods.count)
        put_words(out, grants->methods);
    else
        put_text(out, "[\"GET\",\"HEAD\"]");
    evbuffer_add_printf(out, ",\"has_headers\":%s}", grants->headers.count ? "true" : "false");
}

static void put_inputs(struct evbuffer *out, const struct policy *policy, yyjson_val *tools, bool is_session)
{
    evbuffer_add_printf(out, "{\"request\":{\"session\":%s,\"commands\":", is_session ? "true" : "false");
    page_put_commands(out, policy);
    put_text(out, ",\"grants\":");
    put_grants(out, &policy->settings.grants);
    put_text(out, ",\"tools\":");
    if (tools)
        json_put_parsed(sink_for(out), tools);
    put_text(out, tools ? "}}" : "[]}}");
}

static enum status conclude(struct work *work, const isolet_result *result)
{
    if (result->outcome == ISOLET_OUTCOME_OK && !result->value_is_repr) {
        json_put_value(sink_for(reply_text(work->reply)), result->value);
        put_text(reply_text(work->reply), "\n");
        return STATUS_OK;
    }
    isolet_bytes why = result->value_is_repr ? LITERAL("their text is too long") : result->error_message;
    problem("the tools cannot be described: %.*s", (int)size_min(why.size, 500), why.data);
    return work->shedding ? STATUS_OVERLOADED : STATUS_BAD_REQUEST;
}

enum status action_prompt(struct work *work, yyjson_val *body)
{
    yyjson_val *tools, *image, *is_session;
    const struct json_field fields[] = {
        {"tools", JSON_ARRAY, &tools, false},
        {"image", JSON_NAME, &image, false},
        {"session", JSON_BOOLEAN, &is_session, false},
        {0},
    };
    if (!json_fields(body, "", fields) || !check_tools(tools))
        return STATUS_BAD_REQUEST;
    struct state state = {.tenant = work->tenant, .policy = work->policy};
    isolet_engine *engine;
    enum status status = state_begin(&state, image) ?: state_engine(&state, &engine);
    if (status != STATUS_OK)
        return status;

    struct evbuffer *inputs = evbuffer_new();
    put_inputs(inputs, work->policy, tools, yyjson_is_true(is_session));
    const isolet_file modules[] = {MODULE(annotations), MODULE(schemas),  MODULE(stubs),
                                   MODULE(tools),       MODULE(typelist), MODULE(wording)};
    isolet_run_options options = ISOLET_RUN_OPTIONS_INIT;
    /* What the caller sends decides the cost. But the program needs some time, however little others get. */
    const isolet_limits *tenants = &work->policy->settings.limits;
    isolet_limits limits = ISOLET_LIMITS_INIT;
    limits.cpu = fmax(tenants->cpu, 1);
    limits.wall = fmax(tenants->wall, 10);
    limits.memory = tenants->memory;
    options.limits = &limits;
    options.source = isolet_text(python_program);
    options.inputs = bytes_of(inputs);
    options.files = modules;
    options.file_count = COUNT_OF(modules);
    work->conclude = conclude;
    status = status_of(isolet_run_start(engine, &options, &work->run));
    evbuffer_free(inputs);
    return status;
}
