/* Records and replays the guest's clock. It moves only by records, so that a replay sees the same times.
 * While it is live, a reading that finds time has passed writes a TICK, and the end of a wait writes a WAKE.
 * In a replay it follows those records. A scout that has run past them has a clock that stands still. */
#include "session/guest/clock.h"

#include "base/base.h"

#define FIRST_MONOTONIC (1000 * SECOND)
#define REAL_MAX (6 * FOREVER)

/* A recorded clock changes once a millisecond on average, but may save up for a burst of exact readings. */
#define CHANGE_COST MILLISECOND
#define BURST (64 * CHANGE_COST)

static int64_t at_most(uint64_t time, int64_t most)
{
    return time < (uint64_t)most ? (int64_t)time : most;
}

struct moment moment_clamp(uint64_t monotonic, uint64_t real, uint64_t cpu)
{
    return (struct moment){at_most(monotonic, FOREVER), at_most(real, REAL_MAX), at_most(cpu, FOREVER)};
}

static int64_t real_since(const struct guest_clock *clock, struct time_source source)
{
    int64_t real = source.read ? source.read(source.context) : time_read(CLOCK_REALTIME);
    return real > clock->now.real ? at_most((uint64_t)real, REAL_MAX) - clock->now.real : 0;
}

static int64_t elapsed(const struct guest_clock *clock)
{
    return clock->source.read ? real_since(clock, clock->source)
                              : time_later(0, time_now() - clock->origin - clock->now.monotonic);
}

void clock_plan_turn(const struct guest_clock *clock, struct time_source source, struct record *turn)
{
    int64_t passed = real_since(clock, source);
    turn->turn.real = (uint64_t)(clock->now.real + passed);
    turn->turn.monotonic = (uint64_t)(clock->now.monotonic ? clock->now.monotonic + passed : FIRST_MONOTONIC);
}

static void advance(struct moment *now, uint64_t time, uint64_t paused, bool computing)
{
    uint64_t step = (uint64_t)at_most(time, FOREVER);
    *now = moment_clamp((uint64_t)now->monotonic + step,
                        (uint64_t)now->real + step + (uint64_t)at_most(paused, REAL_MAX),
                        (uint64_t)now->cpu + (computing ? step : 0));
}

void clock_apply(struct guest_clock *clock, const struct record *record)
{
    clock->reads = 0;
    if (record->type == RECORD_TICK) {
        advance(&clock->now, record->tick.elapsed, 0, true);
    } else if (record->type == RECORD_WAKE) {
        advance(&clock->now, record->wake.elapsed, record->wake.paused, false);
    } else {
        clock->now = moment_clamp(record->turn.monotonic, record->turn.real, (uint64_t)clock->now.cpu);
        clock->cpu_was_read = false;
    }
}

void clock_restore(struct guest_clock *clock, struct moment now)
{
    clock->now = now;
}

void clock_follow(struct guest_clock *clock, struct cursor *script)
{
    clock->script = script;
}

void clock_go_live(struct guest_clock *clock, struct time_source source, struct buffer *journal)
{
    clock->script = NULL;
    clock->live = true;
    clock->source = source;
    clock->journal = journal;
    clock->origin = time_now() - clock->now.monotonic;
    clock->paused = source.read ? 0 : real_since(clock, source);
    clock->next_change = 0;
}

static void follow_script(struct guest_clock *clock)
{
    struct record record;
    size_t end = cursor_peek(clock->script, &record);
    for (; record.type == RECORD_SIGHT; end = cursor_peek(clock->script, &record))
        clock->script->at = end;
    if (record.type != RECORD_TICK || record.tick.reads > clock->reads)
        return;
    clock->script->at = end;
    clock_apply(clock, &record);
}

static void follow_host(struct guest_clock *clock)
{
    int64_t passed = elapsed(clock);
    int64_t then = clock->now.monotonic + passed;
    if (passed == 0 || (clock->journal && !clock->source.read && then < clock->next_change))
        return;
    clock->next_change =
        time_later(clock->next_change, at_most((uint64_t)then, FOREVER) - BURST) + CHANGE_COST;
    struct record record = {.type = RECORD_TICK, .tick = {clock->reads, (uint64_t)passed}};
    journal_put(clock->journal, &record);
    clock_apply(clock, &record);
}

int64_t clock_read(struct guest_clock *clock, enum wasi_clock which)
{
    if (which == WASI_CLOCK_FILES)
        return clock->now.real;
    clock->reads++;
    if (clock->script)
        follow_script(clock);
    else if (clock->live)
        follow_host(clock);
    clock->cpu_was_read |= which == WASI_CLOCK_CPU;
    if (which == WASI_CLOCK_CPU)
        return clock->now.cpu;
    return which == WASI_CLOCK_REAL ? clock->now.real : clock->now.monotonic;
}

/* Otherwise the computation since the last reading would count as waiting. */
void clock_suspend(struct guest_clock *clock)
{
    if (clock->cpu_was_read)
        clock_read(clock, WASI_CLOCK_CPU);
}

int64_t clock_due(const struct guest_clock *clock, int64_t deadline)
{
    return deadline + (clock->source.read ? time_now() - clock->now.monotonic : clock->origin);
}

void clock_wake(struct guest_clock *clock, int64_t at_least)
{
    int64_t passed = time_later(elapsed(clock), at_least - clock->now.monotonic);
    struct record record = {.type = RECORD_WAKE, .wake = {(uint64_t)passed, (uint64_t)clock->paused}};
    clock->paused = 0;
    journal_put(clock->journal, &record);
    clock_apply(clock, &record);
}
