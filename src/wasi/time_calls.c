/* Clocks and waiting. */
#include "base/time.h"
#include "wasi/calls.h"

enum { RESOLUTION = 1000, SUBSCRIPTIONS_MAX = 4 * DESCRIPTORS_MAX };

static const enum wasi_clock clocks[] = {
    [CLOCK_ID_REAL] = WASI_CLOCK_REAL,
    [CLOCK_ID_MONOTONIC] = WASI_CLOCK_MONOTONIC,
    [CLOCK_ID_PROCESS] = WASI_CLOCK_CPU,
    [CLOCK_ID_THREAD] = WASI_CLOCK_CPU,
};

static int64_t read_clock(struct isolate *isolate, uint32_t id)
{
    return isolate->wasi->setup.host->clock(isolate, clocks[id]);
}

WASI_CALL(clock_res_get)
{
    return U32(0) < COUNT_OF(clocks) ? guest_put_u64(isolate, U32(1), RESOLUTION) : GUEST_EINVAL;
}

WASI_CALL(clock_time_get)
{
    if (U32(0) >= COUNT_OF(clocks))
        return GUEST_EINVAL;
    return guest_put_u64(isolate, U32(2), (uint64_t)read_clock(isolate, U32(0)));
}

/* One call sees one reading of each clock that it needs. */
struct poll {
    struct isolate *isolate;
    int64_t now[2];
    bool is_read[2];
};

static int64_t poll_now(struct poll *poll, uint32_t id)
{
    if (!poll->is_read[id])
        poll->now[id] = read_clock(poll->isolate, id);
    poll->is_read[id] = true;
    return poll->now[id];
}

static enum guest_error check_clock(struct poll *poll, const struct abi_subscription *subscription,
                                    int64_t *delay)
{
    if (subscription->id >= COUNT_OF(clocks) || subscription->flags > SUBSCRIPTION_ABSOLUTE)
        return GUEST_EINVAL;
    if (subscription->id > CLOCK_ID_MONOTONIC)
        return GUEST_ENOTSUP;
    uint64_t start = subscription->flags ? (uint64_t)poll_now(poll, subscription->id) : 0;
    if (subscription->timeout > start)
        *delay = (int64_t)size_min(subscription->timeout - start, FOREVER);
    return GUEST_OK;
}

/* Nothing that a descriptor leads to ever makes a guest wait. */
static enum guest_error check_descriptor(struct wasi *wasi, uint32_t number, struct abi_event *event)
{
    struct descriptor *descriptor = NULL;
    CHECK(descriptor_get(wasi, number, event->type == EVENT_READ ? RIGHT_READ : RIGHT_WRITE, &descriptor));
    if (event->type == EVENT_WRITE)
        return GUEST_OK;
    if (descriptor->file.fixed == FS_STDIN) {
        event->available = wasi->setup.input.size - wasi->input_offset;
        event->flags = event->available ? 0 : EVENT_HANGUP;
    } else {
        uint64_t size = fs_stat(&wasi->fs, descriptor->file).size;
        event->available = size - size_min(size, descriptor->offset);
    }
    return GUEST_OK;
}

/* Fills in the event of a subscription, and returns how long it is until then. */
static int64_t foresee(struct poll *poll, const char *subscriptions, uint32_t index, struct abi_event *event)
{
    struct abi_subscription subscription;
    memcpy(&subscription, subscriptions + index * sizeof subscription, sizeof subscription);
    *event = (struct abi_event){
        .userdata = subscription.userdata, .type = subscription.type, .error = GUEST_EINVAL};
    int64_t delay = 0;
    if (subscription.type == EVENT_CLOCK)
        event->error = check_clock(poll, &subscription, &delay);
    else if (subscription.type <= EVENT_WRITE)
        event->error = check_descriptor(poll->isolate->wasi, subscription.id, event);
    return delay;
}

/* The outcome is known beforehand, so the events are written first and the sleep comes last. */
WASI_CALL(poll_oneoff)
{
    uint32_t count = U32(2), ready = 0;
    if (count == 0 || count > SUBSCRIPTIONS_MAX)
        return GUEST_EINVAL;
    const char *subscriptions = isolate_span(isolate, U32(0), count * sizeof(struct abi_subscription));
    char *events = isolate_span(isolate, U32(1), count * sizeof(struct abi_event));
    if (!subscriptions || !events)
        return GUEST_EFAULT;
    struct poll poll = {.isolate = isolate};
    struct abi_event event;
    int64_t shortest = FOREVER;
    for (uint32_t i = 0; i < count; i++) {
        int64_t delay = foresee(&poll, subscriptions, i, &event);
        if (event.type > EVENT_WRITE)
            return GUEST_EINVAL;
        shortest = delay < shortest ? delay : shortest;
    }
    for (uint32_t i = 0; i < count; i++)
        if (foresee(&poll, subscriptions, i, &event) <= shortest)
            memcpy(events + ready++ * sizeof event, &event, sizeof event);
    CHECK(guest_put_u32(isolate, U32(3), ready));
    if (shortest > 0) {
        int64_t now = poll_now(&poll, CLOCK_ID_MONOTONIC);
        isolate->wasi->setup.host->sleep(isolate, now > INT64_MAX - shortest ? INT64_MAX : now + shortest);
    }
    return GUEST_OK;
}

static const struct import calls[] = {
    {"clock_res_get", "ii:i", clock_res_get, false},
    {"clock_time_get", "iIi:i", clock_time_get, false},
    {"poll_oneoff", "iiii:i", poll_oneoff, true},
};

const struct call_table wasi_time_calls = {calls, COUNT_OF(calls)};
