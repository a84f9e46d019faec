#include "server/limits.h"

#include "common/support.h"
#include "server/config.h"

#include <inttypes.h>
#include <stdlib.h>

#define LIMIT(member, is_time) {#member, "limits." #member, offsetof(isolet_limits, member), is_time}

static const struct limit {
    const char *name, *path;
    size_t offset;
    bool is_time;
} table[] = {
    LIMIT(cpu, true),      LIMIT(wall, true),   LIMIT(memory, false), LIMIT(output, false),
    LIMIT(message, false), LIMIT(files, false), LIMIT(calls, false),  LIMIT(journal, false),
};

static double get(const isolet_limits *limits, const struct limit *limit)
{
    const void *member = (const char *)limits + limit->offset;
    return limit->is_time ? *(const double *)member : (double)*(const uint64_t *)member;
}

static bool set(isolet_limits *limits, const struct limit *limit, yyjson_val *value)
{
    void *member = (char *)limits + limit->offset;
    if (limit->is_time)
        *(double *)member = strtod(yyjson_get_raw(value), NULL);
    else if (!json_count(value, limit->path, member))
        return false;
    double most = get(&config.settings.limits, limit);
    if (get(limits, limit) > most)
        return problem("%s must be at most %.15g, the limit of this service", limit->path, most);
    return !limit->is_time || get(limits, limit) > 0 || problem("%s must be above 0 seconds", limit->path);
}

bool limits_read(yyjson_val *object, isolet_limits *limits)
{
    if (!object)
        return true;
    yyjson_val *given[COUNT_OF(table)];
    struct json_field fields[COUNT_OF(table) + 1] = {0};
    for (size_t i = 0; i < COUNT_OF(table); i++)
        fields[i] = (struct json_field){table[i].name, JSON_NUMBER, &given[i], false};
    if (!json_fields(object, "limits", fields))
        return false;
    for (size_t i = 0; i < COUNT_OF(table); i++)
        if (given[i] && !set(limits, &table[i], given[i]))
            return false;
    uint64_t least = isolet_engine_describe(config.settings.engine)->initial_memory;
    if (limits->memory < least)
        return problem("limits.memory must be at least %" PRIu64 " bytes, which Python starts with", least);
    return limits->message > 0 || problem("limits.message must be above 0 bytes");
}

void limits_put(struct evbuffer *out, const isolet_limits *limits)
{
    const char *separator = "";
    put_text(out, "{");
    for (const struct limit *limit = table; limit < table + COUNT_OF(table); limit++)
        if (get(limits, limit) < get(&config.settings.limits, limit)) {
            evbuffer_add_printf(out, "%s\"%s\":%.17g", separator, limit->name, get(limits, limit));
            separator = ",";
        }
    put_text(out, "}");
}
