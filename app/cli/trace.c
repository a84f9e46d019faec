#include "cli/trace.h"

#include "common/json.h"
#include "common/support.h"
#include "common/terminal.h"

#include <inttypes.h>
#include <math.h>

enum {
    BAR_WIDTH = 36,
    LABEL_MAX = 40,
};

static int column_at(double seconds, double total)
{
    return (int)fmax(0, fmin(seconds / total * BAR_WIDTH, BAR_WIDTH - 1));
}

static void put_bar(struct evbuffer *out, const isolet_call *call, double total)
{
    double end = call->state == ISOLET_CALL_OPEN ? total : call->end;
    int first = column_at(call->start, total);
    int last = column_at(end, total);
    put_text(out, "|");
    for (int column = 0; column < BAR_WIDTH; column++)
        put_text(out, column < first || column > last ? " " : call->wasted ? "░" : "█");
    evbuffer_add_printf(out, "| %7.1f ms  ", (end - call->start) * 1e3);
}

/* Appends what is between the brackets or braces of `json`. */
static void put_inside(struct evbuffer *out, isolet_bytes json)
{
    if (json.size <= 2)
        return;
    struct evbuffer *whole = evbuffer_new();
    json_put_arguments(whole, json);
    put_text(out, evbuffer_get_length(out) ? "," : "");
    evbuffer_add(out, bytes_of(whole).data + 1, bytes_of(whole).size - 2);
    evbuffer_free(whole);
}

static void put_label(struct evbuffer *out, const isolet_call *call)
{
    struct evbuffer *arguments = evbuffer_new();
    put_inside(arguments, call->args);
    put_inside(arguments, call->kwargs);
    isolet_bytes text = bytes_of(arguments);
    size_t shown = text.size < LABEL_MAX ? text.size : LABEL_MAX;
    while (shown < text.size && (text.data[shown] & 0xc0) == 0x80)
        shown++;
    evbuffer_add_printf(out, "%s(%.*s%s)", call->name, (int)shown, text.data, shown < text.size ? "..." : "");
    evbuffer_free(arguments);
}

static const char *remark(const isolet_call *call)
{
    static const char *const states[] = {" unanswered", "", " failed", " cancelled"};
    return call->wasted ? " wasted" : states[call->state];
}

void trace_print(const isolet_result *result)
{
    const isolet_stats *stats = result->stats;
    struct evbuffer *out = evbuffer_new();
    if (result->call_count)
        evbuffer_add_printf(out, "0%*.1f ms\n", BAR_WIDTH - 2, stats->wall * 1e3);
    for (size_t i = 0; i < result->call_count; i++) {
        const isolet_call *call = result->calls[i];
        put_bar(out, call, stats->wall);
        put_label(out, call);
        evbuffer_add_printf(out, "%s%s\n", call->early ? " early" : "", remark(call));
    }
    evbuffer_add_printf(out,
                        "wall %.1f ms, cpu %.1f ms, calls %" PRIu64 "; early reads: %" PRIu64
                        " started, %" PRIu64 " claimed, %" PRIu64 " wasted\n",
                        stats->wall * 1e3, stats->cpu * 1e3, stats->calls, stats->early_started,
                        stats->early_claimed, stats->early_wasted);
    terminal_write_own(ISOLET_STDERR, bytes_of(out));
    evbuffer_free(out);
}
