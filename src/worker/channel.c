/* Passes messages along a lane. Waking a thread on another core takes far longer than most answers do, so a
 * side that waits first spins for a moment, unless they share a core or spinning has lately been in vain. */
#include "worker/channel.h"

#include "os/os.h"

enum {
    SLEEPER = 2, /* in `turn`, beside the side whose turn it is: the other must be woken */
    SPIN_NANOSECONDS = 50000,
    MISSES_MAX = 7,
};

static bool is_our_turn(const struct lane *lane)
{
    return (lane->shared->turn & ~SLEEPER) == lane->side;
}

static void pass_turn(struct lane *lane)
{
    atomic_store_explicit(&lane->shared->cores[lane->side], os_current_core(), memory_order_relaxed);
    if (atomic_exchange(&lane->shared->turn, !lane->side) & SLEEPER)
        os_shared_wake(&lane->shared->turn);
}

static void spin(struct lane *lane)
{
    if (is_our_turn(lane) || lane->shared->cores[SIDE_HOST] == lane->shared->cores[SIDE_WORKER])
        return;
    if (lane->rest) {
        lane->rest--;
        return;
    }
    for (int64_t end = time_now() + SPIN_NANOSECONDS; !is_our_turn(lane) && time_now() < end;)
        continue;
    lane->misses = is_our_turn(lane) ? 0 : lane->misses + (lane->misses < MISSES_MAX);
    lane->rest = (1U << lane->misses) / 2;
}

/* The other side can wake this one for nothing, so a nap goes by the clock. */
static bool await_turn(struct lane *lane)
{
    spin(lane);
    for (int64_t since = time_now(), now = since; !is_our_turn(lane); now = time_now()) {
        if (now - since >= lane->nap) {
            if (!lane->waits_on(lane))
                return false;
            since = now;
        }
        unsigned theirs = !lane->side;
        atomic_compare_exchange_strong(&lane->shared->turn, &theirs, theirs | SLEEPER);
        if ((theirs & ~SLEEPER) != lane->side)
            os_shared_sleep(&lane->shared->turn, theirs | SLEEPER, lane->nap - (now - since));
    }
    return true;
}

bool lane_send(struct lane *lane, isolet_bytes message)
{
    for (struct reader unsent = {message, false};;) {
        isolet_bytes part = reader_take(&unsent, size_min(unsent.rest.size, LANE_BYTES));
        memcpy(lane->shared->bytes, part.data, part.size);
        atomic_store_explicit(&lane->shared->size, (unsigned)part.size, memory_order_relaxed);
        pass_turn(lane);
        if (part.size < LANE_BYTES)
            return true;
        if (!await_turn(lane))
            return false;
    }
}

bool lane_receive(struct lane *lane, struct buffer *out)
{
    while (await_turn(lane)) {
        size_t size = size_min(lane->shared->size, LANE_BYTES);
        buffer_put(out, lane->shared->bytes, size);
        atomic_store_explicit(&lane->shared->size, UINT32_MAX, memory_order_relaxed);
        if (out->status || size < LANE_BYTES)
            return !out->status;
        pass_turn(lane);
    }
    return false;
}

bool lane_was_read(const struct lane *lane)
{
    return lane->shared->size == UINT32_MAX || is_our_turn(lane);
}
