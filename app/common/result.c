#include "common/result.h"

#include "common/json.h"
#include "common/support.h"

#include <inttypes.h>

static const char *boolean(bool value)
{
    return value ? "true" : "false";
}

static void put_member(struct evbuffer *out, const char *start, isolet_bytes text)
{
    put_text(out, start);
    json_put_string(out, text);
}

/* Whole microseconds print several times faster than a double. */
static void put_seconds(struct evbuffer *out, const char *start, double seconds)
{
    uint64_t micros = seconds > 0 ? (uint64_t)(seconds * 1e6) : 0;
    evbuffer_add_printf(out, "%s%" PRIu64 ".%06" PRIu64, start, micros / 1000000, micros % 1000000);
}

void result_put_request(struct evbuffer *out, const isolet_call *call)
{
    put_member(out, "\"name\":", isolet_text(call->name));
    put_text(out, ",\"args\":");
    json_put_arguments(out, call->args);
    put_text(out, ",\"kwargs\":");
    json_put_arguments(out, call->kwargs);
}

static void put_error(struct evbuffer *out, const isolet_result *result)
{
    if (result->outcome == ISOLET_OUTCOME_OK || result->outcome == ISOLET_OUTCOME_PAUSED) {
        put_text(out, ",\"error\":null");
        return;
    }
    put_member(out, ",\"error\":{\"kind\":", isolet_text(isolet_outcome_name(result->outcome)));
    put_member(out, ",\"type\":", result->error_type);
    put_member(out, ",\"message\":", result->error_message);
    put_member(out, ",\"traceback\":", result->traceback);
    put_text(out, "}");
}

static void put_files(struct evbuffer *out, const isolet_result *result)
{
    put_text(out, ",\"files\":{");
    for (size_t i = 0; i < result->file_count; i++) {
        put_member(out, i ? "," : "", isolet_text(result->files[i].path));
        put_text(out, ":");
        json_put_content(out, result->files[i].content);
    }
    put_text(out, "},\"deleted\":[");
    for (size_t i = 0; i < result->deleted_count; i++)
        put_member(out, i ? "," : "", isolet_text(result->deleted[i]));
    put_text(out, "]");
}

static void put_calls(struct evbuffer *out, const isolet_result *result)
{
    static const char *const states[] = {"open", "answered", "failed", "cancelled"};
    put_text(out, ",\"calls\":[");
    for (size_t i = 0; i < result->call_count; i++) {
        const isolet_call *call = result->calls[i];
        evbuffer_add_printf(out, "%s{\"id\":%" PRIu64 ",", i ? "," : "", call->id);
        result_put_request(out, call);
        evbuffer_add_printf(out, ",\"state\":\"%s\",\"early\":%s,\"wasted\":%s", states[call->state],
                            boolean(call->early), boolean(call->wasted));
        put_seconds(out, ",\"start\":", call->start);
        put_seconds(out, ",\"end\":", call->end);
        put_text(out, "}");
    }
    put_text(out, "]");
}

static void put_stats(struct evbuffer *out, const isolet_stats *stats)
{
    put_seconds(out, ",\"stats\":{\"cpu\":", stats->cpu);
    put_seconds(out, ",\"wall\":", stats->wall);
    evbuffer_add_printf(out,
                        ",\"memory\":%" PRIu64 ",\"calls\":%" PRIu64 ",\"early_started\":%" PRIu64
                        ",\"early_claimed\":%" PRIu64 ",\"early_wasted\":%" PRIu64 ",\"restore\":\"%s\"}",
                        stats->memory, stats->calls, stats->early_started, stats->early_claimed,
                        stats->early_wasted, isolet_restore_name(stats->restore));
}

void result_put_members(struct evbuffer *out, const isolet_result *result)
{
    put_text(out,
             result->outcome == ISOLET_OUTCOME_OK ? "\"ok\":true,\"value\":" : "\"ok\":false,\"value\":");
    json_put_value(out, result->value);
    put_member(out, ",\"stdout\":", result->out);
    put_member(out, ",\"stderr\":", result->err);
    put_error(out, result);
    put_files(out, result);
    evbuffer_add_printf(out,
                        ",\"truncated\":%s,\"value_is_repr\":%s,\"rolled_back\":%s,\"exit_code\":%" PRId64,
                        boolean(result->truncated), boolean(result->value_is_repr),
                        boolean(result->rolled_back), result->exit_code);
    put_calls(out, result);
    put_stats(out, result->stats);
}

void result_put_refusal(struct evbuffer *out, const char *code, isolet_bytes message)
{
    put_member(out, "{\"error\":{\"code\":", isolet_text(code));
    put_member(out, ",\"message\":", message);
    put_text(out, "}}");
}
