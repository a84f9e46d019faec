#include "common/isolated_request.h"

#include "common/support.h"

#include <math.h>

isolet_isolated_options isolated_options(const struct words *runners, const isolet_limits *limits)
{
    static const char *const default_runners[] = {DEFAULT_RUNNER};
    isolet_isolated_options options = ISOLET_ISOLATED_OPTIONS_INIT;
    options.permitted = runners->count ? runners->items : default_runners;
    options.permitted_count = runners->count ? runners->count : COUNT_OF(default_runners);
    options.cpu = fmin(limits->cpu, ISOLET_ISOLATED_CPU_MAX);
    options.memory = limits->memory;
    return options;
}

bool isolated_read_request(yyjson_val *request, struct evbuffer *scratch, isolet_isolated_options *options)
{
    struct {
        yyjson_val *runner, *scope, *digest, *program, *input;
    } given;
    const struct json_field fields[] = {
        {"runner", JSON_STRING, &given.runner, true}, {"scope", JSON_STRING, &given.scope, true},
        {"digest", JSON_STRING, &given.digest, true}, {"program", JSON_STRING, &given.program, true},
        {"input", JSON_ANY, &given.input, true},      {0},
    };
    if (!json_fields(request, "", fields))
        return false;
    if (!yyjson_is_str(given.input))
        json_put_parsed(scratch, given.input);
    options->runner = json_bytes(given.runner);
    options->scope = json_bytes(given.scope);
    options->digest = json_bytes(given.digest);
    options->program = json_bytes(given.program);
    options->input = yyjson_is_str(given.input) ? json_bytes(given.input) : bytes_of(scratch);
    return true;
}
