#include "session/claims.h"

#include "base/error.h"

enum { RECENT_MAX = 128 };

static void cancel_where(struct calls *calls, bool (*chosen)(const struct call *, const struct futures *),
                         const struct futures *futures)
{
    for (size_t i = calls->active.size / sizeof(struct call *); i--;) {
        struct call *call = ((struct call **)calls->active.data)[i];
        if (chosen(call, futures))
            calls_cancel(calls, call);
    }
}

static bool is_unclaimed(const struct call *call, const struct futures *unused)
{
    (void)unused;
    return !call->handle;
}

static bool is_dropped(const struct call *call, const struct futures *futures)
{
    return call->handle && !futures_find(futures, call->handle);
}

void claims_cancel_unclaimed(struct calls *calls)
{
    cancel_where(calls, is_unclaimed, NULL);
}

struct call *claims_find(const struct calls *calls, isolet_bytes request, uint64_t scout)
{
    FOR_EACH_CALL (call, &calls->active)
        if (!call->handle && (!scout || call->scout != scout) && bytes_equal(call->request.text, request))
            return call;
    return NULL;
}

/* Notes a read, and says whether it was there already. */
static bool remember(struct calls *calls, uint64_t checksum)
{
    const uint64_t *recent = (const uint64_t *)calls->recent.data;
    size_t count = calls->recent.size / sizeof checksum;
    for (size_t i = 0; i < count; i++)
        if (recent[i] == checksum)
            return true;
    if (count >= RECENT_MAX)
        buffer_remove(&calls->recent, calls->recent.data, sizeof checksum);
    buffer_put(&calls->recent, &checksum, sizeof checksum);
    return false;
}

static void claim(struct calls *calls, struct call *call, const struct future *future)
{
    remember(calls, future->checksum);
    call->handle = future->handle;
    calls->run->stats.early_claimed++;
    if (call->public.state != ISOLET_CALL_OPEN)
        calls_arrive(calls, call);
}

static isolet_status start(struct calls *calls, const struct future *future)
{
    struct call *call = NULL;
    TRY(calls_add(calls, ++calls->last_id, &future->request, &call));
    call->handle = future->handle;
    if (calls->reads_early) {
        bool is_read = call->flags & ISOLET_TOOL_EARLY;
        call->is_repeat = is_read && remember(calls, future->checksum);
        calls->surprises++;
        if (!is_read)
            buffer_truncate(&calls->recent, 0);
        if (!is_read || call->is_repeat || calls_count(calls).all > ISOLET_CALLS_IN_FLIGHT)
            claims_cancel_unclaimed(calls);
    } else if (calls->run->stats.early_started) { /* before a pause */
        claims_cancel_unclaimed(calls);
    }
    return calls_announce(calls, call);
}

isolet_status claims_follow(struct calls *calls, struct futures *futures)
{
    if (futures->dropped)
        cancel_where(calls, is_dropped, futures);
    futures->dropped = false;
    if (!futures->started)
        return ISOLET_OK;
    futures->started = false;
    FOR_EACH_FUTURE (future, futures) {
        if (future->noticed || future->state != FUTURE_OPEN)
            continue;
        future->noticed = true;
        struct call *early = claims_find(calls, future->request.text, 0);
        if (early)
            claim(calls, early, future);
        else
            TRY(start(calls, future));
    }
    return ISOLET_OK;
}
