#include "session/pause.h"

#include "base/error.h"
#include "base/time.h"
#include "session/replay.h"

enum { CALLS_MAX = 256, RECENT_BYTES_MAX = 4096 };
#define ID_MAX (UINT64_C(1) << 52)

void pause_save(const struct calls *calls, const struct guest *guest, int64_t wall, struct buffer *out)
{
    const isolet_run *run = calls->run;
    limits_save(&run->limits, out);
    const uint64_t numbers[] = {(uint64_t)run->cpu.used, (uint64_t)wall,           guest_digest(guest),
                                calls->last_id,          run->stats.early_started, run->stats.early_claimed,
                                run->stats.early_wasted, calls->lost_write};
    for (size_t i = 0; i < COUNT_OF(numbers); i++)
        buffer_put_number(out, numbers[i]);
    buffer_put_field(out, buffer_bytes(&calls->recent));
    FOR_EACH_CALL (call, &calls->active) {
        buffer_put_number(out, call->public.id);
        buffer_put_number(out, call->handle);
        buffer_put_number(out, call->public.early);
        buffer_put_field(out, call->request.text);
        buffer_put_field(out, buffer_bytes(&call->reply));
    }
}

static int64_t read_time(struct reader *reader)
{
    uint64_t time = reader_number(reader);
    return time < FOREVER ? (int64_t)time : FOREVER;
}

struct pause pause_open(isolet_bytes saved, const isolet_limits *ceiling)
{
    struct pause pause = {.calls = {saved, false}};
    pause.limits = limits_load(&pause.calls, ceiling);
    pause.cpu = read_time(&pause.calls);
    pause.wall = read_time(&pause.calls);
    pause.digest = reader_number(&pause.calls);
    return pause;
}

static isolet_status wrong(void)
{
    return fail(ISOLET_E_SAVED, "the saved calls are wrong");
}

static isolet_status load_call(struct reader *reader, struct calls *calls, uint64_t *last_id)
{
    uint64_t id = reader_number(reader);
    uint64_t handle = reader_number(reader);
    bool early = reader_number(reader);
    isolet_bytes text = reader_field(reader);
    isolet_bytes reply = reader_field(reader);
    struct request request;
    struct call *call = NULL;
    if (reader->failed || id <= *last_id || id > calls->last_id || handle > INT32_MAX ||
        (handle && reply.size))
        return wrong();
    isolet_status parsed = request_parse(text, &request);
    if (parsed != ISOLET_OK || request.has_repeats)
        return parsed == ISOLET_E_NOMEM ? fail_nomem() : wrong();
    *last_id = id;
    TRY(calls_add(calls, id, &request, &call));
    call->handle = (uint32_t)handle;
    call->public.early = early;
    call->is_known = reply.size > 0; /* so that the result can still say that it was wasted */
    if (reply.size)
        call->public.state = reply_value(reply, &text) ? ISOLET_CALL_ANSWERED : ISOLET_CALL_FAILED;
    buffer_put_bytes(&call->reply, reply);
    return buffer_check(&call->reply, "a reply");
}

isolet_status pause_load_calls(struct pause *pause, struct calls *calls)
{
    struct reader *reader = &pause->calls;
    isolet_stats *stats = &calls->run->stats;
    uint64_t *numbers[] = {&calls->last_id, &stats->early_started, &stats->early_claimed,
                           &stats->early_wasted};
    for (size_t i = 0; i < COUNT_OF(numbers); i++)
        *numbers[i] = reader_number(reader) % ID_MAX;
    calls->lost_write = reader_number(reader);
    isolet_bytes recent = reader_field(reader);
    if (reader->failed || recent.size > RECENT_BYTES_MAX || recent.size % sizeof(uint64_t))
        return wrong();
    buffer_put_bytes(&calls->recent, recent);
    for (uint64_t count = 0, last_id = 0; reader->rest.size; count++)
        TRY(count < CALLS_MAX ? load_call(reader, calls, &last_id) : wrong());
    return ISOLET_OK;
}

static bool matches(struct guest *guest, const struct call *call)
{
    struct future *future = futures_find(&guest->futures, call->handle);
    if (!future || future->state != FUTURE_OPEN || future->noticed)
        return false;
    future->noticed = true;
    return bytes_equal(future->request.text, call->request.text);
}

isolet_status pause_continue(struct calls *calls, struct guest *guest, uint64_t digest, uint64_t turn)
{
    bool same = guest->state == GUEST_BLOCKED && guest_digest(guest) == digest;
    FOR_EACH_FUTURE (future, &guest->futures)
        future->noticed = false;
    FOR_EACH_CALL (call, &calls->all)
        same = same && (!call->handle || matches(guest, call));
    FOR_EACH_FUTURE (future, &guest->futures)
        same = same && (future->noticed || future->state != FUTURE_OPEN);
    if (!same)
        return replay_diverged(turn, "gave other output or made other calls before it paused");
    FOR_EACH_CALL (call, &calls->all) {
        if (call->public.state != ISOLET_CALL_OPEN)
            continue;
        if (call->handle || (calls->reads_early && (call->flags & ISOLET_TOOL_EARLY)))
            TRY(calls_announce(calls, call));
        else
            calls_cancel(calls, call);
    }
    return ISOLET_OK;
}
